package policy

import (
	"slices"

	"github.com/sluicemq/sluice/core/message"
)

// A Key names a definition in a virtual host.
type Key struct {
	Kind Kind
	Name string
}

// referrers has, for each definition that is referred to, those that refer to it. It need not exist.
type referrers map[Key]map[Key]bool

// set notes that from has those references, or that it has them no more.
func (r referrers) set(from Key, references []Key, present bool) {
	for _, to := range references {
		switch {
		case !present:
			delete(r[to], from)
			if len(r[to]) == 0 {
				delete(r, to)
			}
		case r[to] == nil:
			r[to] = map[Key]bool{from: true}
		default:
			r[to][from] = true
		}
	}
}

// references returns the exchanges that a definition names, and the names in it that could be aliases.
func (c *HostConfig) references(from Key) (to []Key) {
	add := func(d message.Destination) {
		if !d.IsQueue() {
			to = append(to, Key{ExchangeKind, d.Exchange})
		}
		if d.Key != "" {
			to = append(to, Key{AliasKind, d.Key})
		}
	}
	addDeadLetter := func(s Settings) {
		if s.DeadLetter != nil {
			add(s.DeadLetter.To)
		}
	}
	switch from.Kind {
	case QueueKind:
		addDeadLetter(c.Queues[from.Name])
	case TopicKind:
		topic := c.Topics[from.Name]
		addDeadLetter(topic.Settings)
		if topic.Parent != nil {
			add(*topic.Parent)
		}
	case ExchangeKind:
		for _, b := range c.Exchanges[from.Name].Bindings {
			add(b.To)
		}
	case SubscriptionKind:
		if s, found := c.Subscriptions[from.Name]; found {
			add(s.Topic)
			for _, further := range s.Also {
				add(further)
			}
		}
	}
	return to
}

// keys returns those of all the definitions.
func (c *HostConfig) keys() []Key {
	return slices.Concat(keysOf(AliasKind, c.Aliases), keysOf(QueueKind, c.Queues), keysOf(TopicKind, c.Topics),
		keysOf(ExchangeKind, c.Exchanges), keysOf(SubscriptionKind, c.Subscriptions), keysOf(FlowKind, c.Flows))
}

func keysOf[V any](kind Kind, all map[string]V) (keys []Key) {
	for name := range all {
		keys = append(keys, Key{kind, name})
	}
	return keys
}

// reindexing runs edit, which changes one definition, and keeps c.referrers up to date.
func (c *HostConfig) reindexing(key Key, edit func()) {
	c.referrers.set(key, c.references(key), false)
	edit()
	c.referrers.set(key, c.references(key), true)
}
