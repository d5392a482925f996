package declare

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

// namedQueue is subscribe for Subscription.Queue. It returns the queues to read. If unfiltered is set, the
// consumer has to apply the selector to the first itself. mayConsume can refuse that one before it is bound.
func (c *Client) namedQueue(options Subscription, mayConsume func(*topology.Node) error) (queues []*topology.Node, unfiltered bool, _ error) {
	stored, existed := c.StoredSubscription(options.Queue), c.Queues.Find(options.Queue) != nil
	if stored != nil && !existed {
		options.Name, options.Durable, options.Shared = options.Queue, true, true
		q, err := c.subscribe(options, true)
		if err != nil {
			return nil, false, err
		}
		return []*topology.Node{q}, false, mayConsume(q)
	}
	c.Journal.Begin()
	defer c.Journal.End()
	unfiltered, err := c.bindNamed(options, mayConsume)
	q := c.Queues.Find(options.Queue)
	if err != nil && !existed && q != nil {
		c.Queues.Delete(q)
	}
	if err != nil || stored == nil {
		return []*topology.Node{q}, unfiltered, err
	}
	// Both have a backlog. The queue collects from now on, and the subscription goes once it has been read.
	c.Topology.UnbindAll(c.Queues.Target(stored))
	if c.Queues.Messages(stored) > 0 || c.Queues.Consumers(stored) > 0 {
		return []*topology.Node{q, stored}, unfiltered, nil
	}
	c.Queues.Delete(stored)
	return []*topology.Node{q}, unfiltered, nil
}

// StoredSubscription returns the durable subscription that the first release has
// stored in place of the named queue, if there is one and the user may read it.
func (c *Client) StoredSubscription(name string) *topology.Node {
	q := c.Queues.Find(message.SubscriptionPrefix + name)
	if q == nil || !c.Queues.IsFromFirstRelease(q) || q.IsFlowSubscription() || c.Config.NamesSubscription(q.Name) || c.Rights.NeedOn(access.Read, q) != nil {
		return nil
	}
	return q
}

func (c *Client) bindNamed(options Subscription, mayConsume func(*topology.Node) error) (unfiltered bool, err error) {
	if q := c.Queues.Find(options.Queue); q != nil {
		err = c.checkQueueRequest(q, options.Request, access.Read)
	} else {
		_, err = c.Queue(options.Request.over(QueueSpec{Name: options.Queue, AutoDelete: true}))
	}
	if err != nil {
		return false, err
	}
	q, err := c.Existing(options.Queue, access.Read)
	if err != nil {
		return false, err
	}
	if err := mayConsume(q); err != nil {
		return false, err
	}
	var bindings []*topology.Binding
	for _, source := range naming.SubscriptionSources(options.Source, options.Also) {
		b, err := c.binding(BindingSpec{Exchange: source.Exchange, Key: source.Key, To: q.Name})
		if err != nil {
			return false, err
		}
		bindings = append(bindings, b)
	}
	for _, b := range bindings {
		takesAll, err := c.bindFiltered(q, b, options)
		if err != nil {
			return false, err
		}
		unfiltered = unfiltered || takesAll
	}
	return unfiltered, nil
}

// bindFiltered binds a named queue with the subscriber's selector. It never narrows a plain binding
// that is there, on which others may rely; it reports that, and the consumer has to select for itself.
func (c *Client) bindFiltered(q *topology.Node, plain *topology.Binding, options Subscription) (unfiltered bool, _ error) {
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
	case old != nil && old.FiltersLike(&wanted) && c.Queues.Consumers(q) > 0:
		return false, nil
	case old != nil && c.Queues.Consumers(q) > 0:
		return false, refusal.New(refusal.Locked, "%s is in use with another selector", q.Destination())
	case options.Selector == nil && !options.NoLocal:
		err := c.Topology.Bind(plain)
		if old != nil && err == nil {
			c.Topology.Unbind(old)
		}
		return false, err
	}
	return false, c.Topology.Rebind(&wanted)
}
