package broker

import (
	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/declare"
	"github.com/sluicemq/sluice/core/internal/ptr"
	"github.com/sluicemq/sluice/core/internal/topology"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/refusal"
	"github.com/sluicemq/sluice/core/selector"
)

// A queueSource is a queue that a consumer is to read, and how.
type queueSource struct {
	queue     *Queue
	selector  *selector.Selector
	exclusive bool
}

// connect attaches a new consumer to what its options name.
func (c *Consumer) connect(options SubscribeOptions) (err error) {
	s, h := c.session, c.session.conn.host
	if err := s.ended(); err != nil {
		return err
	}
	if len(options.Also) >= maxSources {
		return errTooManySources
	}
	sources := h.config.ResolveAll(append([]message.Destination{options.Source}, options.Also...))
	if s.conn.options.Declares && options.Source.IsQueue() { // AMQP consumes only from queues
		if _, err := h.config.ResolveQueue(options.Source.Key); err != nil {
			return err
		}
	}
	options.Queue, err = h.config.ResolveQueue(options.Queue)
	if err != nil {
		return err
	}
	options.Source = sources[0]
	if options.Retroactive && options.From == nil {
		options.From, err = h.history.RetroactiveOffset(sources)
		if err != nil {
			return err
		}
	}
	if options.From != nil {
		if len(sources) > 1 || options.Queue != "" || len(options.Request.Arguments) > 0 {
			return refusal.New(refusal.Invalid, "a subscription to what a topic retains has one topic, and no queue to name or to give arguments")
		}
		return c.readLog(options)
	}
	queues, patterns, err := c.findQueues(sources, options)
	switch {
	case err != nil:
		return err
	case len(queues) == 1 && len(patterns) == 0:
		c.attach(queues[0], options.Pull)
		return nil
	}
	return c.compose(queues, patterns, options)
}

// findQueues returns the queues behind a consumer's sources, which it makes and binds if need be, and the wildcards among them.
func (c *Consumer) findQueues(sources []message.Destination, options SubscribeOptions) (queues []queueSource, patterns []string, err error) {
	s, h := c.session, c.session.conn.host
	var routed []message.Destination
	for _, d := range sources {
		if !d.IsQueue() {
			routed = append(routed, d)
			continue
		}
		if err := s.conn.declarer.Request(d.Key, options.Request, access.Read); err != nil {
			return nil, nil, err
		}
		if options.Wildcards && h.isWildcard(d.Key) {
			patterns = append(patterns, d.Key)
			continue
		}
		q, err := s.use(d.Key, access.Read)
		if err != nil {
			return nil, nil, err
		}
		f := options.sourceFor(q, options.Selector)
		if err := c.checkExclusive(f); err != nil {
			return nil, nil, err
		}
		queues = append(queues, f)
	}
	if len(patterns) > 0 {
		if err := s.conn.rights.NeedSomeQueue(); err != nil {
			return nil, nil, err
		}
	}
	if len(routed) == 0 {
		return queues, patterns, nil
	}
	options.Source, options.Also = routed[0], routed[1:]
	bound, err := c.findBoundQueues(options)
	return append(queues, bound...), patterns, err
}

// findBoundQueues is findQueues for topics and exchanges.
func (c *Consumer) findBoundQueues(options SubscribeOptions) ([]queueSource, error) {
	declarer, queues := &c.session.conn.declarer, c.session.conn.host.queues
	if options.Browse {
		return nil, refusal.New(refusal.Invalid, "%s holds no messages to browse; only a queue or a subscription does", options.Source)
	}
	mayConsume := func(n *topology.Node) error { return c.checkExclusive(options.sourceFor(queues[n.Name], nil)) }
	if options.Queue == "" {
		n, err := declarer.Subscription(options.subscription())
		if err != nil {
			return nil, err
		}
		return []queueSource{options.sourceFor(queues[n.Name], nil)}, mayConsume(n)
	}
	nodes, unfiltered, err := declarer.NamedQueue(options.subscription(), mayConsume)
	if err != nil {
		return nil, err
	}
	found := []queueSource{options.sourceFor(queues[nodes[0].Name], nil)}
	if unfiltered {
		found[0].selector = options.Selector
	}
	for _, n := range nodes[1:] {
		found = append(found, queueSource{queue: queues[n.Name]})
	}
	return found, nil
}

func (o *SubscribeOptions) subscription() declare.Subscription {
	return declare.Subscription{
		Source: o.Source, Also: o.Also, Request: o.Request, Selector: o.Selector,
		Queue: o.Queue, Name: o.Name, Durable: o.Durable, Shared: o.Shared, NoLocal: o.NoLocal,
	}
}

// sourceFor makes an exclusive consumer of one that has asked for an exclusive queue and found a shared one.
func (o *SubscribeOptions) sourceFor(q *Queue, filter *selector.Selector) queueSource {
	return queueSource{q, filter, o.Exclusive || ptr.Or(o.Request.Exclusive, false) && q.ExclusiveTo == 0}
}

func (c *Consumer) checkExclusive(f queueSource) error {
	if q := f.queue; !c.browsing && len(q.consumers) > 0 && (f.exclusive || q.consumers[0].exclusive) {
		return refusal.New(refusal.Forbidden, "queue '%s' in vhost '%s' in exclusive use", q.Name, c.session.conn.host.name)
	}
	return nil
}
