package message

import (
	"encoding/json"
	"math"
	"math/big"
	"strconv"
	"time"
)

// Kind is a property's type. The numbers are stored, so they never change.
type Kind uint8

// The kinds cover JMS properties and AMQP field tables. KindText is text that
// came with no type, such as a STOMP header: a selector may read it as a number
// or a boolean, which it never does with a KindString.
const (
	KindNull Kind = iota
	KindBool
	KindInt8
	KindUint8
	KindInt16
	KindUint16
	KindInt32
	KindUint32
	KindInt64
	KindFloat32
	KindFloat64
	KindDecimal
	KindTime
	KindString
	KindText
	KindBytes
	KindArray
	KindTable
)

// A Value is a typed property value. It is immutable, and == compares both type
// and content. The zero Value is null.
type Value struct {
	kind Kind
	num  uint64 // kinds below KindString
	text string // the others; an array or a table is kept encoded
}

// Bool returns a boolean value.
func Bool(b bool) Value {
	if b {
		return Value{kind: KindBool, num: 1}
	}
	return Value{kind: KindBool}
}

// Int returns a 64-bit integer value.
func Int(n int64) Value { return SizedInt(KindInt64, n) }

// SizedInt returns an integer that remembers its width. The kind is one of
// KindInt8 to KindInt64, and n fits it.
func SizedInt(kind Kind, n int64) Value { return Value{kind: kind, num: uint64(n)} }

// Float returns a 64-bit floating-point value.
func Float(f float64) Value { return Value{kind: KindFloat64, num: math.Float64bits(f)} }

// Float32 returns a 32-bit floating-point value.
func Float32(f float32) Value { return Value{kind: KindFloat32, num: uint64(math.Float32bits(f))} }

// Decimal returns the value digits / 10^scale.
func Decimal(digits int32, scale uint8) Value {
	return Value{kind: KindDecimal, num: uint64(uint32(digits))<<8 | uint64(scale)}
}

// Time returns a time value, in whole seconds.
func Time(t time.Time) Value { return Value{kind: KindTime, num: uint64(t.Unix())} }

// String returns a string value.
func String(s string) Value { return Value{kind: KindString, text: s} }

// Text returns text that came with no type.
func Text(s string) Value { return Value{kind: KindText, text: s} }

// Bytes returns a binary value, which holds a copy of b.
func Bytes(b []byte) Value { return Value{kind: KindBytes, text: string(b)} }

// Array returns a list of values.
func Array(items ...Value) Value {
	var b []byte
	for _, item := range items {
		b = item.append(b)
	}
	return Value{kind: KindArray, text: string(b)}
}

// Table returns nested properties.
func Table(fields Properties) Value {
	return Value{kind: KindTable, text: string(fields.Append(nil))}
}

// Kind returns the value's type.
func (v Value) Kind() Kind { return v.kind }

// Bool returns the content of a boolean.
func (v Value) Bool() (value, ok bool) { return v.num == 1, v.kind == KindBool }

// Int returns the content of an integer of any width.
func (v Value) Int() (int64, bool) {
	if v.kind < KindInt8 || v.kind > KindInt64 {
		return 0, false
	}
	return int64(v.num), true
}

// Float returns the content of any number.
func (v Value) Float() (float64, bool) {
	switch v.kind {
	case KindFloat32:
		return float64(math.Float32frombits(uint32(v.num))), true
	case KindFloat64:
		return math.Float64frombits(v.num), true
	case KindDecimal:
		digits, scale, _ := v.Decimal()
		return float64(digits) / math.Pow10(int(scale)), true
	}
	n, ok := v.Int()
	return float64(n), ok
}

// Decimal returns the content of a decimal.
func (v Value) Decimal() (digits int32, scale uint8, ok bool) {
	return int32(v.num >> 8), uint8(v.num), v.kind == KindDecimal
}

// Time returns the content of a time.
func (v Value) Time() (time.Time, bool) { return time.Unix(int64(v.num), 0).UTC(), v.kind == KindTime }

// Text returns the content of a string, of untyped text or of a binary value.
func (v Value) Text() (string, bool) {
	if v.kind < KindString || v.kind > KindBytes {
		return "", false
	}
	return v.text, true
}

// Array returns the items of an array, or nil for any other kind.
func (v Value) Array() []Value {
	if v.kind != KindArray {
		return nil
	}
	items := []Value{}
	for d := (decoder{rest: v.text}); d.rest != ""; {
		items = append(items, d.value())
	}
	return items
}

// Table returns the fields of a table, or nil for any other kind.
func (v Value) Table() Properties {
	if v.kind != KindTable {
		return nil
	}
	d := decoder{rest: v.text}
	return d.properties(Properties{})
}

// String returns the value as a text header would carry it: numbers in decimal,
// a time in seconds since 1970, null as nothing, an array or a table as JSON.
func (v Value) String() string {
	switch v.kind {
	case KindNull:
		return ""
	case KindBool:
		return strconv.FormatBool(v.num == 1)
	case KindFloat32:
		f, _ := v.Float()
		return strconv.FormatFloat(f, 'f', -1, 32)
	case KindFloat64:
		f, _ := v.Float()
		return strconv.FormatFloat(f, 'f', -1, 64)
	case KindDecimal:
		digits, scale, _ := v.Decimal()
		divisor := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(scale)), nil)
		return new(big.Rat).SetFrac(big.NewInt(int64(digits)), divisor).FloatString(int(scale))
	case KindString, KindText, KindBytes:
		return v.text
	case KindArray, KindTable:
		text, _ := v.MarshalJSON()
		return string(text)
	}
	return strconv.FormatInt(int64(v.num), 10)
}

// MarshalJSON writes the nearest JSON value, for people and scripts. It does not
// keep the kind: bytes become base64, and a time, NaN or infinity a string.
func (v Value) MarshalJSON() ([]byte, error) {
	switch v.kind {
	case KindNull:
		return []byte("null"), nil
	case KindString, KindText:
		return json.Marshal(v.text)
	case KindBytes:
		return json.Marshal([]byte(v.text))
	case KindArray:
		return json.Marshal(v.Array())
	case KindTable:
		return v.Table().MarshalJSON()
	case KindTime:
		t, _ := v.Time()
		return json.Marshal(t.Format(time.RFC3339))
	}
	if f, _ := v.Float(); math.IsNaN(f) || math.IsInf(f, 0) {
		return json.Marshal(v.String())
	}
	return []byte(v.String()), nil
}
