package table

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/sluicemq/sluice/core/message"
)

// A Codec writes values as text, and reads them back.
type Codec[T any] struct {
	Encode func(T) string
	Decode func(string) (T, error)
}

// Codecs for common types.
var (
	Text = Codec[string]{
		func(text string) string { return text },
		func(text string) (string, error) { return text, nil },
	}
	Uint = Codec[uint64]{
		func(n uint64) string { return strconv.FormatUint(n, 10) },
		func(text string) (uint64, error) { return strconv.ParseUint(text, 10, 64) },
	}
	Int = Codec[int64]{
		func(n int64) string { return strconv.FormatInt(n, 10) },
		func(text string) (int64, error) { return strconv.ParseInt(text, 10, 64) },
	}
	// Pair writes two numbers with a slash between them.
	Pair = Codec[[2]uint64]{
		func(pair [2]uint64) string { return Uint.Encode(pair[0]) + "/" + Uint.Encode(pair[1]) },
		func(text string) ([2]uint64, error) {
			first, second, _ := strings.Cut(text, "/")
			a, badFirst := Uint.Decode(first)
			b, badSecond := Uint.Decode(second)
			return [2]uint64{a, b}, cmp.Or(badFirst, badSecond)
		},
	}
	// Destination writes the zero destination as nothing.
	Destination = Codec[message.Destination]{
		func(d message.Destination) string {
			if d == (message.Destination{}) {
				return ""
			}
			return d.String()
		},
		func(text string) (message.Destination, error) {
			if text == "" {
				return message.Destination{}, nil
			}
			return message.ParseDestination(text)
		},
	}
)

// WantSize is for a Decode whose text has a fixed size.
func WantSize(text string, size int) error {
	if len(text) != size {
		return fmt.Errorf("it has %d bytes where %d belong", len(text), size)
	}
	return nil
}

// A Field points at one part of a struct, so that one list serves for both writing and reading it.
// One of the pointers is set.
type Field struct {
	Name       string
	Text       *string
	Flag       *bool
	Properties *message.Properties
}

// Struct returns the codec of a struct with those fields. It is stored as properties because, unlike
// JSON, those keep names that are not UTF-8 and the types of arguments.
func Struct[T any](fields func(*T) []Field) Codec[*T] {
	return Codec[*T]{
		func(value *T) string { return EncodeFields(fields(value)) },
		func(text string) (*T, error) {
			value := new(T)
			return value, decodeFields(text, fields(value))
		},
	}
}

// EncodeFields writes those that are not zero.
func EncodeFields(fields []Field) string {
	var stored message.Properties
	for _, f := range fields {
		switch {
		case f.Text != nil && *f.Text != "":
			stored.Set(f.Name, message.String(*f.Text))
		case f.Flag != nil && *f.Flag:
			stored.Set(f.Name, message.Bool(true))
		case f.Properties != nil && len(*f.Properties) > 0:
			stored.Set(f.Name, message.Table(*f.Properties))
		}
	}
	return string(stored.Append(nil))
}

func decodeFields(text string, fields []Field) error {
	var stored message.Properties
	if err := stored.UnmarshalBinary([]byte(text)); err != nil {
		return err
	}
	for _, f := range fields {
		value, found := stored.Get(f.Name)
		ok := true
		switch {
		case !found:
		case f.Text != nil:
			*f.Text, ok = value.Text()
		case f.Flag != nil:
			*f.Flag, ok = value.Bool()
		default:
			*f.Properties, ok = value.Table(), value.Kind() == message.KindTable
		}
		if !ok {
			return fmt.Errorf("its field %s has the wrong type", f.Name)
		}
	}
	return nil
}
