package broker

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/declare"
	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/queue"
	"github.com/sluicemq/sluice/core/refusal"
	"github.com/sluicemq/sluice/core/selector"
	"github.com/sluicemq/sluice/core/stream"
)

// SubscribeOptions describe a consumer.
type SubscribeOptions struct {
	// Source is a queue; or a topic, which may have wildcards, or an exchange with
	// a binding key, for which the hub binds a queue of the subscription's own.
	Source message.Destination
	// Also has the further parts of a composite destination. Its topics share one subscription.
	Also []message.Destination
	// Wildcards lets a queue's name have ActiveMQ's * for a word and a final > for the rest.
	Wildcards bool
	// Request is what the client asks of the queues that it names, or of the subscription's.
	Request  declare.QueueRequest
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
	// From reads a stream, or what a topic retains, from there on and then as it comes. Nothing
	// is taken, and whatever the outcome of a settlement, nothing comes again.
	From *stream.Offset
	// FollowsStream lets a consumer with no From read a stream from its next message on. It is
	// not for one that counts on getting what it has missed or has given back.
	FollowsStream bool
	// Filter, if set, is for a stream.
	Filter *stream.Filter

	// The rest is for topics and exchanges.

	// Queue, in place of a subscription, names an ordinary queue to bind and to read.
	Queue string
	// Name makes the subscription /subscription/NAME, which consumers can come
	// back to or share. Another source or selector starts it afresh.
	Name string
	// Durable keeps a named subscription, and its messages, while it has no consumer.
	Durable bool
	// Shared lets a named subscription have several consumers at once.
	Shared bool
	// NoLocal leaves out what this connection, or its client id, has sent.
	NoLocal bool
	// Retroactive reads from the first message that the topic retains, if it retains any.
	Retroactive bool
	// Pull asks for that many of the messages that topics in pull mode have left in the queue.
	Pull int
}

// A window is how much more a consumer may be sent. The members of a composite share one.
type window struct {
	credit             int64
	prefetch, inFlight int
}

// A reader serves a consumer that does not take from one queue. It is a composite, a topicReader or a streamReader.
type reader interface {
	// serve sends what there is room for, within the bounds of a search.
	serve(*messageSearch)
	hasMore() bool
	source() message.Destination
	// recheck follows a change of the user's rights.
	recheck()
	close()
}

// A Consumer takes messages from one queue, or through a reader from several or from a log. The events of a
// composite's messages name its members, which have its Label.
type Consumer struct {
	// Label is from SubscribeOptions.
	Label string

	id        uint64
	session   *Session
	queue     *Queue // nil if it has a reader
	reader    reader
	stream    *Queue // that its reader reads, or nil
	dirty     bool   // it is in host.dirtyReaders
	selector  *selector.Selector
	slowMatch slowMatch
	ahead     journal.ReadAhead // a browser's or a reader's
	cursor    queue.Cursor
	*window

	membership
	browser
	requeueLoop

	priority                                    int
	autoAck, cumulative, exclusive, standby     bool
	started, cancelled, awaitsOutbox, clearLink bool
	place                                       int    // among its queue's consumers, unless its readySet is stale
	tier                                        int64  // lower ones are served first
	emptyRound                                  uint64 // the last round in which it found nothing
}

