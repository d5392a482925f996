package rabbitapi

import (
	"bytes"
	"cmp"
	"iter"
	"net/url"
	"strconv"
	"strings"
)

// This file picks fields from JSON as encoding/json writes it, which is valid and has no spaces.

// maxFields bounds the names in sort, and in columns, each part of a dotted one counted.
const maxFields = 256

// fieldPaths splits a parameter such as "name,message_stats.publish".
func fieldPaths(query url.Values, parameter string) (paths [][]string, _ error) {
	list := query.Get(parameter)
	if strings.Count(list, ",")+strings.Count(list, ".") >= maxFields {
		return nil, badRequest("%s names more than %d fields", parameter, maxFields)
	}
	for dotted := range strings.SplitSeq(list, ",") {
		if dotted != "" {
			paths = append(paths, strings.Split(dotted, "."))
		}
	}
	return paths, nil
}

// columns are the fields to keep of an object, each with those to keep of it. nil keeps all.
type columns map[string]columns

func parseColumns(query url.Values) (wanted columns, _ error) {
	paths, err := fieldPaths(query, "columns")
	for _, path := range paths {
		wanted = wanted.with(path)
	}
	return wanted, err
}

func (c columns) with(path []string) columns {
	if len(path) == 0 {
		return nil
	}
	if c == nil {
		c = columns{}
	}
	if inner, named := c[path[0]]; !named || inner != nil {
		c[path[0]] = inner.with(path[1:])
	}
	return c
}

// appendTo appends what is wanted of a value. Of an array, that is what is wanted of each element.
func (c columns) appendTo(b, value []byte) []byte {
	if c == nil || value[0] != '{' && value[0] != '[' {
		return append(b, value...)
	}
	b = append(b, value[0])
	start := len(b)
	for key, member := range members(value) {
		inner, wanted := c, true
		if key != nil {
			inner, wanted = c[string(key[1:len(key)-1])]
		}
		if !wanted {
			continue
		}
		if len(b) > start {
			b = append(b, ',')
		}
		if key != nil {
			b = append(append(b, key...), ':')
		}
		b = inner.appendTo(b, member)
	}
	return append(b, value[len(value)-1])
}

// members yields an object's quoted keys and its values, or an array's elements with nil keys.
func members(value []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, member []byte) bool) {
		for rest := value[1 : len(value)-1]; len(rest) > 0; {
			var key, member []byte
			if value[0] == '{' {
				key, rest = cutValue(rest)
			}
			member, rest = cutValue(rest)
			if !yield(key, member) {
				return
			}
		}
	}
}

// cutValue cuts at the first comma or colon that is outside strings and brackets.
func cutValue(text []byte) (value, rest []byte) {
	depth, quoted := 0, false
	for i := 0; i < len(text); i++ {
		switch b := text[i]; {
		case b == '\\':
			i++
		case b == '"':
			quoted = !quoted
		case quoted:
		case b == '{' || b == '[':
			depth++
		case b == '}' || b == ']':
			depth--
		case depth == 0 && (b == ',' || b == ':'):
			return text[:i], text[i+1:]
		}
	}
	return text, nil
}

// fieldAt returns nil if there is no such field.
func fieldAt(value []byte, path []string) []byte {
	if len(path) == 0 {
		return value
	}
	if value[0] == '{' {
		for key, member := range members(value) {
			if string(key[1:len(key)-1]) == path[0] {
				return fieldAt(member, path[1:])
			}
		}
	}
	return nil
}

// A sortKey puts numbers before all else, as RabbitMQ does, and counts a missing field as 0.
type sortKey struct {
	rank   int
	number float64
	text   []byte
}

func sortKeyOf(value []byte) sortKey {
	switch {
	case value == nil:
		return sortKey{}
	case value[0] == '"':
		text, err := strconv.Unquote(string(value))
		if err != nil {
			return sortKey{rank: 2, text: value}
		}
		return sortKey{rank: 2, text: []byte(text)}
	case value[0] == '-' || value[0] >= '0' && value[0] <= '9':
		number, _ := strconv.ParseFloat(string(value), 64) // too large comes out as infinity
		return sortKey{number: number}
	}
	return sortKey{rank: 1, text: value}
}

func (k sortKey) compare(other sortKey) int {
	return cmp.Or(k.rank-other.rank, cmp.Compare(k.number, other.number), bytes.Compare(k.text, other.text))
}
