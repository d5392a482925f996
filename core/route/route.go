// Package route picks the targets of a message, as AMQP's four kinds of exchange and RabbitMQ's
// hash exchanges do. It does not know what a target is, and does no I/O. It is not API.
package route

import (
	"errors"
	"strings"

	"github.com/sluicemq/sluice/core/message"
)

// Kind is a way of routing.
type Kind string

// The kinds are named as AMQP's exchange types.
const (
	// Direct picks the targets whose key equals the message's.
	Direct Kind = "direct"
	// Fanout picks every target.
	Fanout Kind = "fanout"
	// Topic reads keys as words between dots. In a target's key, * stands for
	// one word and # for any number.
	Topic Kind = "topic"
	// Headers compares a target's arguments with the message's properties.
	Headers Kind = "headers"
	// ConsistentHash picks one target by the hash of a key. A target's own key is its weight.
	ConsistentHash Kind = "x-consistent-hash"
	// ModulusHash picks one target by the remainder of that hash.
	ModulusHash Kind = "x-modulus-hash"
)

// Hashes reports whether routers of the kind come from NewHash.
func (k Kind) Hashes() bool { return k == ConsistentHash || k == ModulusHash }

// CheckBinding returns the error that a router of the kind would give for such a target.
func (k Kind) CheckBinding(key string, args message.Properties) error {
	if k.Hashes() {
		return NewHash(k, func(name string) string { return name }).Add(key, args, "")
	}
	return New[string](k).Add(key, args, "")
}

// ParseKind returns the kind of that name.
func ParseKind(name string) (Kind, bool) {
	for _, kind := range [...]Kind{Direct, Fanout, Topic, Headers, ConsistentHash, ModulusHash} {
		if name == string(kind) {
			return kind, true
		}
	}
	return "", false
}

// A Router holds bindings. The cost of each method depends on the bindings that
// it touches, not on how many there are; a consistent hash touches all. It is not safe for concurrent use, and
// that includes Route.
type Router[T comparable] struct {
	keys  map[T]string
	table table[T]
}

// A table is given each target once, and asked to remove only what it holds.
type table[T comparable] interface {
	add(key string, args message.Properties, target T) error
	remove(key string, target T)
	route(key string, properties message.Properties, into []T) []T
}

// New returns an empty router. The kind is one of this package's constants, and does not hash.
func New[T comparable](kind Kind) *Router[T] {
	r := &Router[T]{keys: map[T]string{}}
	switch kind {
	case Direct:
		r.table = direct[T]{}
	case Fanout:
		r.table = &fanout[T]{}
	case Topic:
		r.table = &topic[T]{}
	case Headers:
		r.table = &headers[T]{bindings: map[T]*headerBinding[T]{}}
	default:
		panic("route: unknown kind " + string(kind))
	}
	return r
}

// Add binds a target, which must not be bound already. It keeps no reference to
// key or args. After an error the router is unchanged.
func (r *Router[T]) Add(key string, args message.Properties, target T) error {
	if _, bound := r.keys[target]; bound {
		return errors.New("the target is already bound")
	}
	key = strings.Clone(key)
	if err := r.table.add(key, args, target); err != nil {
		return err
	}
	r.keys[target] = key
	return nil
}

// Remove unbinds a target, if it was added with that key.
func (r *Router[T]) Remove(key string, target T) {
	if added, bound := r.keys[target]; bound && added == key {
		delete(r.keys, target)
		r.table.remove(key, target)
	}
}

// Len returns the number of bindings.
func (r *Router[T]) Len() int { return len(r.keys) }

// Route appends each target of a message to into, once. Their order depends only
// on the message and on the calls to Add and Remove so far.
func (r *Router[T]) Route(key string, properties message.Properties, into []T) []T {
	return r.table.route(key, properties, into)
}

type direct[T comparable] map[string]*set[T]

func (d direct[T]) add(key string, _ message.Properties, target T) error {
	if d[key] == nil {
		d[key] = &set[T]{}
	}
	d[key].add(target)
	return nil
}

func (d direct[T]) remove(key string, target T) {
	d[key].remove(target)
	if d[key].empty() {
		delete(d, key)
	}
}

func (d direct[T]) route(key string, _ message.Properties, into []T) []T {
	if targets := d[key]; targets != nil {
		return append(into, targets.items...)
	}
	return into
}

type fanout[T comparable] struct{ targets set[T] }

func (f *fanout[T]) add(_ string, _ message.Properties, target T) error {
	f.targets.add(target)
	return nil
}

func (f *fanout[T]) remove(_ string, target T) { f.targets.remove(target) }

func (f *fanout[T]) route(_ string, _ message.Properties, into []T) []T {
	return append(into, f.targets.items...)
}
