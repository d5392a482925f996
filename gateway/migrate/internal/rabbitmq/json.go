package rabbitmq

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/text/encoding"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/gateway/internal/rabbitdef"
	"github.com/sluicemq/sluice/gateway/migrate/internal/draft"
)

const maxDepth = 32

type kind string

const (
	null    kind = "null"
	boolean kind = "true or false"
	number  kind = "a number"
	text    kind = "text"
	list    kind = "a list"
	object  kind = "an object"
)

// A value is a part of a JSON file that knows its place, and whether it has been
// read. A nil value is an absent one.
type value struct {
	at       draft.Place
	key      string
	kind     kind
	text     string
	parent   *value
	children []*value
	read     bool
}

func parse(file draft.File) (*value, error) {
	source, err := file.Text(encoding.Nop)
	if err != nil {
		return nil, err
	}
	if !json.Valid([]byte(source)) {
		source = rabbitdef.WithoutTrailingCommas(source)
	}
	p := parser{Decoder: json.NewDecoder(strings.NewReader(source)), source: source, at: draft.Place{File: file.Name, Line: 1}}
	// A decoder's tokens do not say where a fault is.
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal([]byte(source), new(json.RawMessage))); ok {
		p.at.Line += strings.Count(source[:max(syntax.Offset-1, 0)], "\n")
		return nil, p.at.Errorf("this is not valid JSON: %v; expected what rabbitmqctl export_definitions writes", syntax)
	}
	p.UseNumber()
	return p.value(0)
}

type parser struct {
	*json.Decoder
	source  string
	counted int64
	at      draft.Place
}

func (p *parser) token() (json.Token, error) {
	token, err := p.Token()
	p.at.Line += strings.Count(p.source[p.counted:p.InputOffset()], "\n")
	p.counted = p.InputOffset()
	return token, err
}

func (p *parser) value(depth int) (*value, error) {
	token, err := p.token()
	if err != nil {
		return nil, err
	}
	v := &value{at: p.at, kind: null}
	switch token := token.(type) {
	case bool:
		v.kind, v.text = boolean, strconv.FormatBool(token)
	case json.Number:
		v.kind, v.text = number, strings.TrimSuffix(token.String(), ".0")
	case string:
		v.kind, v.text = text, token
	case json.Delim:
		if depth == maxDepth {
			return nil, p.at.Errorf("values nest more than %d deep", maxDepth)
		}
		v.kind = list
		if token == '{' {
			v.kind = object
		}
		err = p.children(v, depth+1)
	}
	return v, err
}

func (p *parser) children(parent *value, depth int) error {
	seen := map[string]bool{}
	for p.More() {
		var key string
		if parent.kind == object {
			token, err := p.token()
			if err != nil {
				return err
			}
			key, _ = token.(string)
			if seen[key] {
				return p.at.Errorf("the key %q is repeated; keep one", key)
			}
			seen[key] = true
		}
		child, err := p.value(depth)
		if err != nil {
			return err
		}
		child.key, child.parent = key, parent
		parent.children = append(parent.children, child)
	}
	_, err := p.token()
	return err
}

// get marks a key as read, and returns its value unless that is null.
func (v *value) get(key string) *value {
	for _, child := range v.all() {
		if child.key == key {
			child.read = true
			if child.kind != null {
				return child
			}
		}
	}
	return nil
}

func (v *value) all() []*value {
	if v == nil {
		return nil
	}
	return v.children
}

// within names the definition that v is a part of, for an error: a line says nothing of an export that has only one.
func (v *value) within() string {
	for entry := v.parent; entry != nil; entry = entry.parent {
		if section := entry.parent; section == nil || section.parent == nil || section.parent.parent != nil {
			continue
		}
		for _, key := range []string{"name", "source", "user"} {
			if name := entry.get(key); name != nil && name.kind == text {
				return fmt.Sprintf(", in the item of %q with the %s %q", entry.parent.key, key, name.text)
			}
		}
	}
	return ""
}

// scalar returns text, a whole number or a switch with its type, and null for anything else.
func (v *value) scalar() message.Value {
	if n, err := strconv.ParseInt(v.text, 10, 64); err == nil && v.kind == number {
		return message.Int(n)
	}
	switch v.kind {
	case boolean:
		return message.Bool(v.text == "true")
	case text:
		return message.String(v.text)
	}
	return message.Value{}
}

// node returns the value as a binding's arguments are written.
func (v *value) node() *draft.Node {
	switch v.kind {
	case text:
		return draft.Text(v.text)
	case null:
		return draft.Literal("null")
	case list:
		n := draft.List()
		for _, item := range v.children {
			n.Append(item.node())
		}
		return n
	case object:
		n := &draft.Node{}
		for _, child := range v.children {
			n.Set(child.key, child.node())
		}
		return n
	}
	return draft.Literal(v.text)
}

// typed returns a key's value. One of another kind stops the conversion, since
// a guess at a name or a right could grant what was never meant.
func (c *converter) typed(v *value, key string, want kind) *value {
	found := v.get(key)
	if found == nil || found.kind == want {
		return found
	}
	// Erlang writes an empty table as an empty list, and some tables as lists of pairs.
	if want == object && found.kind == list {
		if table := pairs(found); table != nil {
			*found = *table
			return found
		}
	}
	c.fail(found.at.Errorf("%q must be %s%s", key, want, found.within()))
	return nil
}

func pairs(v *value) *value {
	table := &value{at: v.at, key: v.key, parent: v.parent, kind: object, read: true}
	for _, pair := range v.children {
		if pair.kind != list || len(pair.children) != 2 || pair.children[0].kind != text {
			return nil
		}
		pair.children[1].key = pair.children[0].text
		table.children = append(table.children, pair.children[1])
	}
	return table
}

func (c *converter) text(v *value, key string) string {
	if found := c.typed(v, key, text); found != nil {
		return found.text
	}
	return ""
}

func (c *converter) flag(v *value, key string, absent bool) bool {
	if found := c.typed(v, key, boolean); found != nil {
		return found.text == "true"
	}
	return absent
}

// texts reads a list of texts, or one alone.
func (c *converter) texts(v *value, key string) []string {
	found := v.get(key)
	if found == nil {
		return nil
	}
	items := found.children
	if found.kind != list {
		items = []*value{found}
	}
	var all []string
	for _, item := range items {
		if item.kind != text {
			c.fail(item.at.Errorf("%q must be text, or a list of texts%s", key, found.within()))
		}
		all = append(all, item.text)
	}
	return all
}

// unread reports the keys that nothing has asked for.
func (c *converter) unread(v *value, subject string) {
	for _, child := range v.all() {
		if !child.read {
			c.Notef(child.at, "%s: %q has no counterpart, and is left out", subject, child.key)
		}
	}
}
