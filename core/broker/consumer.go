package broker

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/queue"
	"github.com/sluicemq/sluice/core/selector"
)

// SubscribeOptions describe a consumer.
type SubscribeOptions struct {
	// Source is a queue; or a topic, which may have wildcards, or an exchange with
	// a binding key, for which the hub binds a queue of the subscription's own.
	Source   message.Destination
	Selector *selector.Selector
	// Label is the caller's own, such as a consumer tag.
	Label string
	// Prefetch bounds the unacknowledged deliveries; 0 is no limit.
	Prefetch int
	// Metered delivers, or shows a browser, only as many messages as Grant allows.
	Metered bool
	// AutoAck acknowledges each delivery as it leaves. Cumulative makes a settlement
	// cover the consumer's earlier deliveries.
	AutoAck, Cumulative bool
	// Exclusive refuses other consumers. Standby, for ActiveMQ's exclusive
	// consumers, lets them in but gives all messages to the oldest one that has it.
	Exclusive, Standby bool
	// Priority serves this consumer, while it has room, before those with a lower one.
	Priority int
	// Browse shows the messages that are waiting in a queue, scheduled ones too,
	// takes none, and ends with a BrowseEnd.
	Browse bool
	// ClearLink marks a link between hubs that has no TLS. It is cancelled, with the
	// reason, when its next message is encrypted.
	ClearLink bool

	// The rest is for topics and exchanges.

	// Name makes the subscription /subscription/NAME, which consumers can come
	// back to or share. Another source or selector starts it afresh.
	Name string
	// Durable keeps a named subscription, and its messages, while it has no consumer.
	Durable bool
	// Shared lets a named subscription have several consumers at once.
	Shared bool
	// NoLocal leaves out what this connection, or its client id, has sent.
	NoLocal bool
	// From reads what the topic retains, from there on and then as it comes. Nothing
	// is taken, and whatever the outcome of a settlement, nothing comes again.
	From *Offset
	// Pull asks for that many of the messages that topics in pull mode have left in the queue.
	Pull int
}

// A Consumer takes messages from one queue.
type Consumer struct {
	// Label is from SubscribeOptions.
	Label string

	id       uint64
	session  *Session
	queue    *line
	selector *selector.Selector
	hearing  hearing
	cursor   queue.Cursor
	credit   int64 // how many more messages it may be sent

	prefetch, inFlight, priority            int
	autoAck, cumulative, exclusive, standby bool
	started, cancelled, starved, clearLink  bool
	place                                   int    // among its queue's consumers, unless the roster is stale
	tier                                    int64  // lower ones are served first
	spent                                   uint64 // the last round in which it found nothing

	rest    time.Duration // the last wait in a loop of requeues
	resting *time.Timer

	// A browser shows the entries after at that were there when it began.
	browsing bool
	at       journal.Key
	upTo     uint64
	gap      bool // a reader has yet to be told that it has missed messages
}

// Subscribe adds a consumer. It gets nothing until Start, so that the caller can
// queue its own answer first.
func (s *Session) Subscribe(options SubscribeOptions) (*Consumer, error) {
	h := s.enter()
	defer s.leave()
	c := &Consumer{
		id: h.broker.lastID.Add(1), Label: strings.Clone(options.Label), session: s, prefetch: options.Prefetch, priority: options.Priority,
		autoAck: options.AutoAck, cumulative: options.Cumulative, exclusive: options.Exclusive, standby: options.Standby,
		browsing: options.Browse, clearLink: options.ClearLink, at: queue.Start, upTo: h.journal.LastID(),
	}
	if !options.Metered {
		c.credit = math.MaxInt64
	}
	var err error
	switch {
	case options.From != nil:
		c.queue, err = s.readLog(c, options)
	case options.Source.IsQueue():
		c.selector = options.Selector
		c.queue, err = s.use(options.Source.Key, access.Read)
	case options.Browse:
		err = refuse(Invalid, "%s holds no messages to browse; only a queue or a subscription does", options.Source)
	default:
		c.queue, err = s.subscription(options)
	}
	if err != nil {
		return nil, err
	}
	q := c.queue
	switch {
	case c.browsing:
		q.browsers = append(q.browsers, c)
	case len(q.consumers) > 0 && (c.exclusive || q.consumers[0].exclusive):
		return nil, refuse(Forbidden, "queue '%s' in vhost '%s' in exclusive use", q.name, h.name)
	default:
		if q.join(c); options.Pull > 0 {
			h.pull(q, 0, options.Pull)
		}
	}
	s.consumers = append(s.consumers, c)
	s.conn.await(h.defined)
	return c, nil
}

