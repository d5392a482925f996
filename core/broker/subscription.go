package broker

import (
	"cmp"
	"crypto/rand"
	"maps"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/community"
	"github.com/sluicemq/sluice/core/message"
)

const maxSubscriptionName = message.MaxNameLength - len(message.SubscriptionPrefix)

// subscriptionSource copies a source, with # for ActiveMQ's final >.
func subscriptionSource(given message.Destination) message.Destination {
	source := message.Destination{Exchange: strings.Clone(given.Exchange), Key: strings.Clone(given.Key)}
	if source.IsTopic() {
		source.Key = bindingKey(source.Key)
	}
	return source
}

// boundSources returns the topics or exchanges of a subscription, in an order that does not depend on the client's.
func (o *SubscribeOptions) boundSources() []message.Destination {
	sources := []message.Destination{subscriptionSource(o.Source)}
	for _, d := range o.Also {
		sources = append(sources, subscriptionSource(d))
	}
	slices.SortFunc(sources, compareDestinations)
	return slices.Compact(sources)
}

// furtherArguments mark the bindings for a composite subscription's sources after the first.
var furtherArguments = message.Properties{{Name: "x-composite", Value: message.Bool(true)}}

func (b *binding) isFurther() bool {
	_, marked := b.arguments.Get(furtherArguments[0].Name)
	return marked
}

func (b *binding) from() message.Destination {
	return message.Destination{Exchange: b.source.name, Key: b.key}
}

// subscriptionBindings returns one for each source, with no queue yet.
func (c *Conn) subscriptionBindings(options SubscribeOptions) (bindings []*binding, _ error) {
	sources := options.boundSources()
	for i, source := range sources {
		if len(sources) > 1 && (community.Governs(source) || c.isStranger()) {
			return nil, refuse(Forbidden, "%s needs a subscription of its own", source)
		}
		b, err := c.bindingFrom(source)
		if err != nil {
			return nil, err
		}
		if i > 0 {
			b.arguments = furtherArguments
		}
		c.filter(b, options)
		bindings = append(bindings, b)
	}
	return bindings, nil
}

// filter makes a binding leave out what its subscriber does not want.
func (c *Conn) filter(b *binding, options SubscribeOptions) {
	b.selector = options.Selector
	if options.NoLocal {
		b.notFromConn, b.notFromClient = c, c.options.ClientID
	}
}

// subscription returns the queue that collects a topic's or an exchange's messages for a consumer, and makes
// and binds it if need be. With keep, one of that name to another source does not start afresh.
func (s *Session) subscription(options SubscribeOptions, keep bool) (*line, error) {
	c, h := s.conn, s.conn.host
	if err := s.ended(); err != nil {
		return nil, err
	}
	bindings, err := c.subscriptionBindings(options)
	if err != nil {
		return nil, err
	}
	source := bindings[0].from()
	q := &line{name: message.SubscriptionPrefix + options.Name, user: c.options.User.Name(), source: source, durable: options.Durable, autoDelete: !options.Durable}
	switch {
	case options.Name == "" && options.Durable:
		return nil, refuse(Invalid, "a durable subscription needs a name")
	case options.Name == "":
		q.name, q.owner, q.generated = message.SubscriptionPrefix+rand.Text(), c, true
	case len(options.Name) > maxSubscriptionName:
		return nil, refuse(Invalid, "a subscription's name may have %d bytes", maxSubscriptionName)
	}
	if err := cmp.Or(c.needForSubscription(q), c.requestArguments(q, options.Request.Arguments)); err != nil {
		return nil, err
	}

	h.journal.Begin()
	defer h.journal.End()
	defer bindings[0].source.keepWhileUnbound()()
	if old := h.queues[q.name]; old != nil {
		if err := c.needOn(access.Read, old); err != nil {
			return nil, err
		}
		switch same := old.subscribesLike(q, bindings...); {
		case len(old.consumers) > 0 && !options.Shared:
			return nil, refuse(Locked, "%s already has a consumer, and is not shared", old.destination())
		case len(old.consumers) > 0 && !same:
			return nil, refuse(Locked, "%s is in use with another topic, selector or durability", old.destination())
		case same:
			return old, c.requestArguments(old, options.Request.Arguments)
		case h.fileSubscribes(old):
			return nil, refuse(Locked, "the configuration gives %s another topic, selector or durability; change it there", old.destination())
		case c.options.Internal:
			// A flow whose settings were edited still owes what it has collected.
			return old, h.resubscribe(old, source, bindings...)
		}
		if err := c.needOn(access.Create, old); err != nil {
			return nil, err
		}
		if keep || h.boundByAlias(old) {
			if err := cmp.Or(c.roomToSubscribe(q), c.requestArguments(old, options.Request.Arguments)); err != nil {
				return nil, err
			}
			return old, h.resubscribe(old, source, bindings...)
		}
		h.deleteQueue(old)
	}
	if err := c.roomToSubscribe(q); err != nil {
		return nil, err
	}
	return q, h.bindAll(h.addQueue(q), bindings)
}

// resubscribe gives a subscription another source and bindings, and keeps its messages.
func (h *host) resubscribe(q *line, source message.Destination, bindings ...*binding) error {
	for each := range q.bindings {
		h.unbind(each)
	}
	q.source = source
	h.saveQueue(q)
	h.applyRules(q)
	return h.bindAll(q, bindings)
}

func (h *host) bindAll(q *line, bindings []*binding) error {
	for _, b := range bindings {
		b.queue = q
		if err := h.bind(b); err != nil {
			return err
		}
	}
	return nil
}

// keepWhileUnbound keeps an auto-delete exchange while one binding is replaced by another, until the result is called.
func (x *exchange) keepWhileUnbound() (done func()) {
	was := x.autoDelete
	x.autoDelete = false
	return func() { x.autoDelete = was }
}

func (b *binding) filtersLike(other *binding) bool {
	return b.selector.String() == other.selector.String() && b.notFromClient == other.notFromClient
}

func (q *line) hasFurtherSources() bool {
	if q.source == (message.Destination{}) {
		return false
	}
	for b := range q.bindings {
		if b.isFurther() {
			return true
		}
	}
	return false
}

// furtherSources returns a composite subscription's after the first, in order.
func (q *line) furtherSources() (sources []message.Destination) {
	for b := range q.bindings {
		if b.isFurther() {
			sources = append(sources, b.from())
		}
	}
	slices.SortFunc(sources, compareDestinations)
	return sources
}

func (q *line) subscribesLike(wanted *line, bindings ...*binding) bool {
	sameFurther := slices.EqualFunc(q.furtherSources(), bindings[1:], func(d message.Destination, b *binding) bool { return d == b.from() })
	return q.source == wanted.source && q.durable == wanted.durable && sameFurther &&
		slices.ContainsFunc(slices.Collect(maps.Keys(q.bindings)), bindings[0].filtersLike)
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
