package broker

import (
	"cmp"
	"slices"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/naming"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/core/refusal"
)

func (h *host) reconfigure(config *policy.Config) {
	h.lock()
	defer h.mu.Unlock()
	if h.ended.Load() == nil {
		h.applyWhileServing(config)
		h.flush()
	}
}

// applyWhileServing is apply for a virtual host that has connections, whose rights may have changed.
func (h *host) applyWhileServing(config *policy.Config) {
	h.apply(config)
	h.recheckRights(func(string) bool { return true })
}

// apply makes what the configuration names, and gives every queue its settings.
func (h *host) apply(config *policy.Config) {
	aliases := h.config.Aliases
	*h.config = *policy.NewHost(config, h.name, h.namespace)
	h.applySettings()
	for _, c := range h.conns {
		c.applyChains()
	}
	h.findShadowedQueues(aliases)
	for name := range h.config.Queues {
		if !naming.IsPattern(name) {
			h.ensureQueue(name)
		}
	}
	for name := range h.config.Topics {
		h.topicNames.Add(name)
	}
	h.configured.Routing()
	h.history.Configure()
}

// applySettings hands the configuration to the namespace, the encryption keys and every queue.
func (h *host) applySettings() {
	h.namespace.Configure()
	h.applyKeys()
	h.applyToQueues()
}

func (h *host) applyToQueues() {
	for _, q := range h.byID {
		h.applyRules(q)
	}
}

// update applies changes that config already has. It falls back to apply for one that may affect any destination, as a pattern does.
func (h *host) update(config *policy.Config, all []policy.Change) {
	changes := slices.DeleteFunc(slices.Clone(all), func(c policy.Change) bool { return !c.Concerns(h.name) })
	h.lock()
	defer h.mu.Unlock()
	if h.ended.Load() != nil {
		return
	}
	defer h.flush()
	users, local := map[string]bool{}, true
	for i := range changes {
		local = local && h.config.IsLocal(&changes[i])
		if changes[i].Kind == policy.UserKind {
			users[changes[i].Name] = true
		}
	}
	if !local {
		h.applyWhileServing(config)
		return
	}
	for i := range changes {
		h.config.Apply(&changes[i])
	}
	for _, c := range changes { // before the bindings that may lead to them
		if c.Kind == policy.ExchangeKind {
			h.configured.Exchange(c.Name)
		}
	}
	slices.SortStableFunc(changes, func(a, b policy.Change) int { return cmp.Compare(a.Kind, b.Kind) })
	for _, c := range changes {
		h.applyDefinition(c.Kind, c.Name)
	}
	for _, c := range changes {
		h.recheckAfter(c.Kind, c.Name)
	}
	if len(users) > 0 {
		for _, c := range h.conns {
			if users[c.options.User.Name()] {
				c.applyChains()
			}
		}
		h.namespace.Configure()
		h.recheckRights(func(user string) bool { return users[user] })
	}
}

// applyDefinition is apply for one name.
func (h *host) applyDefinition(kind policy.Kind, name string) {
	switch kind {
	case policy.QueueKind:
		if h.config.Names(message.Queue(name)) {
			h.ensureQueue(name)
		}
		h.reapplyRules(message.Queue(name))
		h.history.Reconfigure(message.Queue(name))
	case policy.TopicKind:
		h.topicNames.Add(name)
		h.reapplyRules(message.Topic(name))
		h.history.Reconfigure(message.Topic(name))
	case policy.ExchangeKind:
		h.configured.Bindings(name)
	case policy.SubscriptionKind:
		h.configured.Subscription(name)
		h.reapplyRules(message.Queue(message.SubscriptionPrefix + name))
	case policy.UserKind:
	}
}

// reapplyRules works out afresh the rules of a queue, or of the subscriptions to a topic.
func (h *host) reapplyRules(d message.Destination) {
	if q := h.queues[d.Key]; q != nil && d.IsQueue() {
		h.applyRules(q)
	}
	for q := range h.subscriptions[d] {
		h.applyRules(q)
	}
}

// findShadowedQueues finds the queues whose names have just become aliases. before are the aliases so far.
func (h *host) findShadowedQueues(before map[string]message.Destination) {
	for alias, meant := range h.config.Aliases {
		if q := h.queues[alias]; q != nil && before[alias] != meant {
			h.shadow(q, meant)
		}
	}
}

// shadow is for a queue whose name an alias has taken. Only an operator's commands reach it from now on.
// Its consumers would wait in vain, so they have to subscribe again.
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
