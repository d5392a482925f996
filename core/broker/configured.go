package broker

import (
	"slices"
	"strings"

	"github.com/sluicemq/sluice/core/message"
)

// applyNames makes the queues, exchanges, bindings and subscriptions that the configuration
// names. The bindings among an exchange's settings are not journalled, so that removing one removes it.
func (h *host) applyNames() {
	for name := range h.own.Queues {
		if !strings.Contains(name, "*") {
			h.ownQueue(name)
		}
	}
	for _, b := range h.fromFile {
		h.unlink(b)
	}
	h.fromFile = nil
	for name, settings := range h.own.Exchanges {
		h.ownExchange(name, settings)
	}
	for name, settings := range h.own.Exchanges {
		for _, each := range settings.Bindings {
			b := h.configuredBinding(message.Destination{Exchange: name, Key: each.Key}, each.User)
			b.arguments, b.fromFile = each.Arguments, true
			if each.To.IsQueue() {
				b.queue = h.ownQueue(each.To.Key)
			} else {
				b.exchange = h.exchanges[each.To.Exchange]
			}
			// HostConfig.Validate has seen the router accept it.
			if b.source.bindings[b.identify()] == nil && h.link(b) == nil {
				h.fromFile = append(h.fromFile, b)
			}
		}
	}
	for name, settings := range h.own.Subscriptions {
		h.ownSubscription(name, settings)
	}
}

// configuredBinding starts one that is bound by a user's rights, or with no user by none.
func (h *host) configuredBinding(source message.Destination, user string) *binding {
	b := &binding{source: h.exchanges[source.Exchange], key: source.Key, userName: user, user: h.broker.options.Users.Lookup(user), trusted: user == ""}
	b.permitted = b.user != nil && b.user.HasPermissions()
	return b
}

// ownSubscription makes a durable subscription what the configuration says, and keeps what it has collected.
func (h *host) ownSubscription(name string, settings SubscriptionSettings) {
	var bindings []*binding
	for i, source := range settings.sources() {
		b := h.configuredBinding(source, settings.User)
		b.selector, _ = settings.selector() // HostConfig.Validate has read it
		b.notFromClient = settings.NoLocal
		if i > 0 {
			b.arguments = furtherArguments
		}
		bindings = append(bindings, b)
	}
	wanted := &line{name: message.SubscriptionPrefix + name, user: settings.User, source: bindings[0].from(), durable: true}
	q := h.queues[wanted.name]
	if q != nil && q.user == wanted.user && q.subscribesLike(wanted, bindings...) {
		return
	}
	h.journal.Begin()
	defer h.journal.End()
	if q != nil && !q.durable {
		h.deleteQueue(q)
	}
	if q == nil || q.deleted {
		q = h.addQueue(wanted)
	}
	q.user = wanted.user
	if err := h.resubscribe(q, wanted.source, bindings...); err != nil {
		h.log.Warn("a subscription cannot be bound to its source", "subscription", name, "error", err)
	}
}

func (h *host) fileSubscribes(q *line) bool {
	name, isSubscription := strings.CutPrefix(q.name, message.SubscriptionPrefix)
	_, named := h.own.Subscriptions[name]
	return isSubscription && named
}

func (h *host) fileNames(q *line) bool {
	_, named := h.own.Queues[q.name]
	return named
}

// fileGives reports whether the queue's own settings have a value for each of these arguments that the hub acts on.
func (h *host) fileGives(q *line, arguments message.Properties) bool {
	own := h.own.Queues[q.name].Arguments
	return len(own) > 0 && !slices.ContainsFunc(arguments, func(argument message.Property) bool {
		_, given := own.Get(argument.Name)
		return !given && slices.Contains(queueArguments, argument.Name)
	})
}

// configuredArguments returns those that the configuration gives a subscription.
func (h *host) configuredArguments(q *line) message.Properties {
	if name, isSubscription := strings.CutPrefix(q.name, message.SubscriptionPrefix); isSubscription {
		return h.own.Subscriptions[name].Arguments
	}
	return nil
}
