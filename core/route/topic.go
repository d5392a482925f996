package route

import (
	"strings"

	"github.com/sluicemq/sluice/core/message"
)

// A topic table is a trie of words, run as a nondeterministic automaton: each
// word of a key visits a node at most once, however many # the bindings have.
type topic[T comparable] struct {
	root          topicNode[T]
	step          uint64
	current, next []*topicNode[T]
}

type topicNode[T comparable] struct {
	literal    map[string]*topicNode[T]
	star, hash *topicNode[T]
	repeats    bool   // this node is a #
	reached    uint64 // the last step that reached it
	targets    set[T]
}

// words splits a key as RabbitMQ does: a word may be empty, but the empty key
// has no words, so # matches it and * does not.
func words(key string) []string {
	if key == "" {
		return nil
	}
	return strings.Split(key, ".")
}

func (w *topicNode[T]) child(text string) *topicNode[T] {
	switch text {
	case "*":
		return w.star
	case "#":
		return w.hash
	}
	return w.literal[text]
}

func (w *topicNode[T]) setChild(text string, child *topicNode[T]) {
	switch {
	case text == "*":
		w.star = child
	case text == "#":
		w.hash = child
	case child == nil:
		delete(w.literal, text)
	case w.literal == nil:
		w.literal = map[string]*topicNode[T]{text: child}
	default:
		w.literal[text] = child
	}
}

func (t *topic[T]) add(key string, _ message.Properties, target T) error {
	node := &t.root
	for _, text := range words(key) {
		child := node.child(text)
		if child == nil {
			child = &topicNode[T]{repeats: text == "#"}
			node.setChild(text, child)
		}
		node = child
	}
	node.targets.add(target)
	return nil
}

func (t *topic[T]) remove(key string, target T) { t.root.remove(words(key), target) }

// remove reports whether the node is left with no use.
func (w *topicNode[T]) remove(path []string, target T) bool {
	if len(path) == 0 {
		w.targets.remove(target)
	} else {
		unused := w.child(path[0]).remove(path[1:], target)
		if unused {
			w.setChild(path[0], nil)
		}
	}
	return w.targets.empty() && len(w.literal) == 0 && w.star == nil && w.hash == nil
}

func (t *topic[T]) route(key string, _ message.Properties, into []T) []T {
	t.advance()
	t.reach(&t.root)
	for more := key != ""; more && len(t.next) > 0; {
		var text string
		text, key, more = strings.Cut(key, ".")
		t.advance()
		for _, node := range t.current {
			t.reach(node.literal[text])
			t.reach(node.star)
			if node.repeats {
				t.reach(node)
			}
		}
	}
	for _, node := range t.next {
		into = append(into, node.targets.items...)
	}
	return into
}

func (t *topic[T]) advance() {
	t.step++
	t.current, t.next = t.next, t.current[:0]
}

// reach adds a node to the next step, with each # after it, which may match no word.
func (t *topic[T]) reach(node *topicNode[T]) {
	for ; node != nil && node.reached != t.step; node = node.hash {
		node.reached = t.step
		t.next = append(t.next, node)
	}
}
