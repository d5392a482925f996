package message

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
)

// maxJSONDepth bounds how deep the values of properties nest in JSON.
const maxJSONDepth = 16

// UnmarshalJSON reads an object, and keeps the order of its keys. A whole number becomes an integer, and null no properties.
func (p *Properties) UnmarshalJSON(data []byte) (err error) {
	*p = nil
	if string(data) == "{}" || string(data) == "null" {
		return nil
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if first, _ := decoder.Token(); first != json.Delim('{') {
		return errors.New("expected a JSON object of names and values")
	}
	*p, err = readJSONFields(decoder, 1)
	return err
}

// readJSONFields reads the rest of an object.
func readJSONFields(decoder *json.Decoder, depth int) (fields Properties, _ error) {
	seen := map[string]bool{}
	for decoder.More() {
		key, err := decoder.Token()
		name, _ := key.(string)
		switch {
		case err != nil:
			return nil, err
		case len(name) > MaxNameLength:
			return nil, fmt.Errorf("the name %.40q... is over %d bytes", name, MaxNameLength)
		case seen[name]:
			return nil, fmt.Errorf("the name %q is there twice", name)
		}
		value, err := readJSONValue(decoder, depth)
		if err != nil {
			return nil, err
		}
		seen[name], fields = true, append(fields, Property{Name: name, Value: value})
	}
	_, err := decoder.Token()
	return fields, err
}

func readJSONValue(decoder *json.Decoder, depth int) (Value, error) {
	token, err := decoder.Token()
	switch token := token.(type) {
	case bool:
		return Bool(token), nil
	case string:
		return String(token), nil
	case json.Number:
		if n, err := token.Int64(); err == nil {
			return Int(n), nil
		}
		f, err := token.Float64()
		if err != nil {
			return Value{}, fmt.Errorf("the number %.40s is too large", token)
		}
		if n := int64(f); float64(n) == f && -1<<53 < n && n < 1<<53 {
			return Int(n), nil
		}
		return Float(f), nil
	case json.Delim:
		if depth == maxJSONDepth {
			return Value{}, fmt.Errorf("values nest more than %d deep", maxJSONDepth)
		}
		if token == '[' {
			return readJSONItems(decoder, depth+1)
		}
		fields, err := readJSONFields(decoder, depth+1)
		return Table(fields), err
	}
	return Value{}, err
}

// readJSONItems reads the rest of an array.
func readJSONItems(decoder *json.Decoder, depth int) (Value, error) {
	var items []Value
	for decoder.More() {
		item, err := readJSONValue(decoder, depth)
		if err != nil {
			return Value{}, err
		}
		items = append(items, item)
	}
	_, err := decoder.Token()
	return Array(items...), err
}
