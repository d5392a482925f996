package config

import (
	"fmt"
	"reflect"
	"strings"
)

// Table returns a Markdown table of the keys of the structs that settings point
// to, nested ones included. A key tagged see:"Heading" links to that heading
// in place of listing its own keys.
func Table(settings ...any) string {
	var b strings.Builder
	b.WriteString("| Key | Value | Default | Meaning |\n|---|---|---|---|\n")
	for _, s := range settings {
		writeRows(&b, "", reflect.TypeOf(s).Elem())
	}
	return b.String()
}

func writeRows(b *strings.Builder, prefix string, t reflect.Type) {
	fields, _ := fieldsOf(reflect.New(t).Elem())
	for _, f := range fields {
		value, suffix, inner := describe(f.value.Type(), f)
		fallback := ""
		if text := f.tag.Get("default"); text != "" {
			fallback = "`" + text + "`"
		} else if f.is("required") {
			fallback = "required"
		}
		if heading := f.tag.Get("see"); heading != "" {
			value, inner = fmt.Sprintf("see [%s](#%s)", heading, strings.ReplaceAll(strings.ToLower(heading), " ", "-")), nil
		}
		doc := strings.NewReplacer("|", `\|`, "*", `\*`, "<", `\<`).Replace(f.tag.Get("doc"))
		fmt.Fprintf(b, "| `%s%s` | %s | %s | %s |\n", prefix, f.key, value, fallback, doc)
		if inner != nil {
			writeRows(b, prefix+f.key+suffix+".", inner)
		}
	}
}

// describe names t for a reader. If t leads to a struct, it returns that too,
// and how the way there is written.
func describe(t reflect.Type, f field) (value, suffix string, inner reflect.Type) {
	text := reflect.PointerTo(t).Implements(textType)
	switch {
	case t.Kind() == reflect.Pointer:
		return describe(t.Elem(), f)
	case t == propertiesType:
		return "names and values", "", nil
	case t.Kind() == reflect.Slice && !text:
		value, suffix, inner = describe(t.Elem(), f)
		return "list: " + value, "[]" + suffix, inner
	case t.Kind() == reflect.Map && !text:
		value, suffix, inner = describe(t.Elem(), f)
		return "by name: " + value, ".NAME" + suffix, inner
	case isSection(t):
		return "keys", "", t
	case f.tag.Get("enum") != "":
		value = "`" + strings.ReplaceAll(f.tag.Get("enum"), ",", "`, `") + "`"
	case f.is("secret"):
		value = "secret"
	case f.is("path"):
		value = "path"
	case f.is("size"):
		value = "size"
	case t == durationType:
		value = "duration"
	case text || t.Kind() == reflect.String:
		value = "text"
	case t.Kind() == reflect.Bool:
		value = "`true`, `false`"
	default:
		value = "number"
	}
	return value, "", nil
}
