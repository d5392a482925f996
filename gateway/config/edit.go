package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strconv"
	"strings"
)

// ParseValue reads JSON or YAML that stands by itself, for Seal.
// Nothing at all is an empty mapping.
func ParseValue(data []byte) (Section, error) {
	f := &file{trace: io.Discard}
	if json.Valid(data) {
		decoder := json.NewDecoder(bytes.NewReader(data))
		decoder.UseNumber()
		var err error
		f.root, err = readJSON(decoder, 0)
		if err != nil {
			return Section{}, err
		}
	} else {
		f.root = f.parse(data)
		if len(f.faults) > 0 {
			return Section{}, errors.New(f.faults[0].Text)
		}
	}
	if f.root.kind == nullNode {
		return Mapping(), nil
	}
	return Section{file: f}.Root(), nil
}

// readJSON spares JSON the corners in which YAML reads it otherwise, such as tabs.
func readJSON(decoder *json.Decoder, depth int) (*node, error) {
	if depth > maxDepth {
		return nil, errors.New("the values nest too deep")
	}
	token, err := decoder.Token()
	n := &node{kind: scalarNode}
	switch token := token.(type) {
	case nil:
		n.kind = nullNode
	case string:
		n.text, n.quoted = token, true
	case json.Number:
		n.text = token.String()
	case bool:
		n.text = strconv.FormatBool(token)
	case json.Delim:
		n.kind = listNode
		if token == '{' {
			n.kind = mappingNode
		}
		seen := map[string]bool{}
		for decoder.More() {
			item, err := readJSON(decoder, depth+1)
			if err != nil {
				return nil, err
			}
			if n.kind == listNode {
				n.items = append(n.items, item)
				continue
			}
			if seen[item.text] {
				return nil, fmt.Errorf("the key %.80q is there twice", item.text)
			}
			seen[item.text] = true
			value, err := readJSON(decoder, depth+1)
			if err != nil {
				return nil, err
			}
			n.entries = append(n.entries, entry{key: item.text, value: value})
		}
		_, err = decoder.Token()
	}
	return n, err
}

func standalone(n *node) Section { return Section{file: &file{root: n, trace: io.Discard}}.Root() }

// Mapping returns an empty mapping that stands by itself.
func Mapping() Section { return standalone(&node{kind: mappingNode}) }

// List returns a list that stands by itself.
func List(items ...Section) Section {
	n := &node{kind: listNode}
	for _, item := range items {
		n.items = append(n.items, item.node)
	}
	return standalone(n)
}

// Scalar returns a single value, as if it had been written without quotes.
func Scalar(text string) Section { return standalone(&node{kind: scalarNode, text: text}) }

// Quoted returns a single value that stays text, even if it looks like a number.
func Quoted(text string) Section {
	return standalone(&node{kind: scalarNode, text: text, quoted: true})
}

// Null returns the value with which a patch removes a key.
func Null() Section { return standalone(&node{}) }

// Written returns a single value as it was written, variables and all.
func (s Section) Written() string {
	if s.node == nil {
		return ""
	}
	return s.node.text
}

// Keys returns a mapping's keys, in the order in which they were written.
func (s Section) Keys() iter.Seq2[string, Section] {
	return func(yield func(string, Section) bool) {
		if s.node == nil {
			return
		}
		for _, e := range s.node.entries {
			if !yield(e.key, s.child(e)) {
				return
			}
		}
	}
}

// At is Key for each of the keys in turn.
func (s Section) At(path ...string) Section {
	for _, key := range path {
		s = s.Key(key)
	}
	return s
}

// Copy returns the section as the top level of a file of its own, which has no faults yet.
func (s Section) Copy() Section {
	f := &file{name: s.file.name, dir: s.file.dir, root: s.node.copy(false), trace: io.Discard}
	return Section{file: f}.Root()
}

func (n *node) copy(seal bool) *node {
	c := *n
	c.items, c.entries, c.index = slices.Clone(n.items), slices.Clone(n.entries), nil
	if seal {
		c.sealed, c.line = true, 0
	}
	for i, item := range c.items {
		c.items[i] = item.copy(seal)
	}
	for i := range c.entries {
		c.entries[i].value = c.entries[i].value.copy(seal)
		if seal {
			c.entries[i].line = 0
		}
	}
	return &c
}

// Set puts value under a path of keys, making mappings on the way.
func (s Section) Set(value Section, path ...string) {
	n := s.node
	for depth, key := range path {
		if n.kind != mappingNode {
			*n = node{kind: mappingNode, line: n.line}
		}
		i := n.find(key)
		if i < 0 {
			i = n.addKey(key)
		}
		if depth == len(path)-1 {
			n.entries[i].value = value.node
		}
		n = n.entries[i].value
	}
}

// Seal returns a copy of a value from outside the file, as if the file had it under a path of keys.
// It may name no environment variable, and have no key that is a path or a program. Its faults
// have no line, and are its own: the file, which its Root returns, does not change.
func (s Section) Seal(value Section, path ...string) Section {
	f := &file{name: s.file.name, dir: s.file.dir, root: s.file.root, trace: io.Discard}
	return Section{file: f, node: value.node.copy(true), path: strings.Join(path, ".")}
}

// Sealed reports whether the section comes from outside the file.
func (s Section) Sealed() bool { return s.node != nil && s.node.sealed }

// Patched returns a copy of a mapping with a merge patch (RFC 7386) applied.
func (s Section) Patched(patch Section) Section {
	if !patch.IsMapping() {
		return patch
	}
	result := Mapping()
	if s.IsMapping() {
		result = s.Copy()
	}
	for key, value := range patch.Keys() {
		if value.node.kind == nullNode {
			result = result.Without(key)
		} else {
			result.Set(result.Key(key).Patched(value), key)
		}
	}
	return result
}

// A Value is a single value of a section, as it was written.
type Value struct {
	// Path has the keys that lead to it, and for an item of a list its index.
	Path []string
	Text string
	// Secret says that it has been decoded into a secret setting.
	Secret bool
}

// Rewritten returns a copy in which each single value is what rewrite makes of it.
func (s Section) Rewritten(rewrite func(Value) string) Section {
	result := s.Copy()
	result.node.rewrite(nil, rewrite)
	return result
}

func (n *node) rewrite(path []string, rewrite func(Value) string) {
	if n.kind == scalarNode {
		n.text = rewrite(Value{Path: path, Text: n.text, Secret: n.secret})
	}
	for i, item := range n.items {
		item.rewrite(append(path, strconv.Itoa(i)), rewrite)
	}
	for _, e := range n.entries {
		e.value.rewrite(append(path, e.key), rewrite)
	}
}

// Escape returns how text is written so that no part of it is taken for a variable.
func Escape(text string) string { return strings.ReplaceAll(text, "${", "$${") }

// MarkStored says that a value has been read from the journal. The hub must start with it, so it
// is not held to what only guards against a mistake.
func (s Section) MarkStored() { s.node.markStored() }

func (n *node) markStored() {
	n.stored = true
	for _, item := range n.items {
		item.markStored()
	}
	for _, e := range n.entries {
		e.value.markStored()
	}
}
