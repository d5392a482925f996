package route

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/sluicemq/sluice/core/message"
)

// Where a key goes depends on the functions of this file and on the targets' names, and on nothing that is stored.
// A change to hashOf, mix or a table's choice would move keys between the queues of running systems.

// MaxWeight is the greatest weight of a ConsistentHash binding.
const MaxWeight = 1_000_000

// NewHash returns an empty router of a kind that hashes. Routers whose targets have the same names
// and keys agree on every message, in whatever order the targets were added.
func NewHash[T comparable](kind Kind, nameOf func(T) string) *Router[T] {
	r := &Router[T]{keys: map[T]string{}}
	switch kind {
	case ConsistentHash:
		r.table = &rendezvous[T]{nameOf: nameOf}
	case ModulusHash:
		r.table = &modulus[T]{nameOf: nameOf}
	default:
		panic("route: the kind " + string(kind) + " does not hash")
	}
	return r
}

// hashOf is 64-bit FNV-1a, mixed so that similar texts differ in all bits.
func hashOf(text string) uint64 {
	sum := uint64(14695981039346656037)
	for i := range len(text) {
		sum = (sum ^ uint64(text[i])) * 1099511628211
	}
	return mix(sum)
}

// mix is the finalizer of SplitMix64.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// parseWeight's first two errors are worded as RabbitMQ's.
func parseWeight(key string) (int64, error) {
	weight, err := strconv.ParseInt(key, 10, 64)
	switch {
	case errors.Is(err, strconv.ErrSyntax):
		return 0, fmt.Errorf("the binding key must be an integer: %.40q is not a weight", key)
	case weight < 1:
		return 0, errors.New("the binding key must be greater than 0")
	case weight > MaxWeight:
		return 0, fmt.Errorf("the binding key is a weight, and must be at most %d", MaxWeight)
	}
	return weight, nil
}

// rendezvous is weighted rendezvous hashing: each target draws a number from its name and the key, and
// the best draw wins. No draw depends on another target, so a target that comes or goes moves only its own keys.
// Bindings to one name draw the same number, so the greatest of their weights counts.
type rendezvous[T comparable] struct {
	nameOf  func(T) string
	classes []*weightClass[T] // by weight
}

// A weightClass has the targets of one weight, whose draws can be compared without a logarithm.
type weightClass[T comparable] struct {
	weight  int64
	members set[seeded[T]]
}

type seeded[T comparable] struct {
	seed   uint64
	target T
}

func (r *rendezvous[T]) find(weight int64) (int, bool) {
	return slices.BinarySearchFunc(r.classes, weight, func(c *weightClass[T], weight int64) int { return cmp.Compare(c.weight, weight) })
}

func (r *rendezvous[T]) add(key string, _ message.Properties, target T) error {
	weight, err := parseWeight(key)
	if err != nil {
		return err
	}
	at, found := r.find(weight)
	if !found {
		r.classes = slices.Insert(r.classes, at, &weightClass[T]{weight: weight})
	}
	r.classes[at].members.add(seeded[T]{hashOf(r.nameOf(target)), target})
	return nil
}

func (r *rendezvous[T]) remove(key string, target T) {
	weight, _ := parseWeight(key) // add has accepted it
	at, _ := r.find(weight)
	r.classes[at].members.remove(seeded[T]{hashOf(r.nameOf(target)), target})
	if r.classes[at].members.empty() {
		r.classes = slices.Delete(r.classes, at, at+1)
	}
}

func (r *rendezvous[T]) route(key string, _ message.Properties, into []T) []T {
	if len(r.classes) == 0 {
		return into
	}
	var winner T
	sum, best := hashOf(key), math.Inf(-1)
	for _, class := range r.classes {
		target, draw := class.highestDraw(sum)
		// The logarithm of a uniform draw is exponentially distributed, so each target wins in proportion to its weight.
		uniform := (float64(draw>>12) + 0.5) / (1 << 52)
		if score := math.Log(uniform) / float64(class.weight); score > best {
			winner, best = target, score
		}
	}
	return append(into, winner)
}

func (c *weightClass[T]) highestDraw(sum uint64) (target T, highest uint64) {
	for _, member := range c.members.items {
		if draw := mix(sum ^ member.seed); draw >= highest {
			target, highest = member.target, draw
		}
	}
	return target, highest
}

// modulus gives an equal share of the keys to each pair of a name and a binding key.
type modulus[T comparable] struct {
	nameOf func(T) string
	shares []*share[T] // by name and key
}

type share[T comparable] struct {
	name, key string
	targets   set[T]
}

func (m *modulus[T]) find(name, key string) (int, bool) {
	return slices.BinarySearchFunc(m.shares, [2]string{name, key}, func(s *share[T], wanted [2]string) int {
		return cmp.Or(strings.Compare(s.name, wanted[0]), strings.Compare(s.key, wanted[1]))
	})
}

func (m *modulus[T]) add(key string, _ message.Properties, target T) error {
	name := m.nameOf(target)
	at, found := m.find(name, key)
	if !found {
		m.shares = slices.Insert(m.shares, at, &share[T]{name: name, key: key})
	}
	m.shares[at].targets.add(target)
	return nil
}

func (m *modulus[T]) remove(key string, target T) {
	at, _ := m.find(m.nameOf(target), key)
	m.shares[at].targets.remove(target)
	if m.shares[at].targets.empty() {
		m.shares = slices.Delete(m.shares, at, at+1)
	}
}

func (m *modulus[T]) route(key string, _ message.Properties, into []T) []T {
	if len(m.shares) == 0 {
		return into
	}
	return append(into, m.shares[hashOf(key)%uint64(len(m.shares))].targets.items[0])
}
