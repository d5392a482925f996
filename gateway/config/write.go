package config

import (
	"bytes"
	"encoding/json"
	"regexp"
	"strconv"
	"strings"
)

var (
	// literal matches what JSON and YAML both read as a number or a boolean.
	literal = regexp.MustCompile(`^(true|false|-?(0|[1-9]\d*)(\.\d+)?)$`)
	// plain matches text that needs no quotes, unless it is a word of YAML's.
	plain    = regexp.MustCompile(`^[A-Za-z/][\w./-]*$`)
	yamlWord = regexp.MustCompile(`(?i)^(null|true|false)$`)
)

// JSON returns the section as ParseValue reads it.
func (s Section) JSON() []byte {
	var b bytes.Buffer
	s.node.writeJSON(&b)
	return b.Bytes()
}

func (n *node) writeJSON(b *bytes.Buffer) {
	switch n.kind {
	case nullNode:
		b.WriteString("null")
	case scalarNode:
		if n.isLiteral() {
			b.WriteString(n.text)
		} else {
			writeQuoted(b, n.text)
		}
	case listNode:
		b.WriteByte('[')
		for i, item := range n.items {
			b.WriteString(","[:min(i, 1)])
			item.writeJSON(b)
		}
		b.WriteByte(']')
	case mappingNode:
		b.WriteByte('{')
		for i, e := range n.entries {
			b.WriteString(","[:min(i, 1)])
			writeQuoted(b, e.key)
			b.WriteByte(':')
			e.value.writeJSON(b)
		}
		b.WriteByte('}')
	}
}

func (n *node) isLiteral() bool { return !n.quoted && literal.MatchString(n.text) }

func writeQuoted(b *bytes.Buffer, text string) {
	encoder := json.NewEncoder(b)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // a string into a buffer cannot fail
	b.Truncate(b.Len() - len("\n"))
}

// YAML returns the section as Parse reads it.
func (s Section) YAML() []byte {
	var b bytes.Buffer
	s.node.writeYAML(&b, "")
	return b.Bytes()
}

// writeYAML starts where the line has been begun, and ends the last line.
func (n *node) writeYAML(b *bytes.Buffer, indent string) {
	if !n.isBlock() {
		if n.kind == scalarNode && !n.isLiteral() {
			writeText(b, n.text)
		} else {
			n.writeJSON(b)
		}
		b.WriteByte('\n')
	}
	for i, item := range n.items {
		b.WriteString(strings.Repeat(indent, min(i, 1)) + "- ")
		item.writeYAML(b, indent+"  ")
	}
	for i, e := range n.entries {
		b.WriteString(strings.Repeat(indent, min(i, 1)))
		writeText(b, e.key)
		if e.value.isBlock() {
			b.WriteString(":\n  " + indent)
		} else {
			b.WriteString(": ")
		}
		e.value.writeYAML(b, indent+"  ")
	}
}

func (n *node) isBlock() bool { return len(n.items)+len(n.entries) > 0 }

func writeText(b *bytes.Buffer, text string) {
	if plain.MatchString(text) && !yamlWord.MatchString(text) {
		b.WriteString(text)
	} else {
		b.WriteString(strings.ReplaceAll(strconv.Quote(text), "\uFFFD", `\uFFFD`)) // Parse takes a bare one for a wrong encoding
	}
}
