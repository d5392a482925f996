package message

import (
	"encoding/json"
	"slices"
)

// A Property is a named value.
type Property struct {
	Name  string
	Value Value
}

// Properties keep the order in which they were sent.
type Properties []Property

// Get returns the first property of that name.
func (p Properties) Get(name string) (Value, bool) {
	for i := range p {
		if p[i].Name == name {
			return p[i].Value, true
		}
	}
	return Value{}, false
}

// Set replaces the property of that name, or adds it at the end.
func (p *Properties) Set(name string, value Value) {
	for i := range *p {
		if (*p)[i].Name == name {
			(*p)[i].Value = value
			return
		}
	}
	*p = append(*p, Property{name, value})
}

// Delete removes every property of that name.
func (p *Properties) Delete(name string) {
	*p = slices.DeleteFunc(*p, func(each Property) bool { return each.Name == name })
}

// MarshalJSON writes an object; see [Value.MarshalJSON].
func (p Properties) MarshalJSON() ([]byte, error) {
	fields := make(map[string]Value, len(p))
	for _, each := range slices.Backward(p) {
		fields[each.Name] = each.Value
	}
	return json.Marshal(fields)
}
