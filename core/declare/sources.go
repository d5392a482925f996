package declare

import (
	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/internal/ptr"
	"github.com/sluicemq/sluice/core/internal/topology"
	"github.com/sluicemq/sluice/core/internal/wildcard"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/refusal"
	"github.com/sluicemq/sluice/core/selector"
)

// A Consume is what a consumer asks to read. Its Source and Also may name queues too, and have their aliases resolved.
type Consume struct {
	Subscription
	// Wildcards lets a queue's name be a pattern.
	Wildcards bool
	// Exclusive refuses other consumers. Browse takes nothing, and so minds no exclusive consumer.
	Exclusive, Browse bool
}

// A Source is a queue that a consumer is to read, and how.
type Source struct {
	Queue topology.Queue
	// Selector is nil if there is none, or if the queue's binding applies it.
	Selector  *selector.Selector
	Exclusive bool
}

// Sources returns the queues behind what a consumer names, which it makes and binds if need be, and the wildcards among the names.
func (c *Client) Sources(options Consume) (sources []Source, patterns []string, err error) {
	var routed []message.Destination
	for _, d := range append([]message.Destination{options.Source}, options.Also...) {
		if !d.IsQueue() {
			routed = append(routed, d)
			continue
		}
		if err := c.Request(d.Key, options.Request, access.Read); err != nil {
			return nil, nil, err
		}
		if options.Wildcards && c.isWildcard(d.Key) {
			patterns = append(patterns, d.Key)
			continue
		}
		q, err := c.Use(d.Key, access.Read)
		if err != nil {
			return nil, nil, err
		}
		source := c.sourceFor(&options, q, options.Selector)
		if err := c.CheckExclusive(source); err != nil && !options.Browse {
			return nil, nil, err
		}
		sources = append(sources, source)
	}
	if len(patterns) > 0 {
		if err := c.Rights.NeedSomeQueue(); err != nil {
			return nil, nil, err
		}
	}
	if len(routed) == 0 {
		return sources, patterns, nil
	}
	options.Source, options.Also = routed[0], routed[1:]
	bound, err := c.boundSources(options)
	return append(sources, bound...), patterns, err
}

// boundSources is Sources for topics and exchanges.
func (c *Client) boundSources(options Consume) ([]Source, error) {
	if options.Browse {
		return nil, refusal.New(refusal.Invalid, "%s holds no messages to browse; only a queue or a subscription does", options.Source)
	}
	mayConsume := func(q *topology.Node) error { return c.CheckExclusive(c.sourceFor(&options, q, nil)) }
	if options.Queue == "" {
		q, err := c.subscribe(options.Subscription, false)
		if err != nil {
			return nil, err
		}
		return []Source{c.sourceFor(&options, q, nil)}, mayConsume(q)
	}
	queues, unfiltered, err := c.namedQueue(options.Subscription, mayConsume)
	if err != nil {
		return nil, err
	}
	sources := []Source{c.sourceFor(&options, queues[0], nil)}
	if unfiltered {
		sources[0].Selector = options.Selector
	}
	for _, q := range queues[1:] {
		sources = append(sources, Source{Queue: c.Queues.Target(q)})
	}
	return sources, nil
}

// isWildcard reports whether a name stands for the queues that match it. A queue that
// a client has declared under that name is meant itself.
func (c *Client) isWildcard(name string) bool {
	q := c.Queues.Find(name)
	return wildcard.IsPattern(name) && (q == nil || q.MadeOnUse())
}

// sourceFor makes an exclusive consumer of one that has asked for an exclusive queue and found a shared one.
func (c *Client) sourceFor(o *Consume, q *topology.Node, filter *selector.Selector) Source {
	return Source{c.Queues.Target(q), filter, o.Exclusive || ptr.Or(o.Request.Exclusive, false) && q.ExclusiveTo == 0}
}

// CheckExclusive refuses one more consumer of a queue, if it or the one that is there is exclusive.
func (c *Client) CheckExclusive(s Source) error {
	if q := topology.NodeOf(s.Queue); c.Queues.Consumers(q) > 0 && (s.Exclusive || c.Queues.HasExclusiveConsumer(q)) {
		return refusal.New(refusal.Forbidden, "queue '%s' in vhost '%s' in exclusive use", q.Name, c.VirtualHost)
	}
	return nil
}
