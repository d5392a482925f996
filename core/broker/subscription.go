package broker

import (
	"cmp"
	"crypto/rand"
	"maps"
	"slices"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/community"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/naming"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/core/refusal"
)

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
	sources := naming.SubscriptionSources(options.Source, options.Also)
	for i, source := range sources {
		if len(sources) > 1 && (community.Governs(source) || c.isStranger()) {
			return nil, refusal.New(refusal.Forbidden, "%s needs a subscription of its own", source)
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
func (s *Session) subscription(options SubscribeOptions, keep bool) (*Queue, error) {
	c, h := s.conn, s.conn.host
	if err := s.ended(); err != nil {
		return nil, err
	}
	bindings, err := c.subscriptionBindings(options)
	if err != nil {
		return nil, err
	}
	source := bindings[0].from()
	q := &Queue{
		Definition: policy.Definition{Name: message.SubscriptionPrefix + options.Name, User: c.options.User.Name(), Source: source, Durable: options.Durable},
		autoDelete: !options.Durable,
	}
	switch {
	case options.Name == "" && options.Durable:
		return nil, refusal.New(refusal.Invalid, "a durable subscription needs a name")
	case options.Name == "":
		q.Name, q.exclusiveTo, q.generated = message.SubscriptionPrefix+rand.Text(), c, true
	case len(options.Name) > policy.MaxSubscriptionName:
		return nil, refusal.New(refusal.Invalid, "a subscription's name may have %d bytes", policy.MaxSubscriptionName)
	}
	if err := cmp.Or(c.needForSubscription(q), c.requestArguments(q, options.Request.Arguments)); err != nil {
		return nil, err
	}

	h.journal.Begin()
	defer h.journal.End()
	defer bindings[0].source.keepWhileUnbound()()
	if old := h.queues[q.Name]; old != nil {
		if err := c.needOn(access.Read, old); err != nil {
			return nil, err
		}
		switch same := old.subscribesLike(q, bindings...); {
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
func (h *host) resubscribe(q *Queue, source message.Destination, bindings ...*binding) error {
	for each := range q.bindings {
		h.unbind(each)
	}
	h.unregister(q)
	q.Source = source
	h.register(q)
	h.saveQueue(q)
	h.applyRules(q)
	return h.bindAll(q, bindings)
}

func (h *host) bindAll(q *Queue, bindings []*binding) error {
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

func (q *Queue) hasFurtherSources() bool {
	if q.Source == (message.Destination{}) {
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
func (q *Queue) furtherSources() (sources []message.Destination) {
	for b := range q.bindings {
		if b.isFurther() {
			sources = append(sources, b.from())
		}
	}
	slices.SortFunc(sources, naming.Compare)
	return sources
}

func (q *Queue) subscribesLike(wanted *Queue, bindings ...*binding) bool {
	sameFurther := slices.EqualFunc(q.furtherSources(), bindings[1:], func(d message.Destination, b *binding) bool { return d == b.from() })
	return q.Source == wanted.Source && q.Durable == wanted.Durable && sameFurther &&
		slices.ContainsFunc(slices.Collect(maps.Keys(q.bindings)), bindings[0].filtersLike)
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
	case q.changing:
		return q.errBeingChanged()
	case q.prepared > 0:
		return q.errPrepared()
	}
	h.deleteAndRecreate(q)
	return nil
}
