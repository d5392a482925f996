// Package wildcard matches queues' names with ActiveMQ's patterns, which have * for a word and a final > for the rest.
package wildcard

import (
	"slices"
	"strings"

	"github.com/sluicemq/sluice/core/naming"
	"github.com/sluicemq/sluice/core/route"
)

// IsPattern reports whether a name has a wildcard. That of a queue which a virtual topic feeds is meant as it stands.
func IsPattern(name string) bool {
	return (slices.Contains(strings.Split(name, "."), "*") || naming.BindingKey(name) != name) && !naming.HasVirtualTopic(name)
}

// An Index finds the subscribers whose patterns match a name. The zero value has none.
type Index[S comparable] struct {
	router *route.Router[*pattern[S]]
	of     map[S][]*pattern[S]
}

type pattern[S any] struct {
	key        string
	subscriber S
}

// Add gives a subscriber more patterns.
func (x *Index[S]) Add(subscriber S, patterns []string) {
	if x.router == nil {
		x.router, x.of = route.New[*pattern[S]](route.Topic), map[S][]*pattern[S]{}
	}
	for _, text := range patterns {
		p := &pattern[S]{strings.Clone(naming.BindingKey(text)), subscriber}
		_ = x.router.Add(p.key, nil, p) // a topic router takes any key
		x.of[subscriber] = append(x.of[subscriber], p)
	}
}

// Remove takes all of a subscriber's patterns out.
func (x *Index[S]) Remove(subscriber S) {
	for _, p := range x.of[subscriber] {
		x.router.Remove(p.key, p)
	}
	delete(x.of, subscriber)
}

// Any reports whether there is a pattern.
func (x *Index[S]) Any() bool { return len(x.of) > 0 }

// Match returns a subscriber for each pattern that matches.
func (x *Index[S]) Match(name string) (subscribers []S) {
	if !x.Any() {
		return nil
	}
	for _, p := range x.router.Route(name, nil, nil) {
		subscribers = append(subscribers, p.subscriber)
	}
	return subscribers
}
