package exec

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"unicode/utf8"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/step"
	"github.com/sluicemq/sluice/core/step/internal/content"
)

// A request is a line to the program.
type request struct {
	Seq     uint64 `json:"seq"`
	Message fields `json:"message"`
}

// An answer is a line from the program. Seq keeps a line too many from being
// taken for the answer about the next message.
type answer struct {
	Seq      uint64    `json:"seq"`
	Messages *[]fields `json:"messages"`
	Reject   *string   `json:"reject"`
	Retry    *string   `json:"retry"`
	Error    *string   `json:"error"`
}

// fields is a message in either direction. What an answer leaves out stays as it was.
type fields struct {
	Destination   *message.Destination `json:"destination"`
	Sender        string               `json:"sender"`
	ID            *string              `json:"id"`
	CorrelationID *string              `json:"correlation_id"`
	ReplyTo       *string              `json:"reply_to"`
	Type          *string              `json:"type"`
	ContentType   *string              `json:"content_type"`
	Properties    *properties          `json:"properties"`
	Body          *string              `json:"body,omitempty"`
	BodyBase64    []byte               `json:"body_base64,omitempty"`
}

func newRequest(seq uint64, m *message.Message) request {
	f := fields{
		Destination: &m.Destination, Sender: m.Sender, ID: &m.ID, CorrelationID: &m.CorrelationID,
		ReplyTo: &m.ReplyTo, Type: &m.Type, ContentType: &m.ContentType, Properties: &properties{m.Properties},
	}
	if utf8.Valid(m.Body) {
		f.Body = new(string(m.Body))
	} else {
		f.BodyBase64 = m.Body
	}
	return request{seq, f}
}

// A unexpectedOutput is an error that quotes the program's output.
type unexpectedOutput struct{ error }

func parseAnswer(line []byte, seq uint64) (*answer, error) {
	decoder := json.NewDecoder(bytes.NewReader(line))
	decoder.DisallowUnknownFields()
	var a answer
	switch err := decoder.Decode(&a); {
	case err != nil:
		return nil, unexpectedOutput{fmt.Errorf("the program wrote %.80q, which is not an answer (%w); anything else belongs on standard error", line, err)}
	case a.Seq != seq:
		return nil, fmt.Errorf("the program's answer has seq %d, and the request had %d", a.Seq, seq)
	case a.Messages == nil && a.Reject == nil && a.Retry == nil && a.Error == nil:
		return nil, errors.New("the program's answer has none of messages, reject, retry and error")
	}
	return &a, nil
}

func (a *answer) results(m *message.Message, maxSize int64) ([]*message.Message, error) {
	if a.Error != nil {
		return nil, fmt.Errorf("%.2000s", *a.Error)
	}
	if a.Reject != nil {
		return nil, step.Reject("%.2000s", *a.Reject)
	}
	if a.Retry != nil {
		return nil, step.Retry("%.2000s", *a.Retry)
	}
	parts := content.NewParts(maxSize)
	for _, f := range *a.Messages {
		part := content.Copy(m)
		if err := f.apply(part); err != nil {
			return nil, fmt.Errorf("the program's answer: %w", err)
		}
		if err := parts.Add(part); err != nil {
			return nil, err
		}
	}
	return parts.Messages(m), nil
}

func (f fields) apply(m *message.Message) error {
	assign(&m.Destination, f.Destination)
	assign(&m.ID, f.ID)
	assign(&m.CorrelationID, f.CorrelationID)
	assign(&m.ReplyTo, f.ReplyTo)
	assign(&m.Type, f.Type)
	assign(&m.ContentType, f.ContentType)
	switch {
	case f.Body != nil && f.BodyBase64 != nil:
		return errors.New("a message has both body and body_base64")
	case f.Body != nil && *f.Body != string(m.Body):
		content.SetText(m, []byte(*f.Body), m.ContentType)
	case f.BodyBase64 != nil && !bytes.Equal(f.BodyBase64, m.Body):
		m.Body, m.BodyKind = f.BodyBase64, message.BytesBody
	}
	if f.Properties != nil {
		m.Properties = f.Properties.mergedWith(m.Properties)
	}
	return nil
}

func assign[T any](field, value *T) {
	if value != nil {
		*field = *value
	}
}

type properties struct{ list message.Properties }

func (p *properties) MarshalJSON() ([]byte, error) { return p.list.MarshalJSON() }

func (p *properties) UnmarshalJSON(data []byte) error {
	if string(data) == "[]" { // how PHP writes an empty map
		return nil
	}
	value, err := parseValue(data)
	if err == nil && value.Kind() != message.KindTable {
		err = errors.New("properties is not an object")
	}
	p.list = value.Table()
	return err
}

// mergedWith returns the properties. Those that the program left unchanged keep their type and order from old,
// since JSON has fewer types than a message and keeps no order.
func (p *properties) mergedWith(old message.Properties) message.Properties {
	var result message.Properties
	for _, was := range old {
		is, kept := p.list.Get(was.Name)
		if !kept {
			continue
		}
		if encoded, err := was.Value.MarshalJSON(); err == nil {
			if sent, err := parseValue(encoded); err == nil && sent == is {
				is = was.Value
			}
		}
		result = append(result, message.Property{Name: was.Name, Value: is})
	}
	for _, is := range p.list {
		if _, known := old.Get(is.Name); !known {
			result = append(result, is)
		}
	}
	return result
}

func parseValue(data []byte) (message.Value, error) {
	document, err := content.JSON(data)
	if err != nil {
		return message.Value{}, err
	}
	return valueOf(document, 0)
}

func valueOf(document any, depth int) (message.Value, error) {
	if depth > message.MaxDepth {
		return message.Value{}, fmt.Errorf("a property is nested over %d deep", message.MaxDepth)
	}
	switch document := document.(type) {
	case bool:
		return message.Bool(document), nil
	case string:
		return message.String(document), nil
	case json.Number:
		if n, err := document.Int64(); err == nil {
			return message.Int(n), nil
		}
		f, err := document.Float64()
		return message.Float(f), err
	case []any:
		items := make([]message.Value, len(document))
		for i, item := range document {
			var err error
			items[i], err = valueOf(item, depth+1)
			if err != nil {
				return message.Value{}, err
			}
		}
		return message.Array(items...), nil
	case map[string]any:
		var table message.Properties
		for _, name := range slices.Sorted(maps.Keys(document)) {
			value, err := valueOf(document[name], depth+1)
			if err != nil {
				return message.Value{}, err
			}
			if len(name) > message.MaxNameLength {
				return message.Value{}, fmt.Errorf("a property's name has over %d bytes", message.MaxNameLength)
			}
			table = append(table, message.Property{Name: name, Value: value})
		}
		return message.Table(table), nil
	}
	return message.Value{}, nil
}
