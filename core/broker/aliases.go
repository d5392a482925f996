package broker

import (
	"maps"
	"slices"

	"github.com/sluicemq/sluice/core/message"
)

// An alias gives way to the real name as it enters the broker, before any right is checked, so
// nothing further in knows of it. The exception is a stray: a queue that had the name before the
// alias did. No client reaches that any more, but an operator's commands do.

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

// Resolve is for a listener that has to know whether a name is a queue's. The other methods resolve aliases themselves.
func (s *Session) Resolve(d message.Destination) message.Destination {
	h := s.enter()
	defer s.leave()
	return h.own.Resolve(d)
}

// resolveAll returns the real names, each once.
func (h *host) resolveAll(given []message.Destination) (all []message.Destination) {
	for _, d := range given {
		if d = h.own.Resolve(d); !slices.Contains(all, d) {
			all = append(all, d)
		}
	}
	return all
}

// queueName resolves a name that has to be a queue's.
func (h *host) queueName(name string) (string, error) {
	d := h.own.Resolve(message.Queue(name))
	if !d.IsQueue() {
		return name, refuse(Invalid, "'%s' is an alias of %s, which is not a queue", name, d)
	}
	return d.Key, nil
}

// managedName is queueName for browsing, moving, purging and deleting, where only an AMQP client overlooks a stray.
func (c *Conn) managedName(name string) (string, error) {
	if c.host.queues[name] != nil && !c.options.Declares {
		return name, nil
	}
	return c.host.queueName(name)
}

// resolveRoute gives a message and its routing keys, if it has several, their real names.
func (h *host) resolveRoute(m *message.Message, keys []string) error {
	exchange := m.Destination.Exchange
	m.Destination = h.own.Resolve(m.Destination)
	for i, key := range keys {
		d := h.own.Resolve(message.Destination{Exchange: exchange, Key: key})
		if d.Exchange != exchange {
			return refuse(Invalid, "a routing key that stands for %s cannot be one of several", d)
		}
		keys[i] = d.Key
	}
	return nil
}

// followAliases takes the bindings whose key is an alias of the topic, and reports whether there are any.
func (r *routing) followAliases(x *exchange, m *message.Message, at gate) (matched bool) {
	for _, alias := range r.host.topicAliases[at.topic] {
		start := len(r.matches)
		r.matches = x.router.Route(alias, m.Properties, r.matches)
		exact := slices.DeleteFunc(r.matches[start:], func(b *binding) bool { return b.key != alias })
		r.matches = r.matches[:start+len(exact)]
		matched = r.take(start, m, at.key) || matched
	}
	return matched
}

// boundByAlias reports whether a subscription names a topic by what has since become an alias.
func (h *host) boundByAlias(q *line) bool {
	return slices.ContainsFunc(append(q.furtherSources(), q.source), func(d message.Destination) bool { return h.own.Resolve(d) != d })
}

// applyAliases gives the host's settings real names in place of aliases.
func (h *host) applyAliases() {
	h.topicAliases = nil
	if len(h.own.Aliases) == 0 {
		return
	}
	h.topicAliases = map[string][]string{}
	for _, alias := range slices.Sorted(maps.Keys(h.own.Aliases)) {
		meant := h.own.Aliases[alias]
		if meant.IsTopic() && h.own.Resolve(message.Topic(alias)) == meant {
			h.topicAliases[meant.Key] = append(h.topicAliases[meant.Key], alias)
		}
	}
	h.config, h.own = h.config.withRealNames(h.own)
}

// setStraysAside finds the queues whose names have just become aliases. before are the aliases so far.
func (h *host) setStraysAside(before map[string]message.Destination) {
	for alias, meant := range h.own.Aliases {
		if q := h.queues[alias]; q != nil && before[alias] != meant {
			h.setAside(q, meant)
		}
	}
}

// setAside makes a stray of a queue. Its consumers would wait in vain, so they have to subscribe again.
func (h *host) setAside(q *line, meant message.Destination) {
	count, _ := q.Total()
	h.log.Warn("a queue has the name of an alias, so clients no longer reach it; move its messages from /queue/NAME, bind the real one as it is bound, and delete it",
		"queue", q.name, "alias_of", meant.String(), "messages", count, "bindings", len(q.bindings))
	q.autoDelete = false // it has to outlast them
	h.saveQueue(q)
	for _, c := range slices.Clone(q.consumers) {
		if !c.matched {
			c.revoke(refuse(NotFound, "'%s' has become an alias of %s; subscribe again", q.name, meant))
		}
	}
}

// withRealNames returns copies in which no setting that names a destination gives an alias.
func (c *Config) withRealNames(own HostConfig) (*Config, HostConfig) {
	resolvePolicy := func(p Policy) Policy {
		if p.DeadLetter != nil {
			p.DeadLetter = &DeadLetter{own.Resolve(p.DeadLetter.To)}
		}
		return p
	}
	config := *c
	config.Defaults.Policy, config.Users = resolvePolicy(c.Defaults.Policy), mapValues(c.Users, resolvePolicy)
	own.Queues = mapValues(own.Queues, func(q Settings) Settings {
		q.Policy = resolvePolicy(q.Policy)
		return q
	})
	own.Topics = mapValues(own.Topics, func(t TopicSettings) TopicSettings {
		t.Policy = resolvePolicy(t.Policy)
		if t.Parent != nil {
			t.Parent = new(own.Resolve(*t.Parent))
		}
		return t
	})
	own.Subscriptions = mapValues(own.Subscriptions, func(s SubscriptionSettings) SubscriptionSettings {
		s.Topic, s.Also = own.Resolve(s.Topic), slices.Clone(s.Also)
		for i, further := range s.Also {
			s.Also[i] = own.Resolve(further)
		}
		return s
	})
	own.Exchanges = mapValues(own.Exchanges, func(x ExchangeSettings) ExchangeSettings {
		x.Bindings = slices.Clone(x.Bindings)
		for i, b := range x.Bindings {
			if to := own.Resolve(b.To); to.IsQueue() {
				x.Bindings[i].To = to
			}
		}
		return x
	})
	return &config, own
}

func mapValues[V any](all map[string]V, change func(V) V) map[string]V {
	changed := make(map[string]V, len(all))
	for name, value := range all {
		changed[name] = change(value)
	}
	return changed
}
