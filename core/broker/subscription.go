package broker

import (
	"crypto/rand"
	"strings"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/message"
)

const maxSubscriptionName = message.MaxNameLength - len(message.SubscriptionPrefix)

// subscriptionSource copies a source, with # for ActiveMQ's final >.
func subscriptionSource(given message.Destination) message.Destination {
	source := message.Destination{Exchange: strings.Clone(given.Exchange), Key: strings.Clone(given.Key)}
	if source.IsTopic() && strings.HasSuffix("."+source.Key, ".>") {
		source.Key = strings.TrimSuffix(source.Key, ">") + "#"
	}
	return source
}

// subscription returns the queue that collects a topic's or an exchange's
// messages for a consumer, and makes and binds it if need be.
func (s *Session) subscription(options SubscribeOptions) (*line, error) {
	c, h := s.conn, s.conn.host
	if err := s.ended(); err != nil {
		return nil, err
	}
	source := subscriptionSource(options.Source)
	b, err := c.bindingFrom(source)
	if err != nil {
		return nil, err
	}
	if b.selector = options.Selector; options.NoLocal {
		b.notFromConn, b.notFromClient = c, c.options.ClientID
	}
	q := &line{name: message.SubscriptionPrefix + options.Name, user: c.options.User.Name(), source: source, durable: options.Durable, autoDelete: !options.Durable}
	switch {
	case options.Name == "" && options.Durable:
		return nil, refuse(Invalid, "a durable subscription needs a name")
	case options.Name == "":
		q.name, q.owner, q.generated = message.SubscriptionPrefix+rand.Text(), c, true
	case len(options.Name) > maxSubscriptionName:
		return nil, refuse(Invalid, "a subscription's name may have %d bytes", maxSubscriptionName)
	}
	if err := c.needForSubscription(q); err != nil {
		return nil, err
	}

	h.journal.Begin()
	defer h.journal.End()
	if old := h.queues[q.name]; old != nil {
		if err := c.needOn(access.Read, old); err != nil {
			return nil, err
		}
		switch same := old.subscribesLike(q, b); {
		case len(old.consumers) > 0 && !options.Shared:
			return nil, refuse(Locked, "%s already has a consumer, and is not shared", old.destination())
		case len(old.consumers) > 0 && !same:
			return nil, refuse(Locked, "%s is in use with another topic, selector or durability", old.destination())
		case same:
			return old, nil
		case h.fileSubscribes(old):
			return nil, refuse(Locked, "the configuration gives %s another topic, selector or durability; change it there", old.destination())
		case c.options.Internal:
			// A flow whose settings were edited still owes what it has collected.
			return old, h.resubscribe(old, source, b)
		}
		if err := c.needOn(access.Create, old); err != nil {
			return nil, err
		}
		h.deleteQueue(old)
	}
	if err := c.roomToSubscribe(q); err != nil {
		return nil, err
	}
	b.queue = h.addQueue(q)
	return q, h.bind(b)
}

// resubscribe gives a subscription another source and binding, and keeps its messages.
func (h *host) resubscribe(q *line, source message.Destination, b *binding) error {
	for each := range q.bindings {
		h.unbind(each)
	}
	q.source, b.queue = source, q
	h.saveQueue(q)
	h.applyRules(q)
	return h.bind(b)
}

func (q *line) isFlowsSubscription() bool {
	flow, found := strings.CutPrefix(q.user, "flow:")
	return found && q.name == message.SubscriptionPrefix+"flow."+flow
}

func (q *line) subscribesLike(wanted *line, b *binding) bool {
	text := func(b *binding) string {
		if b.selector == nil {
			return ""
		}
		return b.selector.String()
	}
	for each := range q.bindings {
		if q.source == wanted.source && q.durable == wanted.durable && text(each) == text(b) && each.notFromClient == b.notFromClient {
			return true
		}
	}
	return false
}

// Unsubscribe removes a named subscription and its messages. It must have no consumer.
// One that the configuration names comes back empty.
func (s *Session) Unsubscribe(name string) error {
	h := s.enter()
	defer s.leave()
	q, err := s.existing(message.SubscriptionPrefix+name, access.Create)
	switch {
	case CodeOf(err) == NotFound:
		return refuse(NotFound, "there is no subscription %q", name)
	case err != nil:
		return err
	case len(q.consumers) > 0:
		return refuse(Locked, "%s still has a consumer", q.destination())
	case q.changing:
		return q.beingChanged()
	case q.promised > 0:
		return q.stillPromised()
	}
	h.deleteQueue(q)
	if h.fileSubscribes(q) {
		h.applyNames()
	}
	return nil
}
