// Package termhash computes what Erlang's phash2 gives for an AMQP field table, in the form
// in which RabbitMQ holds one: a list of {Name, Type, Value}. Erlang promises never to change that hash.
package termhash

import (
	"encoding/binary"
	"math"

	"github.com/sluicemq/sluice/core/message"
)

// Each kind of term is mixed in with a multiple of the golden ratio.
const (
	golden = 0x9e3779b9

	smallInteger    = 1
	endOfList       = 2
	atom            = 3
	tuple           = 9
	negativeInteger = 10
	positiveInteger = 11
	float           = 12
	bytes           = 13
)

var typeNames = [...]string{
	message.KindNull: "void", message.KindBool: "bool", message.KindInt8: "byte", message.KindUint8: "unsignedbyte",
	message.KindInt16: "short", message.KindUint16: "unsignedshort", message.KindInt32: "signedint", message.KindUint32: "unsignedint",
	message.KindInt64: "long", message.KindFloat32: "float", message.KindFloat64: "double", message.KindDecimal: "decimal",
	message.KindTime: "timestamp", message.KindString: "longstr", message.KindText: "longstr", message.KindBytes: "binary",
	message.KindArray: "array", message.KindTable: "table",
}

// OfTable hashes the fields, of which there is at least one, in the order given.
func OfTable(fields message.Properties) uint32 {
	var h hash
	h.table(fields)
	return uint32(h)
}

type hash uint32

func (h *hash) table(fields message.Properties) {
	for _, field := range fields {
		h.words(tuple, 3, 0)
		h.bytes(field.Name)
		h.typed(field.Value)
	}
	h.words(endOfList, 2, 0)
}

func (h *hash) typed(v message.Value) {
	h.atom(typeNames[v.Kind()])
	switch v.Kind() {
	case message.KindNull:
		h.atom("undefined")
	case message.KindBool:
		h.atom(v.String())
	case message.KindFloat32, message.KindFloat64:
		f, _ := v.Float()
		h.words(float, uint32(math.Float64bits(f)>>32), uint32(math.Float64bits(f)))
	case message.KindDecimal:
		digits, scale, _ := v.Decimal()
		h.words(tuple, 2, 0)
		h.integer(int64(scale))
		h.integer(int64(uint32(digits)))
	case message.KindTime:
		at, _ := v.Time()
		h.integer(at.Unix())
	case message.KindString, message.KindText, message.KindBytes:
		h.bytes(v.String())
	case message.KindArray:
		for _, item := range v.Array() {
			h.words(tuple, 2, 0)
			h.typed(item)
		}
		h.words(endOfList, 2, 0)
	case message.KindTable:
		h.table(v.Table())
	default:
		n, _ := v.Int()
		h.integer(n)
	}
}

func (h *hash) integer(n int64) {
	const smallLimit = 1 << 27
	switch {
	case n >= smallLimit:
		h.words(positiveInteger, uint32(n), uint32(n>>32))
	case n < -smallLimit:
		h.words(negativeInteger, uint32(-n), uint32(uint64(-n)>>32))
	case n < 0:
		h.words(smallInteger, uint32(-n), 0)
		h.words(smallInteger, uint32(n), 0)
	default:
		h.words(smallInteger, uint32(n), 0)
	}
}

// atom mixes in the PJW hash of a name.
func (h *hash) atom(name string) {
	var sum uint32
	for _, c := range []byte(name) {
		sum = sum<<4 + uint32(c)
		high := sum & 0xf0000000
		sum ^= high>>24 | high
	}
	h.words(atom, sum, 0)
}

func (h *hash) words(kind, first, second uint32) {
	_, _, c := mix(kind*golden+first, kind*golden+second, uint32(*h))
	*h = hash(c)
}

// bytes mixes in Bob Jenkins's lookup2 hash of text.
func (h *hash) bytes(text string) {
	kind := uint32(bytes)
	a, b, c := uint32(golden), uint32(golden), kind*golden+uint32(*h)
	if text != "" {
		word := binary.LittleEndian.Uint32
		rest := []byte(text)
		for ; len(rest) >= 12; rest = rest[12:] {
			a, b, c = mix(a+word(rest), b+word(rest[4:]), c+word(rest[8:]))
		}
		var last [12]byte
		copy(last[:], rest)
		_, _, c = mix(a+word(last[:]), b+word(last[4:]), c+word(last[8:])<<8+uint32(len(text)))
	}
	*h = hash(c)
}

func mix(a, b, c uint32) (_, _, _ uint32) {
	for _, shift := range [...][3]uint{{13, 8, 13}, {12, 16, 5}, {3, 10, 15}} {
		a = (a - b - c) ^ c>>shift[0]
		b = (b - c - a) ^ a<<shift[1]
		c = (c - a - b) ^ b>>shift[2]
	}
	return a, b, c
}
