package annotation

import (
	"slices"
	"strings"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/naming"
)

// A Derivation says which of a message's headers and properties are derived: set by a step or a flow, and so
// perhaps a copy of part of the body. They are encrypted with the body.
type Derivation struct {
	All                 bool
	Headers, Properties []string
}

// With returns d and the values in which what steps have made differs from what they were given.
func (d Derivation) With(given, made *message.Message) Derivation {
	if d.All {
		return d
	}
	for _, header := range &TextHeaders {
		if text := *header.Of(made); text != "" && text != *header.Of(given) && !d.HasHeader(header.Name) {
			d.Headers = append(slices.Clip(d.Headers), header.Name)
		}
	}
	next := 0 // most steps keep the order
	for _, p := range made.Properties {
		if slices.Contains(d.Properties, p.Name) {
			continue
		}
		if found := slices.Index(given.Properties[next:], p); found >= 0 {
			next += found + 1
			continue
		}
		if len(d.Properties) == maxDerived {
			return Derivation{All: true}
		}
		d.Properties = append(slices.Clip(d.Properties), p.Name)
	}
	return d
}

// Equal reports whether both name the same values.
func (d Derivation) Equal(other Derivation) bool {
	return d.All == other.All && slices.Equal(d.Headers, other.Headers) && slices.Equal(d.Properties, other.Properties)
}

// IsEmpty reports whether nothing is derived.
func (d Derivation) IsEmpty() bool { return d.Equal(Derivation{}) }

// HasHeader reports whether the TextHeader of that name is derived.
func (d Derivation) HasHeader(name string) bool { return d.All || slices.Contains(d.Headers, name) }

// maxDerived is how many properties a derivation names. With more, it covers all.
const maxDerived = 64

// A TextHeader is one that can be derived. The names are stored.
type TextHeader struct {
	Name string
	Of   func(*message.Message) *string
}

// The names of two of the TextHeaders.
const IDHeader, CorrelationHeader = "id", "correlation_id"

// TextHeaders are all the headers that can be derived.
var TextHeaders = [...]TextHeader{
	{IDHeader, func(m *message.Message) *string { return &m.ID }},
	{CorrelationHeader, func(m *message.Message) *string { return &m.CorrelationID }},
	{"reply_to", func(m *message.Message) *string { return &m.ReplyTo }},
	{"type", func(m *message.Message) *string { return &m.Type }},
	{"content_type", func(m *message.Message) *string { return &m.ContentType }},
	{"content_encoding", func(m *message.Message) *string { return &m.ContentEncoding }},
	{"app_id", func(m *message.Message) *string { return &m.AppID }},
	{"dedup_key", func(m *message.Message) *string { return &m.DedupKey }},
}

// DerivationOf returns which values of a message are derived.
func DerivationOf(m *message.Message) Derivation {
	if madeByHub(m) {
		return Derivation{All: true}
	}
	return Of(m).Derived
}

// madeByHub reports whether a flow or the SMTP listener has made m. They annotate nothing, so that
// their messages cost no more while nothing is encrypted.
func madeByHub(m *message.Message) bool {
	_, mailed := m.Properties.Get(message.MailEnvelopeProperty)
	return mailed || strings.HasPrefix(m.Sender, naming.FlowUserPrefix)
}

// KeepDerivation is for a message that is about to get another sender.
func KeepDerivation(m *message.Message) {
	if madeByHub(m) {
		Change(m, func(n *Annotations) { n.Derived = Derivation{All: true} })
	}
}
