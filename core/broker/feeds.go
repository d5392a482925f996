package broker

import (
	"cmp"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/selector"
)

// A feed is a queue that a consumer is to read, and how.
type feed struct {
	queue     *line
	selector  *selector.Selector
	exclusive bool
}

// findFeeds returns the queues behind a consumer's sources, which it makes and binds if need be, and the wildcards among them.
func (c *Consumer) findFeeds(options SubscribeOptions) (feeds []feed, patterns []string, err error) {
	s, h := c.session, c.session.conn.host
	if len(options.Also) >= maxSources {
		return nil, nil, errTooManySources
	}
	sources := h.resolveAll(append([]message.Destination{options.Source}, options.Also...))
	if s.conn.options.Declares && options.Source.IsQueue() { // AMQP consumes only from queues
		if _, err := h.queueName(options.Source.Key); err != nil {
			return nil, nil, err
		}
	}
	if options.Queue, err = h.queueName(options.Queue); err != nil {
		return nil, nil, err
	}
	options.Source = sources[0]
	if options.Retroactive && options.From == nil {
		if options.From, err = h.retroactiveOffset(sources); err != nil {
			return nil, nil, err
		}
	}
	if options.From != nil {
		if len(sources) > 1 || options.Queue != "" || len(options.Request.Arguments) > 0 {
			return nil, nil, refuse(Invalid, "a subscription to what a topic retains has one topic, and no queue to name or to give arguments")
		}
		q, err := s.readLog(c, options)
		return []feed{{queue: q, selector: options.Selector}}, nil, err
	}
	var routed []message.Destination
	for _, d := range sources {
		if !d.IsQueue() {
			routed = append(routed, d)
			continue
		}
		if err := s.requestQueue(d.Key, options.Request, access.Read); err != nil {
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
		f := options.feedOn(q, options.Selector)
		if err := c.checkExclusive(f); err != nil {
			return nil, nil, err
		}
		feeds = append(feeds, f)
	}
	if len(patterns) > 0 {
		if err := cmp.Or(s.ended(), s.conn.needSomeQueue()); err != nil {
			return nil, nil, err
		}
	}
	if len(routed) == 0 {
		return feeds, patterns, nil
	}
	options.Source, options.Also = routed[0], routed[1:]
	bound, err := c.boundFeeds(options)
	return append(feeds, bound...), patterns, err
}

// boundFeeds is findFeeds for topics and exchanges.
func (c *Consumer) boundFeeds(options SubscribeOptions) ([]feed, error) {
	switch {
	case options.Browse:
		return nil, refuse(Invalid, "%s holds no messages to browse; only a queue or a subscription does", options.Source)
	case options.Queue != "":
		return c.namedFeeds(options)
	}
	return c.subscriptionFeeds(options, false)
}

func (c *Consumer) subscriptionFeeds(options SubscribeOptions, keep bool) ([]feed, error) {
	q, err := c.session.subscription(options, keep)
	if err != nil {
		return nil, err
	}
	f := options.feedOn(q, nil)
	return []feed{f}, c.checkExclusive(f)
}

// feedOn makes an exclusive consumer of one that has asked for an exclusive queue and found a shared one.
func (o *SubscribeOptions) feedOn(q *line, filter *selector.Selector) feed {
	return feed{q, filter, o.Exclusive || valueOr(o.Request.Exclusive, false) && q.owner == nil}
}

func (c *Consumer) checkExclusive(f feed) error {
	if q := f.queue; !c.browsing && len(q.consumers) > 0 && (f.exclusive || q.consumers[0].exclusive) {
		return refuse(Forbidden, "queue '%s' in vhost '%s' in exclusive use", q.name, c.session.conn.host.name)
	}
	return nil
}