// Start lets deliveries begin, at the next Conn.Flush.
func (c *Consumer) Start() {
	c.session.enter()
	defer c.session.leave()
	c.started = true
	c.wake()
}

// Queue returns where the consumer takes its messages from.
func (c *Consumer) Queue() message.Destination { return c.queue.destination() }

// Await is Conn.Next for a connection with this one consumer, but returns nothing
// if no message comes within wait. However short that is, it does not give up on a
// message that is already in the queue.
func (c *Consumer) Await(ctx context.Context, wait time.Duration) ([]Event, error) {
	// Nothing signals that a selector has passed over the last message.
	const lookAgain = 10 * time.Millisecond
	for ; ; wait = lookAgain {
		limited, cancel := context.WithTimeout(ctx, wait)
		events, err := c.session.conn.Next(limited)
		if cancel(); !errors.Is(err, context.DeadlineExceeded) || ctx.Err() != nil {
			return events, err
		}
		if !c.imminent() {
			return nil, nil
		}
	}
}

// imminent reports whether an event waits for a sync, or a message that the consumer
// has room for is still to be read from disk or shown to its selector.
func (c *Consumer) imminent() bool {
	h, q := c.session.enter(), c.queue
	defer c.session.leave()
	if h.flush(); len(c.session.conn.events) > 0 {
		return true
	}
	if q.archive != nil {
		return !c.cancelled && !h.broker.draining.Load() && c.hasRoom() && q.after(c.at.ID) != nil
	}
	served := !c.cancelled && !c.browsing && !h.broker.draining.Load() && (q.active == nil || q.active == c)
	return served && !q.illegible && q.delivers() && c.hasRoom() && q.Next(&c.cursor) != nil
}

// SetPrefetch changes the bound on unacknowledged deliveries; 0 is no limit.
func (c *Consumer) SetPrefetch(count int) {
	c.session.enter()
	defer c.session.leave()
	c.prefetch = count
	c.wake()
}

// Grant lets a Metered consumer be sent count more messages.
func (c *Consumer) Grant(count uint32) {
	c.session.enter()
	defer c.session.leave()
	c.credit += min(int64(count), math.MaxInt64-c.credit)
	c.wake()
}

// Cancel ends the consumer. What is in the outbox still leaves, and all that is
// unacknowledged stays with the session, which can settle it.
func (c *Consumer) Cancel() {
	c.session.enter()
	defer c.session.leave()
	c.cancel()
}

// Withdraw is Cancel, but what is still in the outbox goes back to the queue as if
// never delivered. With unacked, so does the rest, flagged as redelivered.
func (c *Consumer) Withdraw(unacked bool) {
	s := c.session
	s.enter()
	defer s.leave()
	s.conn.withdraw(func(e *Event) bool { return e.Consumer == c })
	s.eachHeld(func(d *held) {
		if d.consumer == c && !d.claimed && (unacked || !d.taken) {
			s.settle(d, Settlement{Outcome: Release})
		}
	})
	c.cancel()
}

// revoke ends a consumer that did not ask for it.
func (c *Consumer) revoke(reason error) {
	if !c.cancelled {
		c.cancel()
		c.session.conn.push(Event{Kind: Cancelled, Session: c.session, Consumer: c, Data: []byte(reason.Error())})
	}
}

func (c *Consumer) cancel() {
	if c.cancelled {
		return
	}
	s, q, h := c.session, c.queue, c.session.conn.host
	c.cancelled, s.consumers = true, without(s.consumers, c)
	if c.resting != nil {
		c.resting.Stop()
	}
	if c.browsing {
		q.browsers = without(q.browsers, c)
		return
	}
	q.part(c)
	h.touch(q)
	h.markDirty(q)
	// A stop of the hub is not the consumers' doing, so a durable queue outlasts it.
	stopping := h.broker.draining.Load() || h.ended.Load() != nil || s.conn.excused && q.durable
	if q.autoDelete && len(q.consumers) == 0 && !h.fileNames(q) && !stopping {
		h.deleteQueue(q)
	}
}

func without(all []*Consumer, c *Consumer) []*Consumer {
	for i, each := range slices.Backward(all) {
		if each == c {
			return slices.Delete(all, i, i+1)
		}
	}
	return all
}
