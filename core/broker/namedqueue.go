package broker

import (
	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/internal/topology"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/naming"
	"github.com/sluicemq/sluice/core/refusal"
)

// A subscriber may name an ordinary queue to collect a topic's or an exchange's messages, as with
// RabbitMQ's x-queue-name. That is a declare, a bind and a consume, so each further source adds a
// binding and no subscribe ever empties the queue.

// filterArguments keep a binding with a subscriber's selector apart from a plain one with the same key.
var filterArguments = message.Properties{{Name: "x-filtered", Value: message.Bool(true)}}

// findNamedQueue is findQueues for SubscribeOptions.Queue.
func (c *Consumer) findNamedQueue(options SubscribeOptions) ([]queueSource, error) {
	s, h := c.session, c.session.conn.host
	if err := s.ended(); err != nil {
		return nil, err
	}
	stored, existed := s.storedSubscription(options.Queue), h.queues[options.Queue] != nil
	if stored != nil && !existed {
		options.Name, options.Durable, options.Shared = options.Queue, true, true
		return c.findSubscription(options, true)
	}
	h.journal.Begin()
	defer h.journal.End()
	f, err := c.bindNamed(options)
	if q := h.queues[options.Queue]; err != nil && !existed && q != nil {
		h.deleteQueue(q)
	}
	if err != nil || stored == nil {
		return []queueSource{f}, err
	}
	// Both have a backlog. The queue collects from now on, and the subscription goes once it has been read.
	h.topology.UnbindAll(stored)
	if count, _ := stored.Total(); count > 0 || len(stored.consumers) > 0 {
		return []queueSource{f, {queue: stored}}, nil
	}
	h.deleteQueue(stored)
	return []queueSource{f}, nil
}

// storedSubscription returns the durable subscription that a journal from before
// annotations has in place of the named queue, if the user may read it.
func (s *Session) storedSubscription(name string) *Queue {
	h := s.conn.host
	q := h.queues[message.SubscriptionPrefix+name]
	if q == nil || q.id > h.annotatedAfter || q.IsFlowSubscription() || h.config.NamesSubscription(q.Name) || s.conn.rights.NeedOn(access.Read, &q.Node) != nil {
		return nil
	}
	return q
}

func (c *Consumer) bindNamed(options SubscribeOptions) (queueSource, error) {
	s := c.session
	var err error
	if q := s.conn.host.queues[options.Queue]; q != nil {
		err = s.checkQueueRequest(q, options.Request, access.Read)
	} else {
		_, err = s.declare(options.Request.over(QueueSpec{Name: options.Queue, AutoDelete: true}))
	}
	if err != nil {
		return queueSource{}, err
	}
	q, err := s.existing(options.Queue, access.Read)
	if err != nil {
		return queueSource{}, err
	}
	f := options.sourceFor(q, nil)
	if err := c.checkExclusive(f); err != nil {
		return f, err
	}
	var bindings []*topology.Binding
	for _, source := range naming.SubscriptionSources(options.Source, options.Also) {
		b, err := s.binding(BindingSpec{Exchange: source.Exchange, Key: source.Key, To: q.Name})
		if err != nil {
			return f, err
		}
		bindings = append(bindings, b)
	}
	for _, b := range bindings {
		unfiltered, err := s.conn.bindFiltered(b, options)
		if err != nil {
			return f, err
		}
		if unfiltered {
			f.selector = options.Selector
		}
	}
	return f, nil
}

// bindFiltered binds a named queue with the subscriber's selector. It never narrows a plain binding
// that is there, on which others may rely; it reports that, and the consumer has to select for itself.
func (c *Conn) bindFiltered(plain *topology.Binding, options SubscribeOptions) (unfiltered bool, _ error) {
	h, q := c.host, queueOf(plain)
	if plain.Existing() != nil || plain.IsAlsoConfigured() {
		if options.NoLocal {
			return true, refusal.New(refusal.Invalid, "%s is bound to take every message of the source, so it cannot leave out this client's", q.Destination())
		}
		return true, nil
	}
	wanted := *plain
	wanted.Arguments = filterArguments
	c.filter(&wanted, options)
	old := wanted.Existing()
	switch {
	case old != nil && old.FiltersLike(&wanted) && len(q.consumers) > 0:
		return false, nil
	case old != nil && len(q.consumers) > 0:
		return false, refusal.New(refusal.Locked, "%s is in use with another selector", q.Destination())
	case options.Selector == nil && !options.NoLocal:
		err := h.topology.Bind(plain)
		if old != nil && err == nil {
			h.topology.Unbind(old)
		}
		return false, err
	}
	return false, h.topology.Rebind(&wanted)
}

// UnsubscribeQueue deletes the queue that a subscriber has named, and its messages.
func (s *Session) UnsubscribeQueue(name string) error {
	name = s.Resolve(message.Queue(name)).Key
	h := s.enter()
	stored, exists := s.storedSubscription(name), h.queues[name] != nil
	s.leave()
	if stored != nil {
		if err := s.Unsubscribe(name); err != nil || !exists {
			return err
		}
	}
	_, err := s.DeleteQueue(name, false, false)
	return err
}
