package broker

import (
	"encoding/binary"
	"errors"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/seal"
)

// A header or a property that a step, a flow or the SMTP listener has set is derived: it may be a
// copy of part of the body. So when a body is sealed, the derived values move into a box in its label.

// A derivation says which of a message's values are derived.
type derivation struct {
	all                 bool
	headers, properties []string
}

// maxDerived is how many properties a derivation names. With more, it covers all.
const maxDerived = 64

// A textHeader is one that can be derived. The names are stored.
type textHeader struct {
	name string
	of   func(*message.Message) *string
}

const idHeader, correlationHeader = "id", "correlation_id"

var textHeaders = [...]textHeader{
	{idHeader, func(m *message.Message) *string { return &m.ID }},
	{correlationHeader, func(m *message.Message) *string { return &m.CorrelationID }},
	{"reply_to", func(m *message.Message) *string { return &m.ReplyTo }},
	{"type", func(m *message.Message) *string { return &m.Type }},
	{"content_type", func(m *message.Message) *string { return &m.ContentType }},
	{"content_encoding", func(m *message.Message) *string { return &m.ContentEncoding }},
	{"app_id", func(m *message.Message) *string { return &m.AppID }},
	{"dedup_key", func(m *message.Message) *string { return &m.DedupKey }},
}

func derivationOf(m *message.Message) derivation {
	if madeByHub(m) {
		return derivation{all: true}
	}
	return annotationsOf(m).derived
}

// madeByHub reports whether a flow or the SMTP listener has made m. They annotate nothing, so that
// their messages cost no more while nothing is encrypted.
func madeByHub(m *message.Message) bool {
	_, mailed := m.Properties.Get(message.MailEnvelopeProperty)
	return mailed || strings.HasPrefix(m.Sender, FlowUserPrefix)
}

// keepDerivation is for a message that is about to get another sender.
func keepDerivation(m *message.Message) {
	if madeByHub(m) {
		annotate(m, func(n *annotations) { n.derived = derivation{all: true} })
	}
}

// with returns d and the values in which what steps have made differs from what they were given.
func (d derivation) with(given, made *message.Message) derivation {
	if d.all {
		return d
	}
	for _, header := range &textHeaders {
		if text := *header.of(made); text != "" && text != *header.of(given) && !d.hasHeader(header.name) {
			d.headers = append(slices.Clip(d.headers), header.name)
		}
	}
	next := 0 // most steps keep the order
	for _, p := range made.Properties {
		if slices.Contains(d.properties, p.Name) {
			continue
		}
		if found := slices.Index(given.Properties[next:], p); found >= 0 {
			next += found + 1
			continue
		}
		if len(d.properties) == maxDerived {
			return derivation{all: true}
		}
		d.properties = append(slices.Clip(d.properties), p.Name)
	}
	return d
}

func (d derivation) equal(other derivation) bool {
	return d.all == other.all && slices.Equal(d.headers, other.headers) && slices.Equal(d.properties, other.properties)
}

func (d derivation) isEmpty() bool { return d.equal(derivation{}) }

func (d derivation) hasHeader(name string) bool { return d.all || slices.Contains(d.headers, name) }

func (d derivation) hides(p message.Property) bool {
	return (d.all || slices.Contains(d.properties, p.Name)) && !staysInClear(p)
}

// staysInClear reports whether the hub needs a property of a message that it may have no key for:
// to schedule it, to make a dead letter of it, or to trace it.
func staysInClear(p message.Property) bool {
	switch p.Name {
	case scheduleDate, scheduleDelay, schedulePeriod, scheduleRepeat, scheduleCron, repeatsDone, delayProperty,
		message.DeadReasonProperty, message.DeadFromProperty, deadCount, deadStep, xDeath, "CC",
		message.TraceParentProperty, message.TraceStateProperty:
		return true
	case message.DeadDetailProperty:
		return len(p.Value.String()) <= maxHiddenDetail // which has a box of its own
	}
	return strings.HasPrefix(p.Name, "x-first-death-") || strings.HasPrefix(p.Name, "x-last-death-") || strings.HasPrefix(p.Name, "JMS_JORAM_ERROR")
}

// showsIn reports whether m has any of the values.
func (d derivation) showsIn(m *message.Message) bool {
	if d.isEmpty() {
		return false
	}
	return slices.ContainsFunc(m.Properties, d.hides) ||
		slices.ContainsFunc(textHeaders[:], func(header textHeader) bool { return d.hasHeader(header.name) && *header.of(m) != "" })
}

// takeFrom removes the values from m, and writes to no memory that m refers to. It returns
// them as a message, whose body has the place of each property.
func (d derivation) takeFrom(m *message.Message) (taken message.Message) {
	for _, header := range &textHeaders {
		if d.hasHeader(header.name) {
			*header.of(&taken), *header.of(m) = *header.of(m), ""
		}
	}
	var left message.Properties
	for i, p := range m.Properties {
		if d.hides(p) {
			taken.Properties, taken.Body = append(taken.Properties, p), binary.AppendUvarint(taken.Body, uint64(i))
		} else {
			left = append(left, p)
		}
	}
	m.Properties = left
	// A property's name may come from the body too.
	if noted := annotationsOf(m); !noted.derived.isEmpty() {
		taken.Annotations, noted.derived = annotations{derived: noted.derived}.encode(), derivation{}
		m.Annotations = noted.encode()
	}
	return taken
}

// hideDerived moves m's derived values into the label.
func (l *label) hideDerived(m *message.Message, d derivation, key *seal.Key) {
	if !d.isEmpty() {
		taken := d.takeFrom(m)
		l.derived = string(key.Seal(append(taken.AppendHead(nil), taken.Body...)))
	}
}

// restoreDerived undoes hideDerived, and writes to no memory that m refers to.
func (l *label) restoreDerived(m *message.Message, key *seal.Key) error {
	if l.derived == "" {
		return nil
	}
	var taken message.Message
	data, err := key.Open(nil, []byte(l.derived))
	if err = errors.Join(err, taken.Decode(data)); err != nil {
		return errors.New("its properties have been altered since they were encrypted")
	}
	for _, header := range &textHeaders {
		if text := *header.of(&taken); text != "" {
			*header.of(m) = text
		}
	}
	left, places := m.Properties, taken.Body
	m.Properties = make(message.Properties, 0, len(left)+len(taken.Properties))
	for _, p := range taken.Properties {
		place, size := binary.Uvarint(places)
		before := min(max(int(place)-len(m.Properties), 0), len(left))
		m.Properties, left, places = append(append(m.Properties, left[:before]...), p), left[before:], places[size:]
	}
	m.Properties = append(m.Properties, left...)
	if taken.Annotations != "" {
		annotate(m, func(n *annotations) { n.derived = annotationsOf(&taken).derived })
	}
	return nil
}

// withDerived returns m as routing and grouping have to see it: with its derived values, if
// their key is there. The body stays sealed, and the result is not to be stored.
func (r keyring) withDerived(m *message.Message) *message.Message {
	if m.Seal == "" {
		return m
	}
	l, key, whole := labelOf(m), r.byID[seal.IDOf(m.Body)], *m
	if key == nil || l.restoreDerived(&whole, key) != nil {
		return m
	}
	return &whole
}
