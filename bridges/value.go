package bridges

import (
	"time"

	"github.com/sluicemq/sluice/core/message"
)

// ValueOf converts one of Go's own scalars, as client libraries give them.
func ValueOf(scalar any) (_ message.Value, ok bool) {
	switch v := scalar.(type) {
	case bool:
		return message.Bool(v), true
	case int8:
		return message.SizedInt(message.KindInt8, int64(v)), true
	case uint8:
		return message.SizedInt(message.KindUint8, int64(v)), true
	case int16:
		return message.SizedInt(message.KindInt16, int64(v)), true
	case uint16:
		return message.SizedInt(message.KindUint16, int64(v)), true
	case int32:
		return message.SizedInt(message.KindInt32, int64(v)), true
	case uint32:
		return message.SizedInt(message.KindUint32, int64(v)), true
	case int64:
		return message.Int(v), true
	case float32:
		return message.Float32(v), true
	case float64:
		return message.Float(v), true
	case time.Time:
		return message.Time(v), true
	case string:
		return message.String(v), true
	case []byte:
		return message.Bytes(v), true
	}
	return message.Value{}, scalar == nil
}

// Scalar is the reverse of ValueOf. A decimal, an array or a table becomes text.
func Scalar(v message.Value) any {
	n, _ := v.Int()
	f, _ := v.Float()
	switch v.Kind() {
	case message.KindNull:
		return nil
	case message.KindBool:
		b, _ := v.Bool()
		return b
	case message.KindInt8:
		return int8(n)
	case message.KindUint8:
		return uint8(n)
	case message.KindInt16:
		return int16(n)
	case message.KindUint16:
		return uint16(n)
	case message.KindInt32:
		return int32(n)
	case message.KindUint32:
		return uint32(n)
	case message.KindInt64:
		return n
	case message.KindFloat32:
		return float32(f)
	case message.KindFloat64:
		return f
	case message.KindTime:
		t, _ := v.Time()
		return t
	case message.KindBytes:
		return []byte(v.String())
	}
	return v.String()
}
