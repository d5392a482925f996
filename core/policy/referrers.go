package policy

import "github.com/sluicemq/sluice/core/message"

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

// references returns the exchanges that a definition names.
func (c *HostConfig) references(from Key) (to []Key) {
	add := func(d message.Destination) {
		if !d.IsQueue() {
			to = append(to, Key{ExchangeKind, d.Exchange})
		}
	}
	switch from.Kind {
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

func indexReferences[V any](c *HostConfig, kind Kind, all map[string]V) {
	for name := range all {
		c.referrers.set(Key{kind, name}, c.references(Key{kind, name}), true)
	}
}

// reindexing runs edit, which changes one definition, and keeps c.referrers up to date.
func (c *HostConfig) reindexing(key Key, edit func()) {
	c.referrers.set(key, c.references(key), false)
	edit()
	c.referrers.set(key, c.references(key), true)
}
