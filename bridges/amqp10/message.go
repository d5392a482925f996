package amqp10

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"
	"unicode/utf8"

	amqp "github.com/Azure/go-amqp"

	"github.com/sluicemq/sluice/bridges"
	"github.com/sluicemq/sluice/core/message"
)

const (
	// sectionsType marks a body that is kept in AMQP's own encoding.
	sectionsType = "application/vnd.sluice.amqp10"
	// appIDProperty stands in for a header that AMQP 1.0 lacks.
	appIDProperty    = "app-id"
	sequenceProperty = "JMSXGroupSeq"
	maxTTL           = math.MaxUint32 * time.Millisecond
)

func deref[T any](p *T) (value T) {
	if p != nil {
		return *p
	}
	return value
}

func nilIfZero[T comparable](value T) *T {
	if value == *new(T) {
		return nil
	}
	return &value
}

// messageOf returns what it could read even with an error.
func messageOf(in *amqp.Message) (*message.Message, error) {
	m := new(message.Message)
	if h := in.Header; h != nil {
		m.Persistence = message.Transient
		if h.Durable {
			m.Persistence = message.Persistent
		}
		// Four is also what a header that states no priority reads as.
		m.Priority = message.Priority{Level: h.Priority, Set: true}
		if h.Priority == message.DefaultPriority {
			m.Priority = message.Priority{}
		}
		m.TTL = message.TTL{Duration: h.TTL, Set: h.TTL > 0}
	}
	for _, name := range slices.Sorted(maps.Keys(in.ApplicationProperties)) {
		if value := valueOf(in.ApplicationProperties[name]); name == appIDProperty {
			m.AppID = value.String()
		} else {
			m.Properties = append(m.Properties, message.Property{Name: name, Value: value})
		}
	}
	m.Properties = bridges.WithoutSchedule(m.Properties)
	if p := in.Properties; p != nil {
		m.ID, m.CorrelationID, m.UserID = valueOf(p.MessageID).String(), valueOf(p.CorrelationID).String(), string(p.UserID)
		m.Type, m.ReplyTo, m.ContentType, m.ContentEncoding = deref(p.Subject), deref(p.ReplyTo), deref(p.ContentType), deref(p.ContentEncoding)
		if t := deref(p.CreationTime); t.UnixMilli() > 0 {
			m.Timestamp = t
		}
		if t := deref(p.AbsoluteExpiryTime); t.UnixMilli() > 0 {
			m.Expires = t
		}
		if p.GroupID != nil {
			m.Properties.Set(message.GroupProperty, message.String(*p.GroupID))
		}
		if n := deref(p.GroupSequence); n > 0 {
			m.Properties.Set(sequenceProperty, message.Int(int64(n)))
		}
	}
	return m, readBody(in, m)
}

func readBody(in *amqp.Message, m *message.Message) (err error) {
	switch value := in.Value.(type) {
	case string:
		m.BodyKind, m.Body = message.TextBody, []byte(value)
		return nil
	case []byte:
		m.Body = value
		return nil
	case map[string]any:
		m.BodyKind, m.ContentType = message.MapBody, cmp.Or(m.ContentType, "application/json")
		m.Body, err = valueOf(value).MarshalJSON()
		return err
	case nil:
		if in.Sequence == nil {
			m.Body = bytes.Join(in.Data, nil)
			return nil
		}
	}
	m.BodyKind, m.ContentType = message.OpaqueBody, sectionsType
	m.Body, err = (&amqp.Message{Value: in.Value, Sequence: in.Sequence}).MarshalBinary()
	if err != nil {
		m.ContentType, m.Body = "text/plain", fmt.Append(nil, in.Value, in.Sequence)
		return fmt.Errorf("its body cannot be encoded again, and is kept as text: %w", err)
	}
	return nil
}

// valueOf gives text for what the hub has no type for, such as a UUID.
func valueOf(field any) message.Value {
	if value, ok := bridges.ValueOf(field); ok {
		return value
	}
	switch v := field.(type) {
	case uint64:
		if v <= math.MaxInt64 {
			return message.Int(int64(v))
		}
	case []any:
		items := make([]message.Value, len(v))
		for i, item := range v {
			items[i] = valueOf(item)
		}
		return message.Array(items...)
	case map[string]any:
		var fields message.Properties
		for _, name := range slices.Sorted(maps.Keys(v)) {
			fields = append(fields, message.Property{Name: name, Value: valueOf(v[name])})
		}
		return message.Table(fields)
	}
	return message.String(fmt.Sprint(field))
}

