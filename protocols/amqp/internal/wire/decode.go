package wire

import (
	"math"
	"time"
	"unsafe"

	"github.com/sluicemq/sluice/core/message"
)

// MaxDepth is how deeply arrays and tables may nest inside a field table. It
// leaves the hub room to wrap a value in an array of tables, as x-death does.
const MaxDepth = message.MaxDepth - 2

// A Decoder reads the fields of one frame in order. After an error it gives zero
// values, so its user checks Err once, before acting on any of them.
type Decoder struct {
	rest  string
	depth int
	err   *Error
}

// View returns a Decoder whose strings refer to payload, which must not change
// while they are in use.
func View(payload []byte) Decoder {
	return Decoder{rest: unsafe.String(unsafe.SliceData(payload), len(payload))}
}

// Copy returns a Decoder whose strings may be kept.
func Copy(payload []byte) Decoder { return Decoder{rest: string(payload)} }

// Err returns the first error, or one for bytes that follow the last field.
func (d *Decoder) Err() *Error {
	if d.rest != "" {
		d.fail(Errorf(FrameError, "the frame goes on for %d bytes after its last field", len(d.rest)))
	}
	return d.err
}

func (d *Decoder) fail(err *Error) {
	d.rest = ""
	if d.err == nil {
		d.err = err
	}
}

var errCutShort = &Error{FrameError, "a field runs past the end of its frame or table"}

func (d *Decoder) take(n uint32) string {
	if uint64(n) > uint64(len(d.rest)) {
		d.fail(errCutShort)
		return ""
	}
	taken := d.rest[:n]
	d.rest = d.rest[n:]
	return taken
}

func (d *Decoder) number(size uint32) (n uint64) {
	for _, b := range []byte(d.take(size)) {
		n = n<<8 | uint64(b)
	}
	return n
}

// Octet reads 8 bits.
func (d *Decoder) Octet() uint8 { return uint8(d.number(1)) }

// Short reads 16 bits.
func (d *Decoder) Short() uint16 { return uint16(d.number(2)) }

// Long reads 32 bits.
func (d *Decoder) Long() uint32 { return uint32(d.number(4)) }

// LongLong reads 64 bits.
func (d *Decoder) LongLong() uint64 { return d.number(8) }

// Method reads the id that starts a method frame.
func (d *Decoder) Method() Method { return Method(d.number(4)) }

// Bits reads consecutive bit fields, which share an octet.
func (d *Decoder) Bits(into ...*bool) {
	octet := d.Octet()
	for i, bit := range into {
		*bit = octet>>i&1 != 0
	}
}

// Bit reads a bit field that has its octet to itself.
func (d *Decoder) Bit() bool { return d.Octet()&1 != 0 }

// ShortString reads a string of up to 255 bytes.
func (d *Decoder) ShortString() string { return d.take(uint32(d.Octet())) }

// LongString reads a string with a 32-bit length.
func (d *Decoder) LongString() string { return d.take(d.Long()) }

// Table reads a field table.
func (d *Decoder) Table() message.Properties { return d.table(nil) }

// ParseFields reads a field table that has no length before it, as in AMQPLAIN.
func ParseFields(text string) (message.Properties, *Error) {
	d := Decoder{rest: text}
	fields := d.fields(nil)
	return fields, d.err
}

func (d *Decoder) table(into message.Properties) message.Properties {
	after := d.enter()
	into = d.fields(into)
	d.leave(after)
	return into
}

func (d *Decoder) fields(into message.Properties) message.Properties {
	for d.rest != "" {
		into = append(into, message.Property{Name: d.ShortString(), Value: d.value()})
	}
	return into
}

func (d *Decoder) array() (items []message.Value) {
	after := d.enter()
	for d.rest != "" {
		items = append(items, d.value())
	}
	d.leave(after)
	return items
}

// enter narrows the Decoder to the inside of an array or a table, and returns what follows that.
func (d *Decoder) enter() (after string) {
	inside := d.LongString()
	after, d.rest = d.rest, inside
	if d.depth > MaxDepth {
		d.fail(Errorf(SyntaxError, "arrays and tables are nested more than %d deep", MaxDepth))
	}
	d.depth++
	return after
}

func (d *Decoder) leave(after string) {
	d.depth--
	if d.err == nil {
		d.rest = after
	}
}

// value follows RabbitMQ's errata, in which 's' is a 16-bit integer and 'l' is
// signed. The specification's 'U' and 'L' are read too, but never written.
func (d *Decoder) value() message.Value {
	switch kind := d.Octet(); kind {
	case 't':
		return message.Bool(d.Octet() != 0)
	case 'b':
		return message.SizedInt(message.KindInt8, int64(int8(d.Octet())))
	case 'B':
		return message.SizedInt(message.KindUint8, int64(d.Octet()))
	case 's', 'U':
		return message.SizedInt(message.KindInt16, int64(int16(d.Short())))
	case 'u':
		return message.SizedInt(message.KindUint16, int64(d.Short()))
	case 'I':
		return message.SizedInt(message.KindInt32, int64(int32(d.Long())))
	case 'i':
		return message.SizedInt(message.KindUint32, int64(d.Long()))
	case 'l', 'L':
		return message.Int(int64(d.LongLong()))
	case 'f':
		return message.Float32(math.Float32frombits(d.Long()))
	case 'd':
		return message.Float(math.Float64frombits(d.LongLong()))
	case 'D':
		scale := d.Octet()
		return message.Decimal(int32(d.Long()), scale)
	case 'T':
		return message.Time(time.Unix(int64(d.LongLong()), 0))
	case 'S':
		return message.String(d.LongString())
	case 'x':
		return message.Bytes([]byte(d.LongString()))
	case 'A':
		return message.Array(d.array()...)
	case 'F':
		return message.Table(d.table(nil))
	case 'V':
	default:
		d.fail(Errorf(SyntaxError, "a field table has a value of unknown type %q", kind))
	}
	return message.Value{}
}
