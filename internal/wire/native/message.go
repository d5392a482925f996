package native

import (
	"errors"
	"fmt"
	"math"

	"github.com/sluicemq/sluice/core/message"
)

// ReadSent decodes the message of a Send, as [message.Message.Decode] does. It
// also refuses what the binary form can spell but no message can mean, since
// such values would be passed on to other protocols.
func ReadSent(data []byte, m *message.Message) error {
	switch err := m.Decode(data); {
	case err != nil:
		return err
	case m.Destination == message.Destination{}:
		return errors.New("the message has no destination")
	case m.Persistence > message.Persistent:
		return fmt.Errorf("there is no persistence %d", m.Persistence)
	case m.BodyKind > message.OpaqueBody:
		return fmt.Errorf("there is no body kind %d", m.BodyKind)
	case m.TTL.Duration < 0:
		return errors.New("the time to live is negative")
	}
	for _, p := range m.Properties {
		if !fits(p.Value) {
			return fmt.Errorf("property %.80q has a value that does not fit its kind", p.Name)
		}
	}
	return nil
}

var ranges = [...]struct{ low, high int64 }{
	message.KindInt8: {math.MinInt8, math.MaxInt8}, message.KindUint8: {0, math.MaxUint8},
	message.KindInt16: {math.MinInt16, math.MaxInt16}, message.KindUint16: {0, math.MaxUint16},
	message.KindInt32: {math.MinInt32, math.MaxInt32}, message.KindUint32: {0, math.MaxUint32},
	message.KindInt64: {math.MinInt64, math.MaxInt64},
}

func fits(v message.Value) bool {
	if n, ok := v.Int(); ok {
		return n >= ranges[v.Kind()].low && n <= ranges[v.Kind()].high
	}
	if b, ok := v.Bool(); ok {
		return v == message.Bool(b)
	}
	for _, item := range v.Array() {
		if !fits(item) {
			return false
		}
	}
	for _, field := range v.Table() {
		if !fits(field.Value) {
			return false
		}
	}
	return true
}
