package config

import (
	"encoding/json"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A Schema is a JSON Schema of draft 7, the newest that every editor reads.
type Schema struct {
	Dialect     string            `json:"$schema,omitempty"`
	Ref         string            `json:"$ref,omitempty"`
	Title       string            `json:"title,omitempty"`
	Description string            `json:"description,omitempty"`
	Type        []string          `json:"type,omitempty"`
	Default     json.RawMessage   `json:"default,omitempty"`
	Enum        []json.RawMessage `json:"enum,omitempty"`
	Pattern     string            `json:"pattern,omitempty"`
	Maximum     *int              `json:"maximum,omitempty"`

	Required          []string           `json:"required,omitempty"`
	Properties        map[string]*Schema `json:"properties,omitempty"`
	PatternProperties map[string]*Schema `json:"patternProperties,omitempty"`
	// Others is for the keys that Properties lacks.
	Others *Schema `json:"additionalProperties,omitempty"`
	Items  *Schema `json:"items,omitempty"`

	AllOf []*Schema `json:"allOf,omitempty"`
	AnyOf []*Schema `json:"anyOf,omitempty"`
	OneOf []*Schema `json:"oneOf,omitempty"`
	If    *Schema   `json:"if,omitempty"`
	Then  *Schema   `json:"then,omitempty"`

	Definitions map[string]*Schema `json:"definitions,omitempty"`

	never bool
}

// MarshalJSON writes the schema that nothing meets as false, from which editors
// know to say that a key is unknown.
func (s *Schema) MarshalJSON() ([]byte, error) {
	if s.never {
		return []byte("false"), nil
	}
	type plain Schema
	return json.Marshal((*plain)(s))
}

// Schemas derives a file's schema from the tags that Decode reads. The schema
// knows keys and the forms of values, and nothing of what Validate checks.
type Schemas struct {
	names       map[reflect.Type]string
	definitions map[string]*Schema
}

// Define makes schema stand for the type that settings points to, wherever that
// appears from now on. An Unmarshaler that has no definition accepts anything.
func (b *Schemas) Define(name string, settings any, schema *Schema) *Schema {
	if b.names == nil {
		b.names, b.definitions = map[reflect.Type]string{}, map[string]*Schema{}
	}
	t := reflect.TypeOf(settings).Elem()
	b.names[t], b.definitions[name] = name, schema
	return b.value(t, field{})
}

// File returns the schema of a whole file, with the definitions.
func (b *Schemas) File(title string, settings any) *Schema {
	s := b.Keys(settings)
	s.Dialect, s.Title, s.Definitions = "http://json-schema.org/draft-07/schema#", title, b.definitions
	s.PatternProperties = map[string]*Schema{"^" + extensionPrefix: {}}
	return s
}

// Of returns the schema of the struct that settings points to, with its short form.
func (b *Schemas) Of(settings any) *Schema { return b.value(reflect.TypeOf(settings), field{}) }

// Keys returns the schema of a mapping whose keys several structs share.
func (b *Schemas) Keys(settings ...any) *Schema {
	s := &Schema{Type: []string{"object", "null"}, Properties: map[string]*Schema{}, Others: &Schema{never: true}}
	for _, pointer := range settings {
		fields, _ := fieldsOf(reflect.ValueOf(pointer).Elem())
		for _, f := range fields {
			value := b.value(f.value.Type(), f)
			value.Description = f.tag.Get("doc")
			if text := f.tag.Get("default"); text != "" {
				value.Default = unquoted(text)
			}
			if f.is("required") && !slices.Contains(s.Required, f.key) {
				s.Required = append(s.Required, f.key)
			}
			s.Allow(f.key, value)
		}
	}
	return s
}

// Allow lets a mapping's key have that value, beside those that it may already have.
func (s *Schema) Allow(key string, value *Schema) {
	same := func(other *Schema) bool { return reflect.DeepEqual(other, value) }
	switch old := s.Properties[key]; {
	case old == nil:
		s.Properties[key] = value
	case !same(old) && !slices.ContainsFunc(old.AnyOf, same):
		choices := old.AnyOf
		if choices == nil {
			choices = []*Schema{old}
		}
		s.Properties[key] = &Schema{Description: old.Description, AnyOf: append(slices.Clone(choices), value)}
	}
}

// ListOf returns the schema of a list, for which one item may stand alone.
func ListOf(item *Schema) *Schema {
	return &Schema{AnyOf: []*Schema{{Type: []string{"array", "null"}, Items: item}, item}}
}

func (b *Schemas) value(t reflect.Type, f field) *Schema {
	switch text := reflect.PointerTo(t).Implements(textType); {
	case b.names[t] != "":
		// Draft 7 ignores whatever stands beside $ref, such as a description.
		return &Schema{AllOf: []*Schema{{Ref: "#/definitions/" + b.names[t]}}}
	case t.Kind() == reflect.Pointer:
		return b.value(t.Elem(), f)
	case reflect.PointerTo(t).Implements(unmarshalerType):
		return &Schema{}
	case t == propertiesType:
		return &Schema{Type: []string{"object", "null"}}
	case text:
		return scalarSchema(reflect.TypeFor[string](), f)
	case t.Kind() == reflect.Slice:
		return ListOf(b.value(t.Elem(), f))
	case t.Kind() == reflect.Map:
		return &Schema{Type: []string{"object", "null"}, Others: b.value(t.Elem(), f)}
	case t.Kind() != reflect.Struct:
		return scalarSchema(t, f)
	}
	settings := reflect.New(t)
	keys := b.Keys(settings.Interface())
	fields, _ := fieldsOf(settings.Elem())
	if short := slices.IndexFunc(fields, func(f field) bool { return f.is("shorthand") }); short >= 0 {
		// A mapping is always the long form.
		alone := &Schema{Type: []string{"string", "number", "boolean", "array"}, AllOf: []*Schema{keys.Properties[fields[short].key]}}
		return &Schema{AnyOf: []*Schema{keys, alone}}
	}
	return keys
}

// hasVariable matches text whose value only the hub's environment can tell.
const hasVariable = `\$\{`

func scalarSchema(t reflect.Type, f field) *Schema {
	spelt := func(kind, pattern string) *Schema {
		return &Schema{Type: []string{kind, "string"}, Pattern: "^(" + pattern + ")$|" + hasVariable}
	}
	switch zero := reflect.Zero(t); {
	case f.tag.Get("enum") != "":
		var words []json.RawMessage
		for word := range strings.SplitSeq(f.tag.Get("enum"), ",") {
			words = append(words, json.RawMessage(strconv.Quote(word)))
			if bare := unquoted(word); bare[0] != '"' {
				words = append(words, bare)
			}
		}
		return &Schema{AnyOf: []*Schema{{Enum: words}, {Type: []string{"string"}, Pattern: hasVariable}}}
	case t.Kind() == reflect.String:
		return &Schema{Type: []string{"string", "number", "boolean"}}
	case t.Kind() == reflect.Bool:
		return spelt("boolean", "true|True|TRUE|false|False|FALSE|yes|Yes|YES|no|No|NO|on|On|ON|off|Off|OFF")
	case t == reflect.TypeFor[time.Duration]():
		s := spelt("integer", `0|([0-9.]+(ns|us|µs|ms|s|m|h|d))+`)
		s.Maximum = new(0) // the only number that needs no unit
		return s
	case f.is("size"):
		return spelt("number", `[0-9.]+ *([KkMmGgTtPpEe][Ii]?)?[Bb]?`)
	case zero.CanFloat():
		return spelt("number", `[+-]?[0-9.]+([Ee][+-]?[0-9]+)?`)
	}
	return spelt("integer", `[+-]?[0-9_]+`)
}

// unquoted returns what YAML makes of a tag's text: a number, a truth value or text.
func unquoted(text string) json.RawMessage {
	if _, err := strconv.ParseFloat(text, 64); (err == nil || text == "true" || text == "false") && json.Valid([]byte(text)) {
		return json.RawMessage(text)
	}
	quoted, _ := json.Marshal(text) // text always has a JSON form
	return quoted
}
