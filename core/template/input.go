package template

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strconv"

	"github.com/sluicemq/sluice/core/message"
)

// An Input is one message as templates see it. It decodes the body at most
// once however many templates read it, and is not safe for concurrent use.
//
// Values are of type any throughout, because Go's templates work by reflection.
type Input struct {
	Message *message.Message
	// Key is {{message.key}}: the delivery's key, the same at every attempt.
	Key string
	// Done, once closed, stops a rendering at its next value, loop or template call.
	Done <-chan struct{}

	fields   map[string]any
	document any
}

func (in *Input) properties() map[string]any {
	if in.fields == nil {
		in.fields = table(in.Message.Properties)
	}
	return in.fields
}

func table(properties message.Properties) map[string]any {
	fields := make(map[string]any, len(properties))
	for i := len(properties) - 1; i >= 0; i-- { // the first of a name wins
		fields[properties[i].Name] = property(properties[i].Value)
	}
	return fields
}

func property(v message.Value) any {
	if n, ok := v.Int(); ok {
		return integer(n)
	}
	if _, ok := v.Float(); ok {
		return number(v.String())
	}
	if b, ok := v.Bool(); ok {
		return b
	}
	if t, ok := v.Time(); ok {
		return t.UTC()
	}
	switch v.Kind() {
	case message.KindNull:
		return null(nil)
	case message.KindTable:
		return table(v.Table())
	case message.KindArray:
		items := []any{}
		for _, item := range v.Array() {
			items = append(items, property(item))
		}
		return items
	default:
		return v.String()
	}
}

func (in *Input) headers() map[string]any {
	m := in.Message
	return map[string]any{
		"key": in.Key, "id": m.ID, "correlation_id": m.CorrelationID, "reply_to": m.ReplyTo,
		"type": m.Type, "content_type": m.ContentType, "sender": m.Sender,
		"destination": m.Destination.String(), "received": m.Received.UTC(),
		"priority": integer(m.Priority.Or(message.DefaultPriority)),
	}
}

func (in *Input) json() (any, error) {
	if in.document != nil {
		return in.document, nil
	}
	body := bytes.TrimPrefix(in.Message.Body, []byte("\uFEFF"))
	if len(body) > MaxBody {
		return nil, fault(fmt.Sprintf("a body of more than %d bytes is not read as JSON", MaxBody))
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.UseNumber()
	var document any
	if err := decoder.Decode(&document); err == io.EOF {
		return nil, fault("the body is not JSON: it is empty")
	} else if err != nil {
		return nil, fault("the body is not JSON: " + err.Error())
	}
	if _, err := decoder.Token(); err != io.EOF {
		return nil, fault("the body is not JSON: there is more after the first value")
	}
	in.document = convertJSON(document)
	return in.document, nil
}

// convertJSON swaps the decoder's numbers and nulls for ours, in place.
func convertJSON(value any) any {
	switch value := value.(type) {
	case nil:
		return null(nil)
	case json.Number:
		if n, err := value.Int64(); err == nil {
			return integer(n)
		}
		return number(value)
	case []any:
		for i, item := range value {
			value[i] = convertJSON(item)
		}
	case map[string]any:
		for name, item := range value {
			value[name] = convertJSON(item)
		}
	}
	return value
}

// null is a field that is present and has no value: false in an if, empty in a
// range and when printed. An untyped nil is left to mean a missing field.
type null []struct{}

func (null) String() string { return "" }

// integer is a whole number that printf also accepts for %f, since JSON does
// not tell 20 from 20.0.
type integer int64

func (n integer) Format(f fmt.State, verb rune) {
	if floating(verb) {
		fmt.Fprintf(f, fmt.FormatString(f, verb), float64(n))
		return
	}
	fmt.Fprintf(f, fmt.FormatString(f, verb), int64(n))
}

// number is any other number, kept as written so that no digit is lost.
type number string

func (n number) Format(f fmt.State, verb rune) {
	if value, err := strconv.ParseFloat(string(n), 64); err == nil && floating(verb) {
		fmt.Fprintf(f, fmt.FormatString(f, verb), value)
		return
	}
	fmt.Fprintf(f, fmt.FormatString(f, 's'), string(n))
}

func (n number) MarshalJSON() ([]byte, error) { return []byte(n), nil }

func floating(verb rune) bool { return verb == 'f' || verb == 'e' || verb == 'g' }
