package nats

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluicemq/sluice/bridges"
	"github.com/sluicemq/sluice/core/message"
)

type textField struct {
	header string
	value  *string
}

func textFields(m *message.Message) []textField {
	return []textField{
		{"Content-Type", &m.ContentType}, {"Content-Encoding", &m.ContentEncoding}, {"Message-Id", &m.ID},
		{"Correlation-Id", &m.CorrelationID}, {"Reply-To", &m.ReplyTo}, {"Message-Type", &m.Type}, {"App-Id", &m.AppID},
	}
}

const (
	priorityHeader   = "Message-Priority"
	expiresHeader    = "Message-Expires"
	timestampHeader  = "Message-Timestamp"
	persistentHeader = "Message-Persistent"
)

// isReserved names the headers that command the server, such as to purge a subject.
func isReserved(name string) bool {
	const prefix = "Nats-"
	return len(name) >= len(prefix) && strings.EqualFold(name[:len(prefix)], prefix)
}

func headerOf(m *message.Message) nats.Header {
	h := nats.Header{}
	for _, p := range slices.Backward(bridges.WithoutSchedule(m.Properties)) { // the first of a name wins
		if !isReserved(p.Name) {
			h.Set(p.Name, p.Value.String())
		}
	}
	for _, field := range textFields(m) {
		if *field.value != "" {
			h.Set(field.header, *field.value)
		}
	}
	if m.Priority.Set {
		h.Set(priorityHeader, strconv.Itoa(int(m.Priority.Level)))
	}
	if deadline := m.Deadline(); !deadline.IsZero() {
		h.Set(expiresHeader, deadline.UTC().Format(time.RFC3339Nano))
	}
	if !m.Timestamp.IsZero() {
		h.Set(timestampHeader, m.Timestamp.UTC().Format(time.RFC3339Nano))
	}
	if m.Persistence == message.Transient {
		h.Set(persistentHeader, "false")
	}
	return h
}

func messageOf(h nats.Header, body []byte) *message.Message {
	m := &message.Message{Body: body}
	for _, name := range slices.Sorted(maps.Keys(h)) {
		values := h[name]
		switch {
		case isReserved(name), len(values) == 0:
		case len(values) == 1:
			if isField := readField(m, name, values[0]); !isField {
				m.Properties = append(m.Properties, message.Property{Name: name, Value: message.Text(values[0])})
			}
		default:
			items := make([]message.Value, len(values))
			for i, value := range values {
				items[i] = message.Text(value)
			}
			m.Properties = append(m.Properties, message.Property{Name: name, Value: message.Array(items...)})
		}
	}
	m.Properties = bridges.WithoutSchedule(m.Properties)
	m.ID = cmp.Or(m.ID, h.Get(jetstream.MsgIDHeader))
	return m
}

// readField reports whether the header is one of m's fields, and makes sense as that.
func readField(m *message.Message, name, value string) bool {
	for _, field := range textFields(m) {
		if strings.EqualFold(name, field.header) {
			*field.value = value
			return true
		}
	}
	var err error
	switch name {
	case priorityHeader:
		var level uint64
		level, err = strconv.ParseUint(value, 10, 8)
		if err == nil {
			m.Priority = message.PriorityOf(uint8(level))
		}
	case expiresHeader:
		m.Expires, err = time.Parse(time.RFC3339, value)
	case timestampHeader:
		m.Timestamp, err = time.Parse(time.RFC3339, value)
	case persistentHeader:
		if value == "false" {
			m.Persistence = message.Transient
		}
	default:
		return false
	}
	return err == nil
}