// amqpOf returns an error for a message that AMQP cannot carry.
func amqpOf(m *message.Message, login string, bytesOnly bool) (*amqp.Message, error) {
	user, properties := bridges.UserIDFor(m, login)
	properties = bridges.WithoutSchedule(properties)
	p := &amqp.MessageProperties{
		UserID: []byte(user), Subject: nilIfZero(m.Type), ReplyTo: nilIfZero(m.ReplyTo), CreationTime: nilIfZero(m.Timestamp),
		ContentType: nilIfZero(m.ContentType), ContentEncoding: nilIfZero(m.ContentEncoding),
	}
	out := &amqp.Message{
		Header:     &amqp.MessageHeader{Durable: m.Persistence != message.Transient, Priority: m.Priority.Or(message.DefaultPriority)},
		Properties: p,
	}
	p.MessageID, p.CorrelationID = idOf(m.ID), idOf(m.CorrelationID)
	if left, expires := bridges.Remaining(m); expires {
		p.AbsoluteExpiryTime = new(m.Deadline())
		if left <= maxTTL {
			out.Header.TTL = left
		}
	}
	if len(properties) > 0 || m.AppID != "" {
		out.ApplicationProperties = make(map[string]any, len(properties))
	}
	valid := utf8.ValidString(m.Type) && utf8.ValidString(m.ReplyTo) && utf8.ValidString(m.AppID)
	for _, each := range slices.Backward(properties) { // the first of a name wins
		value := bridges.Scalar(each.Value)
		text, isText := value.(string)
		switch n, isInt := each.Value.Int(); {
		case isText && !utf8.ValidString(text):
			out.ApplicationProperties[each.Name] = []byte(text)
		case isText && each.Name == message.GroupProperty:
			p.GroupID = &text
		case isInt && each.Name == sequenceProperty && n > 0 && n <= math.MaxUint32:
			p.GroupSequence = new(uint32(n))
		default:
			out.ApplicationProperties[each.Name] = value
		}
		valid = valid && utf8.ValidString(each.Name)
	}
	if m.AppID != "" {
		out.ApplicationProperties[appIDProperty] = m.AppID
	}
	if !valid {
		return nil, errors.New("the type, reply-to address, application id or a property's name is not UTF-8, which AMQP 1.0 demands")
	}
	writeBody(m, out, bytesOnly)
	return out, nil
}

func idOf(id string) any {
	switch {
	case id == "":
		return nil
	case utf8.ValidString(id):
		return id
	}
	return []byte(id)
}

// writeBody falls back on bytes for a body that is not what its kind says.
func writeBody(m *message.Message, out *amqp.Message, bytesOnly bool) {
	switch {
	case m.BodyKind == message.OpaqueBody && m.ContentType == sectionsType:
		var kept amqp.Message
		if err := kept.UnmarshalBinary(m.Body); err == nil {
			// What the library reads it cannot always write.
			if _, err := kept.MarshalBinary(); err == nil {
				out.Value, out.Sequence, out.Properties.ContentType = kept.Value, kept.Sequence, nil
			}
		}
	case bytesOnly:
	case m.BodyKind == message.TextBody && utf8.Valid(m.Body):
		out.Value = string(m.Body)
	case m.BodyKind == message.MapBody:
		decoder := json.NewDecoder(bytes.NewReader(m.Body))
		decoder.UseNumber()
		var fields map[string]any
		if err := decoder.Decode(&fields); err == nil && fields != nil {
			out.Value, out.Properties.ContentType = withNumbers(fields), nil
		}
	}
	if out.Value == nil && out.Sequence == nil {
		out.Data = [][]byte{m.Body}
	}
}

// withNumbers gives the numbers in decoded JSON a type, in place.
func withNumbers(value any) any {
	switch v := value.(type) {
	case json.Number:
		if n, err := v.Int64(); err == nil {
			return n
		}
		f, _ := v.Float64() // out of range, it is infinite
		return f
	case []any:
		for i := range v {
			v[i] = withNumbers(v[i])
		}
	case map[string]any:
		for name := range v {
			v[name] = withNumbers(v[name])
		}
	}
	return value
}
