package rabbitapi

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/protocols/amqp"
)

// maxTableSize bounds the JSON of a table, as a frame does over AMQP.
const maxTableSize = 128 << 10

// A fieldTable is an AMQP table that a request gives as JSON. Its fields are sorted by name.
type fieldTable message.Properties

// UnmarshalJSON takes an empty array for an empty object, as Erlang and PHP write it.
func (t *fieldTable) UnmarshalJSON(text []byte) error {
	if len(text) > maxTableSize {
		return fmt.Errorf("arguments and properties may each have %d bytes", maxTableSize)
	}
	tokens := json.NewDecoder(bytes.NewReader(text))
	tokens.UseNumber()
	value, err := readValue(tokens, 0)
	switch {
	case err != nil:
		return err
	case value.Kind() != message.KindTable && value != message.Array():
		return errors.New("arguments and properties must be objects")
	}
	*t = append(fieldTable{}, value.Table()...)
	return nil
}

func readValue(tokens *json.Decoder, depth int) (message.Value, error) {
	token, err := tokens.Token()
	if err != nil {
		return message.Value{}, err
	}
	switch token := token.(type) {
	case bool:
		return message.Bool(token), nil
	case string:
		return message.String(token), nil
	case json.Number:
		return numberOf(token)
	case json.Delim:
		if depth > amqp.MaxDepth {
			return message.Value{}, fmt.Errorf("arrays and objects are nested more than %d deep", amqp.MaxDepth)
		}
		if token == '[' {
			return readArray(tokens, depth+1)
		}
		return readObject(tokens, depth+1)
	}
	return message.Value{}, errors.New("null is not allowed in arguments and properties")
}

func numberOf(text json.Number) (message.Value, error) {
	if n, err := text.Int64(); err == nil {
		return message.Int(n), nil
	}
	f, err := text.Float64()
	if err != nil || !strings.ContainsAny(string(text), ".eE") {
		return message.Value{}, fmt.Errorf("the number %.40s does not fit in 64 bits", text)
	}
	return message.Float(f), nil
}

func readArray(tokens *json.Decoder, depth int) (message.Value, error) {
	var items []message.Value
	for tokens.More() {
		item, err := readValue(tokens, depth)
		if err != nil {
			return item, err
		}
		items = append(items, item)
	}
	_, err := tokens.Token()
	return message.Array(items...), err
}

func readObject(tokens *json.Decoder, depth int) (message.Value, error) {
	var fields message.Properties
	for tokens.More() {
		name, err := readValue(tokens, depth)
		if err == nil {
			err = checkShort("the name of a field", name.String())
		}
		if err != nil {
			return name, err
		}
		value, err := readValue(tokens, depth)
		if err != nil {
			return value, err
		}
		fields = append(fields, message.Property{Name: name.String(), Value: value})
	}
	_, err := tokens.Token()
	// Of two with one name, the last counts.
	slices.Reverse(fields)
	fields = slices.CompactFunc(sortedFields(fields), func(a, b message.Property) bool { return a.Name == b.Name })
	return message.Table(fields), err
}

func sortedFields(fields message.Properties) message.Properties {
	return slices.SortedStableFunc(slices.Values(fields), func(a, b message.Property) int { return strings.Compare(a.Name, b.Name) })
}

// checkShort refuses what AMQP could not carry in a short string.
func checkShort(what, text string) error {
	if len(text) > message.MaxNameLength {
		return badRequest("%s may have %d bytes, and %.40q... has %d", what, message.MaxNameLength, text, len(text))
	}
	return nil
}

var emptyObject = json.RawMessage("{}")

// tableJSON writes a table as RabbitMQ does, with times in seconds and binary values as text where they are that.
func tableJSON(fields message.Properties) json.RawMessage {
	if len(fields) == 0 {
		return emptyObject
	}
	text, _ := plainValue(message.Table(fields)).MarshalJSON() // every value has a JSON form
	return text
}

func plainValue(v message.Value) message.Value {
	switch v.Kind() {
	case message.KindTime:
		at, _ := v.Time()
		return message.Int(at.Unix())
	case message.KindBytes:
		if utf8.ValidString(v.String()) {
			return message.String(v.String())
		}
	case message.KindArray:
		items := v.Array()
		for i := range items {
			items[i] = plainValue(items[i])
		}
		return message.Array(items...)
	case message.KindTable:
		fields := v.Table()
		for i := range fields {
			fields[i].Value = plainValue(fields[i].Value)
		}
		return message.Table(fields)
	}
	return v
}

// A looseBool may be in quotes, as command-line tools send it.
type looseBool bool

func (b *looseBool) UnmarshalJSON(text []byte) error {
	word := strings.Trim(string(text), `"`)
	if word != "true" && word != "false" {
		return fmt.Errorf("%.40s is neither true nor false", text)
	}
	*b = word == "true"
	return nil
}

// A looseInt may be in quotes too.
type looseInt int

func (n *looseInt) UnmarshalJSON(text []byte) error {
	number, err := strconv.Atoi(strings.Trim(string(text), `"`))
	if err != nil {
		return fmt.Errorf("%.40s is not a whole number", text)
	}
	*n = looseInt(number)
	return nil
}