// Subscribe adds a consumer. It gets nothing until Start, so that the caller can
// queue its own answer first.
func (s *Session) Subscribe(options SubscribeOptions) (*Consumer, error) {
	h := s.enter()
	defer s.leave()
	c := &Consumer{
		id: h.broker.lastID.Add(1), Label: strings.Clone(options.Label), session: s, window: &window{prefetch: options.Prefetch},
		priority: options.Priority, autoAck: options.AutoAck, cumulative: options.Cumulative, standby: options.Standby,
		clearLink: options.ClearLink, browser: browser{browsing: options.Browse, at: queue.Start, upTo: h.journal.LastID()},
	}
	if !options.Metered {
		c.credit = math.MaxInt64
	}
	if err := c.connect(options); err != nil {
		return nil, err
	}
	s.conn.await(h.topology.DefinedAt)
	return c, nil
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
	if s.conn.options.Declares && options.Source.IsQueue() && options.From != nil && options.Filter == nil {
		options.Source = h.offsetSource(options.Source.Key)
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
	forLog := options.From != nil || options.Filter != nil
	switch {
	case !forLog:
	case h.namesStream(&options):
		if options.Browse {
			return refusal.New(refusal.Invalid, "a browser shows all of a stream; give it no offset and no filter")
		}
	case options.Filter != nil || options.Source.IsQueue():
		return errNoStream(options.Source, &options)
	case len(sources) > 1 || options.Queue != "" || len(options.Request.Arguments) > 0:
		return refusal.New(refusal.Invalid, "a subscription to what a topic retains has one topic, and no queue to name or to give arguments")
	default:
		return c.readTopic(options)
	}
	queues, patterns, err := s.conn.declarer.Sources(declare.Consume{
		Subscription: declare.Subscription{
			Source: sources[0], Also: sources[1:], Request: options.Request, Selector: options.Selector,
			Queue: options.Queue, Name: options.Name, Durable: options.Durable, Shared: options.Shared, NoLocal: options.NoLocal,
		},
		Wildcards: options.Wildcards, Exclusive: options.Exclusive, Browse: options.Browse,
	})
	switch {
	case err != nil:
		return err
	case len(queues) == 1 && len(patterns) == 0 && queues[0].Queue.(*Queue).stream != nil && !options.Browse:
		return c.readStream(queues[0], options)
	case forLog:
		return errNoStream(options.Source, &options)
	case len(queues) == 1 && len(patterns) == 0:
		c.attach(queues[0], options.Pull)
		return nil
	}
	return c.compose(queues, patterns, options)
}

// attach makes c one of a queue's consumers or browsers.
func (c *Consumer) attach(from declare.Source, pull int) {
	s, q := c.session, from.Queue.(*Queue)
	c.queue, c.selector, c.exclusive = q, from.Selector, from.Exclusive
	s.consumers = append(s.consumers, c)
	if c.browsing {
		q.browsers = append(q.browsers, c)
		return
	}
	q.addConsumer(c)
	if pull > 0 {
		s.conn.host.history.Pull(q, message.Destination{}, pull)
	}
}

func (c *Consumer) attachReader(r reader) {
	c.reader, c.session.consumers = r, append(c.session.consumers, c)
}

// countDelivery takes one message out of the consumer's window.
func (c *Consumer) countDelivery() {
	c.credit--
	if !c.autoAck {
		c.inFlight++
		c.session.inFlight++
	}
}

// Start lets deliveries begin, at the next Conn.Flush.
func (c *Consumer) Start() {
	c.session.enter()
	defer c.session.leave()
	c.started = true
	c.wake()
}

// Queue returns where the consumer takes its messages from.
func (c *Consumer) Queue() message.Destination {
	if c.reader != nil {
		return c.reader.source()
	}
	return c.queue.Destination()
}

// Await is Conn.Next for a connection with this one consumer, but returns nothing
// if no message comes within wait. However short that is, it does not give up on a
// message that is already in the queue.
func (c *Consumer) Await(ctx context.Context, wait time.Duration) ([]Event, error) {
	// Nothing signals that a selector has passed over the last message.
	const lookAgain = 10 * time.Millisecond
	for ; ; wait = lookAgain {
		limited, cancel := context.WithTimeout(ctx, wait)
		events, err := c.session.conn.Next(limited)
		cancel()
		if !errors.Is(err, context.DeadlineExceeded) || ctx.Err() != nil {
			return events, err
		}
		c.session.conn.Flush()
		if !c.hasDeliveryComing() {
			return nil, nil
		}
	}
}

// hasDeliveryComing reports whether an event waits for a sync, or a message that the consumer
// has room for is still to be given memory, read from disk or shown to its selector.
func (c *Consumer) hasDeliveryComing() bool {
	c.session.enter()
	defer c.session.leave()
	return len(c.session.conn.events) > 0 || c.hasMoreToRead()
}

func (c *Consumer) hasMoreToRead() bool {
	switch q := c.queue; {
	case c.cancelled || c.session.conn.host.broker.draining.Load():
		return false
	case c.reader != nil:
		return c.reader.hasMore()
	default:
		served := !c.browsing && (q.active == nil || q.active == c)
		if !served || c.session.conn.host.decrypter.IsStuck(q) || !q.delivers() || !c.hasRoom() {
			return false
		}
		e, more := q.Next(&c.cursor)
		return e != nil || more
	}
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
	s.conn.withdraw(func(e *Event) bool { return e.Consumer.owner() == c })
	s.eachDelivery(math.MaxUint64, atOnce, func(d *delivery) {
		if d.consumer == c && !d.inTransaction && (unacked || !d.sent) {
			s.settle(d, &Settlement{Outcome: Release})
		}
	})
	c.cancel()
}

// revoke ends a consumer that did not ask for it. A composite ends with any of its members,
// unless that is on a queue which its wildcard would not match now.
func (c *Consumer) revoke(reason error) {
	conn := c.session.conn
	switch {
	case c.cancelled:
	case c.matched && (c.queue.Deleted || conn.rights.NeedOn(access.Read, &c.queue.Node) != nil):
		c.cancel()
	default:
		c.owner().cancel()
		conn.push(Event{Kind: Cancelled, Session: c.session, Consumer: c.owner(), Data: []byte(reason.Error())})
	}
}

func (c *Consumer) cancel() {
	if c.cancelled {
		return
	}
	c.session.consumers = without(c.session.consumers, c)
	c.detach()
	if c.partOf != nil {
		c.partOf.removeMember(c)
	}
}

// detach undoes attach, but for the session's list.
func (c *Consumer) detach() {
	s, q, h := c.session, c.queue, c.session.conn.host
	c.cancelled = true
	if c.backoffTimer != nil {
		c.backoffTimer.Stop()
	}
	if c.reader != nil {
		c.reader.close()
		return
	}
	if c.browsing {
		q.browsers = without(q.browsers, c)
		return
	}
	q.removeConsumer(c)
	h.touch(q)
	h.markDirty(q)
	// A stop of the hub is not the consumers' doing, so a durable queue outlasts it.
	stopping := h.broker.draining.Load() || h.ended.Load() != nil || s.conn.blameless && q.Durable
	if q.AutoDelete && len(q.consumers) == 0 && !h.config.Names(q.Destination()) && !stopping {
		h.deleteQueue(q)
	}
	if len(q.consumers) == 0 {
		h.offerToWildcards(q) // an exclusive consumer may have been in the way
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
