package config

import (
	"reflect"
	"slices"
	"strings"
)

// A field is a struct field that a key sets.
type field struct {
	key   string
	value reflect.Value
	tag   reflect.StructTag
}

func (f field) is(option string) bool {
	return slices.Contains(strings.Split(f.tag.Get("setting"), ","), option)
}

// fieldsOf returns the fields of a struct and of those inlined in it, and all
// of those structs, the innermost first.
func fieldsOf(v reflect.Value) (fields []field, structs []reflect.Value) {
	for declared, value := range v.Fields() {
		switch key, inline := keyOf(declared); {
		case inline:
			innerFields, innerStructs := fieldsOf(value)
			fields, structs = append(fields, innerFields...), append(structs, innerStructs...)
		case key != "":
			fields = append(fields, field{key: key, value: value, tag: declared.Tag})
		}
	}
	return fields, append(structs, v)
}

// keyOf returns no key for a field that is not a setting.
func keyOf(declared reflect.StructField) (key string, inline bool) {
	key, option, _ := strings.Cut(declared.Tag.Get("yaml"), ",")
	if key == "-" {
		return "", false
	}
	return key, option == "inline"
}
