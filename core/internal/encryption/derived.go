package encryption

import (
	"encoding/binary"
	"errors"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/core/internal/annotation"
	"github.com/sluicemq/sluice/core/internal/rewrite"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/seal"
)

// A header or a property that a step, a flow or the SMTP listener has set is derived: it may be a
// copy of part of the body. So when a body is sealed, the derived values are encrypted too, and move into its label.

func hides(d annotation.Derivation, p message.Property) bool {
	return (d.All || slices.Contains(d.Properties, p.Name)) && !staysInClear(p)
}

// staysInClear reports whether the hub needs a property of a message that it may have no key for:
// to schedule it, to make a dead letter of it, or to trace it.
func staysInClear(p message.Property) bool {
	switch p.Name {
	case rewrite.ScheduleDate, rewrite.ScheduleDelay, rewrite.SchedulePeriod, rewrite.ScheduleRepeat, rewrite.ScheduleCron, rewrite.RepeatsDone, rewrite.DelayProperty,
		message.DeadReasonProperty, message.DeadFromProperty, rewrite.DeadCount, rewrite.DeadStep, rewrite.XDeath, "CC",
		message.TraceParentProperty, message.TraceStateProperty:
		return true
	case message.DeadDetailProperty:
		return len(p.Value.String()) <= maxHiddenDetail // the label encrypts it separately
	}
	return strings.HasPrefix(p.Name, "x-first-death-") || strings.HasPrefix(p.Name, "x-last-death-") || strings.HasPrefix(p.Name, "JMS_JORAM_ERROR")
}

// ShowsDerived reports whether m has any of the values.
func ShowsDerived(d annotation.Derivation, m *message.Message) bool {
	if d.IsEmpty() {
		return false
	}
	return slices.ContainsFunc(m.Properties, func(p message.Property) bool { return hides(d, p) }) ||
		slices.ContainsFunc(annotation.TextHeaders[:], func(header annotation.TextHeader) bool { return d.HasHeader(header.Name) && *header.Of(m) != "" })
}

// TakeDerived removes the values from m, and writes to no memory that m refers to. It returns
// them as a message, whose body has the place of each property.
func TakeDerived(d annotation.Derivation, m *message.Message) (taken message.Message) {
	for _, header := range &annotation.TextHeaders {
		if d.HasHeader(header.Name) {
			*header.Of(&taken), *header.Of(m) = *header.Of(m), ""
		}
	}
	var left message.Properties
	for i, p := range m.Properties {
		if hides(d, p) {
			taken.Properties, taken.Body = append(taken.Properties, p), binary.AppendUvarint(taken.Body, uint64(i))
		} else {
			left = append(left, p)
		}
	}
	m.Properties = left
	// A property's name may come from the body too.
	if noted := annotation.Of(m); !noted.Derived.IsEmpty() {
		taken.Annotations, noted.Derived = annotation.Annotations{Derived: noted.Derived}.Encode(), annotation.Derivation{}
		m.Annotations = noted.Encode()
	}
	return taken
}

// hideDerived moves m's derived values into the label.
func (l *Label) hideDerived(m *message.Message, d annotation.Derivation, key *seal.Key) {
	if !d.IsEmpty() {
		taken := TakeDerived(d, m)
		l.derived = string(key.Seal(append(taken.AppendHead(nil), taken.Body...)))
	}
}

// restoreDerived undoes hideDerived, and writes to no memory that m refers to.
func (l *Label) restoreDerived(m *message.Message, key *seal.Key) error {
	if l.derived == "" {
		return nil
	}
	var taken message.Message
	data, err := key.Open(nil, []byte(l.derived))
	err = errors.Join(err, taken.Decode(data))
	if err != nil {
		return errors.New("its properties have been altered since they were encrypted")
	}
	for _, header := range &annotation.TextHeaders {
		if text := *header.Of(&taken); text != "" {
			*header.Of(m) = text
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
		annotation.Change(m, func(n *annotation.Annotations) { n.Derived = annotation.Of(&taken).Derived })
	}
	return nil
}
