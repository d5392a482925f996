package provenance

import (
	"strings"

	"github.com/sluicemq/sluice/core/message"
)

// A Source says where a bridge took a message. It is stored in Message.Origin as a
// mark, the broker and the exchange, each after a byte with its length, and the key.
type Source struct {
	// Broker names the foreign broker, and Address is where the message was sent there.
	Broker  string
	Address message.Destination
	// Routed says that Address is an exchange and a key, which AMQP consumers are to see.
	Routed bool
}

const (
	sourceMark = "b"
	routedMark = "r"
)

// SetSource notes s on m, unless a part of it is longer than a name may be.
func SetSource(m *message.Message, s Source) {
	if max(len(s.Broker), len(s.Address.Exchange), len(s.Address.Key)) > message.MaxNameLength {
		return
	}
	mark := sourceMark
	if s.Routed {
		mark = routedMark
	}
	length := func(text string) string { return string([]byte{byte(len(text))}) }
	m.Origin = mark + length(s.Broker) + s.Broker + length(s.Address.Exchange) + s.Address.Exchange + s.Address.Key
}

// SourceOf returns what SetSource has noted.
func SourceOf(m *message.Message) (s Source, found bool) {
	if !hasSource(m) {
		return s, false
	}
	rest := m.Origin[1:]
	for _, text := range [...]*string{&s.Broker, &s.Address.Exchange} {
		if rest == "" || len(rest) <= int(rest[0]) {
			return Source{}, false
		}
		end := 1 + int(rest[0])
		*text, rest = rest[1:end], rest[end:]
	}
	s.Address.Key, s.Routed = rest, strings.HasPrefix(m.Origin, routedMark)
	return s, len(rest) <= message.MaxNameLength
}

func hasSource(m *message.Message) bool {
	return strings.HasPrefix(m.Origin, sourceMark) || strings.HasPrefix(m.Origin, routedMark)
}

// DropSource undoes SetSource.
func DropSource(m *message.Message) {
	if hasSource(m) {
		m.Origin = ""
	}
}

// Route returns the exchange and the key that an AMQP consumer sees. A message that a
// bridge has put straight into a queue keeps those that it had at the foreign broker.
func Route(m *message.Message) message.Destination {
	if m.Origin == "" || !m.Destination.IsQueue() {
		return m.Destination
	}
	if s, found := SourceOf(m); found && s.Routed {
		return s.Address
	}
	return m.Destination
}
