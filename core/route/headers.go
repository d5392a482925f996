package route

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/core/internal/untyped"
	"github.com/sluicemq/sluice/core/message"
)

// A headers table is a trie whose edges are a name and a value. A binding that
// needs all of its arguments lies at the end of one path through them; one that
// needs any lies one step along each. An edge does not tell 1 from "1", so the
// trie only finds candidates, and each is then checked.
type headers[T comparable] struct {
	root       headerNode[T]
	bindings   map[T]*headerBinding[T]
	generation uint64
	edges      []message.Property // those of the message being routed
}

type headerNode[T comparable] struct {
	children map[message.Property]*headerNode[T]
	bindings set[*headerBinding[T]]
	visited  uint64 // the last pass that came here
}

type headerBinding[T comparable] struct {
	target  T
	all     bool
	wants   message.Properties // sorted by name, each name once
	checked uint64             // the last pass that checked it
}

func newHeaderBinding[T comparable](args message.Properties, target T) (*headerBinding[T], error) {
	mode := "all"
	if value, given := args.Get("x-match"); given {
		mode = value.String()
	}
	quantifier, withX := strings.CutSuffix(mode, "-with-x")
	if quantifier != "all" && quantifier != "any" {
		return nil, fmt.Errorf("x-match is %.40q; it must be all, any, all-with-x or any-with-x", mode)
	}
	// The round trip makes a copy that shares no memory with the caller's buffer.
	var wants message.Properties
	if err := wants.UnmarshalBinary(args.Append(nil)); err != nil {
		return nil, fmt.Errorf("binding arguments: %w", err)
	}
	wants = slices.DeleteFunc(wants, func(p message.Property) bool {
		return p.Name == "x-match" || !withX && strings.HasPrefix(p.Name, "x-")
	})
	slices.SortStableFunc(wants, func(a, b message.Property) int { return strings.Compare(a.Name, b.Name) })
	wants = slices.CompactFunc(wants, func(a, b message.Property) bool { return a.Name == b.Name })
	return &headerBinding[T]{target: target, all: quantifier == "all", wants: wants}, nil
}

func (r *headerBinding[T]) paths() []message.Properties {
	if r.all {
		return []message.Properties{r.wants}
	}
	return slices.Collect(slices.Chunk(r.wants, 1))
}

func (r *headerBinding[T]) matches(properties message.Properties) bool {
	for _, want := range r.wants {
		got, present := properties.Get(want.Name)
		if met := present && (want.Value.Kind() == message.KindNull || equal(want.Value, got)); met != r.all {
			return met
		}
	}
	return r.all
}

func (h *headers[T]) add(_ string, args message.Properties, target T) error {
	r, err := newHeaderBinding(args, target)
	if err != nil {
		return err
	}
	h.bindings[target] = r
	for _, path := range r.paths() {
		node := &h.root
		for _, want := range path {
			if node.children == nil {
				node.children = map[message.Property]*headerNode[T]{}
			}
			key := edgeKey(want)
			if node.children[key] == nil {
				node.children[key] = &headerNode[T]{}
			}
			node = node.children[key]
		}
		node.bindings.add(r)
	}
	return nil
}

func (h *headers[T]) remove(_ string, target T) {
	r := h.bindings[target]
	delete(h.bindings, target)
	for _, path := range r.paths() {
		h.root.remove(path, r)
	}
}

// remove reports whether the branch is left with no use.
func (b *headerNode[T]) remove(path message.Properties, r *headerBinding[T]) bool {
	if len(path) == 0 {
		b.bindings.remove(r)
	} else {
		key := edgeKey(path[0])
		unused := b.children[key].remove(path[1:], r)
		if unused {
			delete(b.children, key)
		}
	}
	return b.bindings.empty() && len(b.children) == 0
}

func (h *headers[T]) route(_ string, properties message.Properties, into []T) []T {
	h.generation++
	for _, p := range properties {
		h.edges = append(h.edges, edgeKey(p), message.Property{Name: p.Name})
	}
	into = h.visit(&h.root, properties, into)
	clear(h.edges)
	h.edges = h.edges[:0]
	return into
}

func (h *headers[T]) visit(node *headerNode[T], properties message.Properties, into []T) []T {
	node.visited = h.generation
	for _, r := range node.bindings.items {
		if r.checked != h.generation && r.matches(properties) {
			into = append(into, r.target)
		}
		r.checked = h.generation
	}
	if len(node.children) == 0 {
		return into
	}
	for _, key := range h.edges {
		if child := node.children[key]; child != nil && child.visited != h.generation {
			into = h.visit(child, properties, into)
		}
	}
	return into
}

// edgeKey gives the same result for any two properties whose values are equal. A
// null value stands for the mere presence of the name.
func edgeKey(p message.Property) message.Property {
	if text, ok := p.Value.Text(); ok {
		p.Value = untyped.Read(text)
		if p.Value.Kind() == message.KindNull {
			p.Value = message.String(text)
		}
	}
	p.Value = normalizeNumber(p.Value)
	return p
}

// normalizeNumber gives each number one form, whatever its type, and leaves other values alone.
func normalizeNumber(v message.Value) message.Value {
	if n, ok := v.Int(); ok {
		return message.Int(n)
	}
	f, ok := v.Float()
	switch {
	case !ok:
		return v
	case f == math.Trunc(f) && math.Abs(f) < 1<<63:
		return message.Int(int64(f))
	}
	return message.Float(f)
}

func equal(a, b message.Value) bool {
	textA, isTextA := a.Text()
	textB, isTextB := b.Text()
	switch {
	case isTextA && isTextB:
		return textA == textB
	case a.Kind() == message.KindText:
		return b.Kind() != message.KindNull && normalizeNumber(untyped.Read(textA)) == normalizeNumber(b)
	case b.Kind() == message.KindText:
		return equal(b, a)
	}
	// As in RabbitMQ, the integer 1 is not the floating-point 1.0.
	_, isIntA := a.Int()
	_, isIntB := b.Int()
	return isIntA == isIntB && normalizeNumber(a) == normalizeNumber(b)
}
