package wire

import (
	"encoding/binary"
	"math"
	"unicode/utf8"

	"github.com/sluicemq/sluice/core/message"
)

// MaxShortString is the longest short string, in bytes.
const MaxShortString = math.MaxUint8

// A Builder appends one frame to a buffer, a field a call.
type Builder struct {
	b     []byte
	start int // where the payload begins
}

// Begin starts a method frame at the end of b.
func Begin(b []byte, channel uint16, method Method) Builder {
	return begin(b, MethodFrame, channel).Long(uint32(method))
}

func begin(b []byte, kind FrameType, channel uint16) Builder {
	return Builder{append(b, byte(kind), byte(channel>>8), byte(channel), 0, 0, 0, 0), len(b) + HeadSize}
}

// End finishes the frame and returns the buffer.
func (w Builder) End() []byte { return append(setLength(w.b, w.start), frameEnd) }

// setLength fills in the 32-bit length that stands before b[start:].
func setLength(b []byte, start int) []byte {
	binary.BigEndian.PutUint32(b[start-4:], uint32(len(b)-start))
	return b
}

// Octet appends 8 bits.
func (w Builder) Octet(n uint8) Builder { return Builder{append(w.b, n), w.start} }

// Bit appends a bit field that has its octet to itself.
func (w Builder) Bit(set bool) Builder {
	if set {
		return w.Octet(1)
	}
	return w.Octet(0)
}

// Short appends 16 bits.
func (w Builder) Short(n uint16) Builder {
	return Builder{binary.BigEndian.AppendUint16(w.b, n), w.start}
}

// Long appends 32 bits.
func (w Builder) Long(n uint32) Builder {
	return Builder{binary.BigEndian.AppendUint32(w.b, n), w.start}
}

// LongLong appends 64 bits.
func (w Builder) LongLong(n uint64) Builder {
	return Builder{binary.BigEndian.AppendUint64(w.b, n), w.start}
}

// ShortString appends s. One that is too long is cut between two characters,
// because clients fail on text that is not UTF-8.
func (w Builder) ShortString(s string) Builder {
	if len(s) > MaxShortString {
		end := MaxShortString
		for end > MaxShortString-utf8.UTFMax && !utf8.RuneStart(s[end]) {
			end--
		}
		s = s[:end]
	}
	return Builder{append(append(w.b, byte(len(s))), s...), w.start}
}

// LongString appends s with a 32-bit length.
func (w Builder) LongString(s string) Builder {
	return Builder{append(w.Long(uint32(len(s))).b, s...), w.start}
}

// Table appends a field table.
func (w Builder) Table(fields message.Properties) Builder {
	return w.leave(w.enter().fields(fields))
}

// enter starts an array or a table, and leave finishes it.
func (w Builder) enter() Builder { return Builder{w.Long(0).b, len(w.b) + 4} }

func (w Builder) leave(inside Builder) Builder {
	return Builder{setLength(inside.b, inside.start), w.start}
}

func (w Builder) fields(fields message.Properties) Builder {
	for i := range fields {
		w = w.ShortString(fields[i].Name).value(fields[i].Value)
	}
	return w
}

func (w Builder) value(v message.Value) Builder {
	n, _ := v.Int()
	text, _ := v.Text()
	switch v.Kind() {
	case message.KindBool:
		set, _ := v.Bool()
		return w.Octet('t').Bit(set)
	case message.KindInt8:
		return w.Octet('b').Octet(uint8(n))
	case message.KindUint8:
		return w.Octet('B').Octet(uint8(n))
	case message.KindInt16:
		return w.Octet('s').Short(uint16(n))
	case message.KindUint16:
		return w.Octet('u').Short(uint16(n))
	case message.KindInt32:
		return w.Octet('I').Long(uint32(n))
	case message.KindUint32:
		return w.Octet('i').Long(uint32(n))
	case message.KindInt64:
		return w.Octet('l').LongLong(uint64(n))
	case message.KindFloat32:
		f, _ := v.Float()
		return w.Octet('f').Long(math.Float32bits(float32(f)))
	case message.KindFloat64:
		f, _ := v.Float()
		return w.Octet('d').LongLong(math.Float64bits(f))
	case message.KindDecimal:
		digits, scale, _ := v.Decimal()
		return w.Octet('D').Octet(scale).Long(uint32(digits))
	case message.KindTime:
		t, _ := v.Time()
		return w.Octet('T').LongLong(uint64(t.Unix()))
	case message.KindString, message.KindText:
		return w.Octet('S').LongString(text)
	case message.KindBytes:
		return w.Octet('x').LongString(text)
	case message.KindArray:
		inside := w.Octet('A').enter()
		for _, item := range v.Array() {
			inside = inside.value(item)
		}
		return w.leave(inside)
	case message.KindTable:
		return w.Octet('F').Table(v.Table())
	default:
		return w.Octet('V')
	}
}
