package amqp

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/bridges"
	"github.com/sluicemq/sluice/core/message"
)

const (
	// maxExpiration is the longest that RabbitMQ takes.
	maxExpiration = 10 * 365 * 24 * time.Hour
	// fixedProperties is the most that a content header takes beside its table.
	fixedProperties = 40 + 9*(1+bridges.MaxShortString)
)

func messageOf(d *amqp.Delivery) *message.Message {
	m := &message.Message{
		ID: d.MessageId, CorrelationID: d.CorrelationId, ReplyTo: d.ReplyTo, Type: d.Type, AppID: d.AppId, UserID: d.UserId,
		ContentType: d.ContentType, ContentEncoding: d.ContentEncoding, Timestamp: d.Timestamp,
		// The library cannot tell a priority of 0 from none.
		Priority:   message.Priority{Level: d.Priority, Set: d.Priority > 0},
		Properties: bridges.WithoutSchedule(propertiesOf(d.Headers)), Body: d.Body,
	}
	if mode := message.Persistence(d.DeliveryMode); mode <= message.Persistent {
		m.Persistence = mode
	}
	if d.Expiration != "" {
		if ms, err := strconv.ParseInt(d.Expiration, 10, 64); err == nil && ms >= 0 {
			m.TTL = message.TTLOf(time.Duration(min(ms, maxExpiration.Milliseconds())) * time.Millisecond)
		}
	}
	return m
}

// publishingOf returns an error for a message that AMQP cannot carry.
func publishingOf(m *message.Message, user string, frameSize int) (p amqp.Publishing, err error) {
	p = amqp.Publishing{
		MessageId: m.ID, CorrelationId: m.CorrelationID, ReplyTo: m.ReplyTo, Type: m.Type, AppId: m.AppID,
		ContentType: m.ContentType, ContentEncoding: m.ContentEncoding, Timestamp: m.Timestamp,
		Priority: m.Priority.Level, DeliveryMode: uint8(cmp.Or(m.Persistence, message.Persistent)), Body: m.Body,
	}
	if left, expires := bridges.Remaining(m); expires {
		p.Expiration = strconv.FormatInt(min(left, maxExpiration).Round(time.Millisecond).Milliseconds(), 10)
	}
	var properties message.Properties
	p.UserId, properties = bridges.UserIDFor(m, user)
	p.Headers, err = tableOf(bridges.WithoutSchedule(properties))
	if err != nil {
		return p, err
	}
	// An x-delay that has not been served here is meant for the far exchange.
	if !m.DeliverAt.IsZero() {
		delete(p.Headers, "x-delay")
	}
	// RabbitMQ would route by these, to queues that the flow does not name.
	for _, name := range [...]string{"CC", "BCC"} {
		if value, ok := p.Headers[name]; ok {
			p.Headers["x-"+name] = value
			delete(p.Headers, name)
		}
	}
	if size := fixedProperties + sizeOf(p.Headers); frameSize > 0 && size > frameSize {
		return p, bridges.SafeErrorf("the properties take about %d bytes, and the far broker's frames hold %d", size, frameSize)
	}
	return p, bridges.CheckShortStrings(m)
}

// propertiesOf sorts by name, since the library has lost the order.
func propertiesOf(table amqp.Table) message.Properties {
	if len(table) == 0 {
		return nil
	}
	properties := make(message.Properties, 0, len(table))
	for _, name := range slices.Sorted(maps.Keys(table)) {
		properties = append(properties, message.Property{Name: name, Value: valueOf(table[name])})
	}
	return properties
}

func valueOf(field any) message.Value {
	switch v := field.(type) {
	case amqp.Decimal:
		return message.Decimal(v.Value, v.Scale)
	case amqp.Table:
		return message.Table(propertiesOf(v))
	case []any:
		items := make([]message.Value, len(v))
		for i, item := range v {
			items[i] = valueOf(item)
		}
		return message.Array(items...)
	}
	value, _ := bridges.ValueOf(field) // the library reads no other types
	return value
}

func tableOf(properties message.Properties) (table amqp.Table, err error) {
	if len(properties) == 0 {
		return nil, nil
	}
	table = make(amqp.Table, len(properties))
	for _, p := range slices.Backward(properties) { // the first of a name wins
		if err := bridges.CheckShortName(p.Name); err != nil {
			return nil, err
		}
		table[p.Name], err = fieldOf(p.Value)
		if err != nil {
			return nil, err
		}
	}
	return table, nil
}

func fieldOf(v message.Value) (_ any, err error) {
	switch v.Kind() {
	case message.KindDecimal:
		digits, scale, _ := v.Decimal()
		return amqp.Decimal{Value: digits, Scale: scale}, nil
	case message.KindTable:
		return tableOf(v.Table())
	case message.KindArray:
		values := v.Array()
		items := make([]any, len(values))
		for i := range values {
			items[i], err = fieldOf(values[i])
			if err != nil {
				return nil, err
			}
		}
		return items, nil
	}
	return bridges.Scalar(v), nil
}

// sizeOf returns at least as many bytes as a field takes in a frame.
func sizeOf(field any) int {
	size := 5
	switch v := field.(type) {
	case string:
		size += len(v)
	case []byte:
		size += len(v)
	case []any:
		for _, item := range v {
			size += sizeOf(item)
		}
	case amqp.Table:
		for name, value := range v {
			size += 1 + len(name) + sizeOf(value)
		}
	default:
		size += 4
	}
	return size
}
