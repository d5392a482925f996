package broker

import (
	"cmp"
	"crypto/rand"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/internal/topology"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/naming"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/core/refusal"
)

// subscriptionBindings returns one for each source, with no queue yet.
func (c *Conn) subscriptionBindings(options SubscribeOptions) (bindings []*topology.Binding, _ error) {
	sources := naming.SubscriptionSources(options.Source, options.Also)
	for i, source := range sources {
		if len(sources) > 1 && (c.host.config.Governed(source) || c.quota() != nil) {
			return nil, refusal.New(refusal.Forbidden, "%s needs a subscription of its own", source)
		}
		b, err := c.bindingFrom(source)
		if err != nil {
			return nil, err
		}
		if i > 0 {
			b.Arguments = topology.FurtherArguments
		}
		c.filter(b, options)
		bindings = append(bindings, b)
	}
	return bindings, nil
}

// filter makes a binding leave out what its subscriber does not want.
func (c *Conn) filter(b *topology.Binding, options SubscribeOptions) {
	b.Selector = options.Selector
	if options.NoLocal {
		b.NotFromConn, b.NotFromClient = c.id, c.options.ClientID
	}
}

// subscription returns the queue that collects a topic's or an exchange's messages for a consumer, and makes
// and binds it if need be. With keep, one of that name to another source does not start afresh.
func (s *Session) subscription(options SubscribeOptions, keep bool) (*Queue, error) {
	c, h := s.conn, s.conn.host
	if err := s.ended(); err != nil {
		return nil, err
	}
	bindings, err := c.subscriptionBindings(options)
	if err != nil {
		return nil, err
	}
	source := bindings[0].From()
	q := newQueue(policy.Definition{
		Name: message.SubscriptionPrefix + options.Name, User: c.options.User.Name(),
		Source: source, Durable: options.Durable, AutoDelete: !options.Durable,
	})
	switch {
	case options.Name == "" && options.Durable:
		return nil, refusal.New(refusal.Invalid, "a durable subscription needs a name")
	case options.Name == "":
		q.Name, q.ExclusiveTo, q.Generated = message.SubscriptionPrefix+rand.Text(), c.id, true
	case len(options.Name) > policy.MaxSubscriptionName:
		return nil, refusal.New(refusal.Invalid, "a subscription's name may have %d bytes", policy.MaxSubscriptionName)
	}
	if err := cmp.Or(c.rights.NeedForSubscription(&q.Node), c.requestArguments(q, options.Request.Arguments)); err != nil {
		return nil, err
	}

	h.journal.Begin()
	defer h.journal.End()
	defer bindings[0].Source.KeepWhileUnbound()()
	if old := h.queues[q.Name]; old != nil {
		if err := c.rights.NeedOn(access.Read, &old.Node); err != nil {
			return nil, err
		}
		switch same := old.SubscribesLike(&q.Definition, bindings); {
		case len(old.consumers) > 0 && !options.Shared:
			return nil, refusal.New(refusal.Locked, "%s already has a consumer, and is not shared", old.Destination())
		case len(old.consumers) > 0 && !same:
			return nil, refusal.New(refusal.Locked, "%s is in use with another topic, selector or durability", old.Destination())
		case same:
			return old, c.requestArguments(old, options.Request.Arguments)
		case h.config.NamesSubscription(old.Name):
			return nil, refusal.New(refusal.Locked, "the configuration gives %s another topic, selector or durability; change it there", old.Destination())
		case c.options.Internal:
			// A flow whose settings were edited still owes what it has collected.
			return old, h.resubscribe(old, source, bindings...)
		}
		if err := c.rights.NeedOn(access.Create, &old.Node); err != nil {
			return nil, err
		}
		if keep || h.boundByAlias(old) {
			if err := cmp.Or(c.checkNewSubscription(q), c.requestArguments(old, options.Request.Arguments)); err != nil {
				return nil, err
			}
			return old, h.resubscribe(old, source, bindings...)
		}
		h.deleteQueue(old)
	}
	if err := c.checkNewSubscription(q); err != nil {
		return nil, err
	}
	return q, h.topology.BindAll(h.addQueue(q), bindings)
}

// resubscribe gives a subscription another source and bindings, and keeps its messages.
func (h *host) resubscribe(q *Queue, source message.Destination, bindings ...*topology.Binding) error {
	h.topology.UnbindAll(q)
	h.unregister(q)
	q.Source = source
	h.register(q)
	h.saveQueue(q)
	h.applyRules(q)
	return h.topology.BindAll(q, bindings)
}

// Unsubscribe removes a named subscription and its messages. It must have no consumer.
// One that the configuration names comes back empty.
func (s *Session) Unsubscribe(name string) error {
	h := s.enter()
	defer s.leave()
	q, err := s.existing(message.SubscriptionPrefix+name, access.Create)
	switch {
	case refusal.CodeOf(err) == refusal.NotFound:
		return refusal.New(refusal.NotFound, "there is no subscription %q", name)
	case err != nil:
		return err
	case len(q.consumers) > 0:
		return refusal.New(refusal.Locked, "%s still has a consumer", q.Destination())
	case h.bulk.queue == q:
		return q.errBeingChanged()
	case q.prepared > 0:
		return q.errPrepared()
	}
	h.deleteAndRecreate(q)
	return nil
}

// deleteUsersSubscriptions deletes those to a topic that depend on their user's right to it.
func (h *host) deleteUsersSubscriptions(topic message.Destination) {
	for q := range h.subscriptions[topic] {
		for b := range q.Bindings {
			if b.Source.Name == message.TopicExchange && !b.Trusted {
				h.deleteQueue(q)
			}
		}
	}
}
