package stomp

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/internal/clock"
)

// SenderHeader is ActiveMQ's name for the user who sent a message. Only a server
// writes it, so it never passes between a frame and a message's properties.
const SenderHeader = "JMSXUserID"

const (
	// maxMillis is the longest time span, in milliseconds, that a Duration holds.
	maxMillis = math.MaxInt64 / int64(time.Millisecond)
	// lastMillis is the end of the year 9999.
	lastMillis = 253402300799999
	// A timestamp below this (1973 in milliseconds, 5138 in seconds) is in seconds.
	firstMillis = 1e11
)

// isFraming reports whether a header belongs to one hop rather than to the message.
func isFraming(name string) bool {
	switch name {
	case "destination", "content-length", "receipt", "transaction", "message-id", "ack", "subscription", "redelivered",
		"JMSXDeliveryCount", SenderHeader:
		return true
	}
	return false
}

// ReadMessage fills m from a SEND or a MESSAGE in either ActiveMQ's or RabbitMQ's
// dialect, leaving Destination to the caller. It copies nothing: m refers to what
// f refers to, and m's previous Properties slice is used again.
func (f *Frame) ReadMessage(m *message.Message) error {
	// As in ActiveMQ, a body is text unless it has a content-length.
	*m = message.Message{Properties: m.Properties[:0], Body: f.Body, BodyKind: message.TextBody}
	for _, h := range f.Headers {
		taken, err := readField(h, m)
		if err != nil {
			return err
		}
		if !taken && !isFraming(h.Name) {
			m.Properties = append(m.Properties, message.Property{Name: h.Name, Value: message.Text(h.Value)})
		}
	}
	switch f.Get("amq-msg-type") {
	case "text":
		m.BodyKind = message.TextBody
	case "bytes":
		m.BodyKind = message.BytesBody
	}
	return nil
}

// readField sets the field of m that h stands for, if any, and reports whether
// the field alone is enough to write h again.
func readField(h Header, m *message.Message) (taken bool, err error) {
	var n int64
	switch h.Name {
	case "content-length":
		m.BodyKind = message.BytesBody
	case "content-type":
		m.ContentType = h.Value
	case "content-encoding":
		m.ContentEncoding = h.Value
	case "correlation-id":
		m.CorrelationID = h.Value
	case "reply-to":
		m.ReplyTo = h.Value
	case "amqp-message-id":
		m.ID = h.Value
	case "app-id":
		m.AppID = h.Value
	case "user-id":
		m.UserID = h.Value
	case "dedup-key":
		m.DedupKey = h.Value
	case "persistent":
		var persistent bool
		persistent, err = h.Bool(false)
		if persistent {
			m.Persistence = message.Persistent
		} else if h.Value != "" {
			m.Persistence = message.Transient
		}
	case "priority":
		n, err = h.Int(0, math.MaxUint8)
		m.Priority = message.Priority{Level: uint8(n), Set: h.Value != ""}
	case "expires":
		n, err = h.Int(0, math.MaxInt64)
		if n > 0 {
			m.Expires = time.UnixMilli(min(n, lastMillis))
		}
	case "expiration":
		n, err = h.Int(0, math.MaxInt64)
		m.TTL = message.TTL{Duration: time.Duration(min(n, maxMillis)) * time.Millisecond, Set: h.Value != ""}
	default:
		return false, readSharedField(h, m)
	}
	return true, err
}

// readSharedField handles the headers that set a field and stay properties too,
// because applications also use these names in their own ways and select on them.
func readSharedField(h Header, m *message.Message) error {
	switch h.Name {
	case "type":
		m.Type = h.Value
	case "timestamp":
		// RabbitMQ counts seconds and ActiveMQ milliseconds.
		if n, err := strconv.ParseInt(h.Value, 10, 64); err == nil && n > 0 && n <= lastMillis {
			if n < firstMillis {
				n *= 1000
			}
			m.Timestamp = time.UnixMilli(n)
		}
	case "x-delay":
		// RabbitMQ negates the header once the delay is over, and programs send it on.
		n, err := h.Int(-maxMillis, maxMillis)
		if n > 0 {
			m.DeliverAt = clock.Now().Add(time.Duration(n) * time.Millisecond)
		}
		return err
	default:
		if standard, found := standardHeader(h); found {
			if _, err := readField(standard, m); err != nil {
				return fmt.Errorf("%s: %w", h.Name, err)
			}
		}
	}
	return nil
}

// standardHeader returns what ActiveMQ takes a header for that has the name of one in JMS.
func standardHeader(h Header) (_ Header, found bool) {
	switch h.Name {
	case "JMSCorrelationID":
		h.Name = "correlation-id"
	case "JMSReplyTo":
		h.Name = "reply-to"
	case "JMSType":
		h.Name = "type"
	case "JMSPriority":
		h.Name = "priority"
	case "JMSExpiration":
		h.Name = "expires"
	case "JMSDeliveryMode":
		transient := h.Value == "1" || strings.EqualFold(h.Value, "NON_PERSISTENT") || strings.EqualFold(h.Value, "false")
		h = Header{"persistent", strconv.FormatBool(!transient)}
	default:
		return h, false
	}
	return h, true
}

// AppendMessage appends the headers that carry m's fields and properties. Those
// of the hop, such as destination and content-length, are left to the caller, and
// no property can pose as one. A field hides a property of the same name.
func (v Version) AppendMessage(b []byte, m *message.Message) []byte {
	var written [16]string
	fields := written[:0]
	text := func(name, value string) {
		if value != "" {
			b, fields = v.AppendHeader(b, name, value), append(fields, name)
		}
	}
	number := func(name string, value int64, set bool) {
		if set {
			b, fields = AppendNumber(b, name, value), append(fields, name)
		}
	}
	text("content-type", m.ContentType)
	text("content-encoding", m.ContentEncoding)
	text("correlation-id", m.CorrelationID)
	text("reply-to", m.ReplyTo)
	text("amqp-message-id", m.ID)
	text("app-id", m.AppID)
	text("user-id", m.UserID)
	text("dedup-key", m.DedupKey)
	text("type", m.Type)
	if m.Persistence != message.Unstated {
		text("persistent", strconv.FormatBool(m.Persistence != message.Transient))
	}
	number("priority", int64(m.Priority.Level), m.Priority.Set)
	number("expires", m.Expires.UnixMilli(), !m.Expires.IsZero())
	number("expiration", m.TTL.Duration.Milliseconds(), m.TTL.Set)
	if !m.Timestamp.IsZero() {
		_, asSent := m.Properties.Get("timestamp")
		number("timestamp", m.Timestamp.Unix(), !asSent)
	}
	for i := range m.Properties {
		if p := &m.Properties[i]; !posesAs(p.Name, fields) {
			b = v.AppendHeader(b, p.Name, p.Value.String())
		}
	}
	return b
}

// posesAs reports whether a client could take the property name for a header
// that it trusts: one of the hop's, or a field. Some clients trim names.
func posesAs(name string, fields []string) bool {
	name = strings.TrimSpace(name)
	// The hub checks the field user-id against the sender, but not a property.
	return isFraming(name) || name == "user-id" || slices.Contains(fields, name)
}
