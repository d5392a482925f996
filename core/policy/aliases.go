package policy

import (
	"slices"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/refusal"
)

// Resolve returns what a name stands for. Any alias may be written as a queue's name, which is how a
// bare name reads. A topic's may also be written as a topic's, unless a configured topic has that name.
func (c *HostConfig) Resolve(d message.Destination) message.Destination {
	meant, found := c.Aliases[d.Key]
	if !found {
		return d
	}
	if _, named := c.Topics[d.Key]; d.IsQueue() || d.IsTopic() && meant.IsTopic() && !named {
		return meant
	}
	return d
}

// These return copies of settings in which no destination is given by an alias.

func (c *HostConfig) resolvePolicy(p FailurePolicy) FailurePolicy {
	if p.DeadLetter != nil && has(c.Aliases, p.DeadLetter.To.Key) {
		p.DeadLetter = &DeadLetter{c.Resolve(p.DeadLetter.To)}
	}
	return p
}

func (c *HostConfig) resolveQueue(q Settings) Settings {
	q.FailurePolicy = c.resolvePolicy(q.FailurePolicy)
	return q
}

func (c *HostConfig) resolveTopic(t TopicSettings) TopicSettings {
	t.Settings = c.resolveQueue(t.Settings)
	if t.Parent != nil {
		t.Parent = new(c.Resolve(*t.Parent))
	}
	return t
}

func (c *HostConfig) resolveSubscription(s SubscriptionSettings) SubscriptionSettings {
	s.Topic, s.Also = c.Resolve(s.Topic), slices.Clone(s.Also)
	for i, further := range s.Also {
		s.Also[i] = c.Resolve(further)
	}
	return s
}

func (c *HostConfig) resolveExchange(x ExchangeSettings) ExchangeSettings {
	x.Bindings = slices.Clone(x.Bindings)
	for i, b := range x.Bindings {
		if to := c.Resolve(b.To); to.IsQueue() {
			x.Bindings[i].To = to
		}
	}
	return x
}

// ResolveAll returns the real names, each once.
func (c *HostConfig) ResolveAll(given []message.Destination) (all []message.Destination) {
	for _, d := range given {
		d = c.Resolve(d)
		if !slices.Contains(all, d) {
			all = append(all, d)
		}
	}
	return all
}

// ResolveQueue resolves a name that has to be a queue's.
func (c *HostConfig) ResolveQueue(name string) (string, error) {
	d := c.Resolve(message.Queue(name))
	if !d.IsQueue() {
		return name, refusal.New(refusal.Invalid, "'%s' is an alias of %s, which is not a queue", name, d)
	}
	return d.Key, nil
}

// ResolveRoute gives a message and its routing keys, if it has several, their real names.
func (c *HostConfig) ResolveRoute(m *message.Message, keys []string) error {
	exchange := m.Destination.Exchange
	m.Destination = c.Resolve(m.Destination)
	for i, key := range keys {
		d := c.Resolve(message.Destination{Exchange: exchange, Key: key})
		if d.Exchange != exchange {
			return refusal.New(refusal.Invalid, "a routing key that stands for %s cannot be one of several", d)
		}
		keys[i] = d.Key
	}
	return nil
}

// loadAlias copies an alias, or drops it, and keeps each topic's list of aliases in order.
func (h *Host) loadAlias(given *HostConfig, alias string) {
	if old := h.Aliases[alias]; old.IsTopic() {
		h.topicAliases[old.Key] = slices.DeleteFunc(h.topicAliases[old.Key], func(name string) bool { return name == alias })
		if len(h.topicAliases[old.Key]) == 0 {
			delete(h.topicAliases, old.Key)
		}
	}
	copyEntry(h.Aliases, given.Aliases, alias, unchanged)
	if meant := given.Aliases[alias]; meant.IsTopic() && given.Resolve(message.Topic(alias)) == meant {
		at, _ := slices.BinarySearch(h.topicAliases[meant.Key], alias)
		h.topicAliases[meant.Key] = slices.Insert(h.topicAliases[meant.Key], at, alias)
	}
}
