package amqp

import (
	"fmt"
	"math"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/protocols/amqp/internal/wire"
)

// MaxDepth is how deeply arrays and tables may nest inside a field table.
const MaxDepth = wire.MaxDepth

type fieldType uint8

const (
	shortString fieldType = iota
	fieldTable
	octet
	timestamp
)

// basicProperties are in the order of a content header, whose flags for them start at the highest bit.
var basicProperties = [...]struct {
	name string
	fieldType
}{
	{"content_type", shortString}, {"content_encoding", shortString}, {"headers", fieldTable}, {"delivery_mode", octet}, {"priority", octet},
	{"correlation_id", shortString}, {"reply_to", shortString}, {"expiration", shortString}, {"message_id", shortString}, {"timestamp", timestamp},
	{"type", shortString}, {"user_id", shortString}, {"app_id", shortString}, {"cluster_id", shortString},
}

const (
	firstFlag uint16 = 1 << 15
	// beforeFlags is a content header's class, weight and body size.
	beforeFlags = 12
)

// FromProperties returns the message, as yet with no destination and no body, that a client makes by publishing
// with these basic properties, and its further routing keys. Other names are passed over.
func FromProperties(named message.Properties) (_ *message.Message, keys []string, _ error) {
	var flags uint16
	for i, each := range basicProperties {
		if _, given := named.Get(each.name); given {
			flags |= firstFlag >> i
		}
	}
	// The frame of a method starts with its class, as a content header does.
	w := wire.Begin(nil, 0, wire.BasicPublish).LongLong(0).Short(flags)
	for _, each := range basicProperties {
		value, given := named.Get(each.name)
		number, isNumber := value.Int()
		switch {
		case !given:
		case each.fieldType == shortString && value.Kind() == message.KindString && len(value.String()) <= wire.MaxShortString:
			w = w.ShortString(value.String())
		case each.fieldType == fieldTable && value.Kind() == message.KindTable:
			w = w.Table(value.Table())
		case each.fieldType == octet && isNumber && number >= 0 && number <= math.MaxUint8:
			w = w.Octet(uint8(number))
		case each.fieldType == timestamp && isNumber && number >= 0:
			w = w.LongLong(uint64(number))
		default:
			return nil, nil, fmt.Errorf("the property %s must be %s", each.name, each.describe())
		}
	}
	return decodeHeader(payloadOf(w.End()))
}

func (t fieldType) describe() string {
	return [...]string{"a string of up to 255 bytes", "a table", "a whole number from 0 to 255", "a whole number of seconds since 1970"}[t]
}

func payloadOf(frame []byte) []byte { return frame[wire.Overhead-1 : len(frame)-1] }

func decodeHeader(header []byte) (_ *message.Message, keys []string, _ error) {
	var content wire.Content
	if _, fault := wire.BodySize(header); fault != nil {
		return nil, nil, fault
	}
	if fault := content.Decode(header); fault != nil {
		return nil, nil, fault
	}
	keys, fault := content.TakeKeys()
	if fault != nil {
		return nil, nil, fault
	}
	readDedupKey(&content.Message)
	return &content.Message, keys, nil
}

// PropertiesOf returns, by name, the basic properties with which a client is given a message.
func PropertiesOf(m *message.Message) (named message.Properties) {
	d := wire.Copy(payloadOf(wire.AppendHeader(nil, 0, m))[beforeFlags:])
	flags := d.Short()
	for i, each := range basicProperties {
		switch {
		case flags&(firstFlag>>i) == 0:
		case each.fieldType == shortString:
			named.Set(each.name, message.String(d.ShortString()))
		case each.fieldType == fieldTable:
			named.Set(each.name, message.Table(d.Table()))
		case each.fieldType == octet:
			named.Set(each.name, message.Int(int64(d.Octet())))
		default:
			named.Set(each.name, message.Int(int64(d.LongLong())))
		}
	}
	return named
}
