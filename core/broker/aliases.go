package broker

import (
	"slices"

	"github.com/sluicemq/sluice/core/internal/topology"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/refusal"
)

// An alias gives way to the real name as it enters the broker, before any right is checked, so
// nothing further in knows of it. The exception is a stray: a queue that had the name before the
// alias did. No client reaches that any more, but an operator's commands do.

// Resolve is for a listener that has to know whether a name is a queue's. The other methods resolve aliases themselves.
func (s *Session) Resolve(d message.Destination) message.Destination {
	h := s.enter()
	defer s.leave()
	return h.config.Resolve(d)
}

// managedName is queueName for browsing, moving, purging and deleting, where only an AMQP client overlooks a stray.
func (c *Conn) managedName(name string) (string, error) {
	if c.host.queues[name] != nil && !c.options.Declares {
		return name, nil
	}
	return c.host.config.ResolveQueue(name)
}

// followAliases takes the bindings whose key is an alias of the topic, and reports whether there are any.
func (r *routing) followAliases(x *topology.Exchange, m *message.Message, at stepTopic) (matched bool) {
	for _, alias := range r.host.config.AliasesOf(at.topic) {
		start := len(r.matches)
		r.matches = x.Route(alias, m.Properties, r.matches)
		exact := slices.DeleteFunc(r.matches[start:], func(b *topology.Binding) bool { return b.Key != alias })
		r.matches = r.matches[:start+len(exact)]
		matched = r.take(start, m, at.key) || matched
	}
	return matched
}

// boundByAlias reports whether a subscription names a topic by what has since become an alias.
func (h *host) boundByAlias(q *Queue) bool {
	return slices.ContainsFunc(append(q.FurtherSources(), q.Source), func(d message.Destination) bool { return h.config.Resolve(d) != d })
}

// findShadowedQueues finds the queues whose names have just become aliases. before are the aliases so far.
func (h *host) findShadowedQueues(before map[string]message.Destination) {
	for alias, meant := range h.config.Aliases {
		if q := h.queues[alias]; q != nil && before[alias] != meant {
			h.shadow(q, meant)
		}
	}
}

// shadow makes a stray of a queue. Its consumers would wait in vain, so they have to subscribe again.
func (h *host) shadow(q *Queue, meant message.Destination) {
	count, _ := q.Total()
	h.log.Warn("a queue has the name of an alias, so clients no longer reach it; move its messages from /queue/NAME, bind the real one as it is bound, and delete it",
		"queue", q.Name, "alias_of", meant.String(), "messages", count, "bindings", len(q.Bindings))
	q.AutoDelete = false // it has to outlast them
	h.saveQueue(q)
	for _, c := range slices.Clone(q.consumers) {
		if !c.matched {
			c.revoke(refusal.New(refusal.NotFound, "'%s' has become an alias of %s; subscribe again", q.Name, meant))
		}
	}
}
