package client

import (
	"cmp"
	"context"
	"errors"
	"io"
	"iter"
	"strconv"
	"strings"

	"github.com/sluicemq/sluice/core/message"
	wire "github.com/sluicemq/sluice/internal/wire/native"
)

const defaultPrefetch = 256

// SubscribeOptions describe a subscription. The zero value takes every message.
type SubscribeOptions struct {
	// Selector is a JMS selector, such as "total > 100".
	Selector string
	// Prefetch is how many messages may wait in the client for the program to ask
	// for them; the default is 256. With 1, a busy worker holds none back from others.
	Prefetch int
	// AutoAck has the hub remove each message as it sends it, so those that are
	// prefetched are lost if the program stops.
	AutoAck bool
	// Exclusive refuses other consumers of the queue. Standby lets them in, and the
	// oldest consumer that has it gets all the messages.
	Exclusive, Standby bool
	// Priority serves this consumer, while it has room, before those with a lower one.
	Priority int

	// The rest is for topics and exchanges.

	// Name makes the subscription /subscription/NAME.
	Name string
	// Durable keeps a named subscription collecting while it has no consumer.
	// Without it, what is published while the connection is down is missed.
	Durable bool
	// Shared lets a named subscription have several consumers at once.
	Shared bool
	// NoLocal leaves out what this connection, or its ClientID, has sent.
	NoLocal bool
	// Offset reads a stream queue or what a topic retains, and then what is published, from "first",
	// "last", "next", a position, an RFC 3339 time or an age such as "30m". After a lost
	// connection it goes on where it was. Settling a delivery never brings it again.
	Offset string
	// Pull asks for that many of the messages that a topic in pull mode has left in
	// the queue or the durable subscription.
	Pull int
	// ClearLink is for a link between hubs that has no TLS: the hub ends the
	// subscription rather than give it a message of an encrypted destination.
	ClearLink bool
}

// A Subscription is a stream of deliveries. Several goroutines may take from it.
type Subscription struct {
	client   *Client
	frame    wire.Frame // the Subscribe
	prefetch uint64
	// notRedelivered says that what it holds is not delivered again after a lost
	// connection; endsWithConnection, that it cannot move to the next connection at all.
	notRedelivered, endsWithConnection bool
	wake                               chan struct{}

	// Guarded by Client.mu.
	accepted bool // by the hub, so it is restored
	waiting  []*Delivery
	credit   uint64 // granted, and not yet delivered
	resumeAt uint64 // one beyond the position of the last delivery, or 0 before the first
	err      error
}

// Subscribe starts taking messages from /queue/NAME, /topic/NAME (which may have
// the wildcards * and #) or /exchange/NAME/KEY. options may be nil. ctx covers
// only this call: Close the result.
func (c *Client) Subscribe(ctx context.Context, from string, options *SubscribeOptions) (*Subscription, error) {
	o := cmp.Or(options, &SubscribeOptions{})
	return c.subscribe(ctx, wire.Frame{
		Source: from, Selector: o.Selector, Name: o.Name, Priority: int64(o.Priority), Count: uint64(cmp.Or(max(o.Prefetch, 0), defaultPrefetch)),
		Flags: wire.AutoAck.If(o.AutoAck) | wire.Exclusive.If(o.Exclusive) | wire.Standby.If(o.Standby) |
			wire.Durable.If(o.Durable) | wire.Shared.If(o.Shared) | wire.NoLocal.If(o.NoLocal) |
			wire.FromOffset.If(o.Offset != "") | wire.Pull.If(o.Pull > 0) | wire.ClearLink.If(o.ClearLink),
		Text: o.Offset, Wanted: uint64(max(o.Pull, 0)),
	})
}

func (c *Client) subscribe(ctx context.Context, f wire.Frame) (*Subscription, error) {
	source, err := message.ParseDestination(f.Source)
	if err != nil {
		return nil, &refusal{ErrInvalid, err.Error()}
	}
	for {
		if err := c.lockWhenReady(ctx, nil, wire.Subscribe); err != nil {
			return nil, err
		}
		c.lastID++
		f.Type, f.Subscription = wire.Subscribe, c.lastID
		s := &Subscription{
			client: c, frame: f, prefetch: f.Count, credit: f.Count, wake: make(chan struct{}, 1),
			notRedelivered:     f.Flags.Has(wire.AutoAck) || !source.IsQueue() && !f.Flags.Has(wire.Durable|wire.Shared),
			endsWithConnection: f.Flags.Has(wire.Browse) || strings.HasPrefix(source.Key, temporaryPrefix),
		}
		c.subs[f.Subscription] = s
		answer, err := c.callAndUnlock(ctx, f)
		c.mu.Lock()
		// Restoring it must neither pull again, nor give "next" a new meaning.
		s.frame.Flags &^= wire.Pull
		if err == nil && len(answer.texts) > 0 && s.resumeAt == 0 {
			s.frame.Text = answer.texts[0]
		}
		// A browse may be over already, and that is no failure.
		s.accepted = true
		if err == nil && errors.Is(s.err, ErrConnectionLost) {
			err = s.err
		}
		if err != nil {
			s.stop(err)
		}
		c.mu.Unlock()
		if err == nil {
			return s, nil
		}
		if !errors.Is(err, ErrConnectionLost) {
			return nil, err
		}
	}
}

// Next waits for the next delivery. After an error other than that of ctx, the
// subscription is over.
func (s *Subscription) Next(ctx context.Context) (*Delivery, error) {
	for c := s.client; ; {
		if ctx.Err() != nil {
			signal(s.wake) // It may have been meant for another waiter.
			return nil, context.Cause(ctx)
		}
		switch d, err := s.take(); {
		case err != nil:
			return nil, err
		case d == nil:
			select {
			case <-s.wake:
			case <-ctx.Done():
			case <-c.ctx.Done():
			}
		case s.frame.Flags.Has(wire.Browse):
			return d, nil
		default:
			if passed := d.intercept(ctx); passed {
				return d, nil
			}
		}
	}
}

// take grants credit before it takes, not after: so a program that is busy with
// one message has not yet asked for the next.
func (s *Subscription) take() (*Delivery, error) {
	c := s.client
	c.mu.Lock()
	defer c.mu.Unlock()
	if held := s.credit + uint64(len(s.waiting)); held <= s.prefetch/2 && s.err == nil && c.conn != nil {
		c.sendUnanswered(wire.Frame{Type: wire.Credit, Subscription: s.frame.Subscription, Count: s.prefetch - held})
		s.credit += s.prefetch - held
	}
	if len(s.waiting) == 0 && s.err == nil {
		return nil, c.Err()
	}
	signal(s.wake) // for the next waiter, if there is one
	if len(s.waiting) == 0 {
		return nil, s.err
	}
	d := s.waiting[0]
	s.waiting[0], s.waiting = nil, s.waiting[1:]
	return d, nil
}

// All yields deliveries until ctx ends or the subscription does, which is its one
// error. Leaving the loop does not close the subscription.
func (s *Subscription) All(ctx context.Context) iter.Seq2[*Delivery, error] {
	return func(yield func(*Delivery, error) bool) {
		for {
			if d, err := s.Next(ctx); !yield(d, err) || err != nil {
				return
			}
		}
	}
}

// Handle calls handler for each delivery in turn, until ctx or the subscription
// ends, and returns why. A delivery that handler has not settled is acknowledged
// if it returns nil, and else requeued. For more at once, call Handle from
// several goroutines.
func (s *Subscription) Handle(ctx context.Context, handler func(context.Context, *Delivery) error) error {
	for {
		d, err := s.Next(ctx)
		if err != nil {
			return err
		}
		// Settling fails only if it has been done, or if the message comes again.
		switch err := handler(ctx, d); {
		case err == nil:
			_ = d.Ack()
		case ctx.Err() != nil:
			_ = d.Release(0)
		default:
			_ = d.Requeue()
		}
	}
}

// Close ends the subscription, and gives back the messages that the program has
// not asked for. Those that it has can still be settled. A durable subscription
// goes on collecting until [Client.Unsubscribe].
func (s *Subscription) Close() {
	s.client.mu.Lock()
	defer s.client.mu.Unlock()
	s.stop(ErrClosed)
}

// Unsubscribe removes a named subscription, which must have no consumer, and its messages.
func (c *Client) Unsubscribe(ctx context.Context, name string) error {
	_, err := c.call(ctx, wire.Frame{Type: wire.Unsubscribe, Name: name})
	return err
}

// Browse yields the messages that are waiting in a queue and match selector,
// which may be empty. It takes none of them. An error ends it.
func (c *Client) Browse(ctx context.Context, from, selector string) iter.Seq2[*Message, error] {
	return func(yield func(*Message, error) bool) {
		s, err := c.subscribe(ctx, wire.Frame{Source: from, Selector: selector, Flags: wire.Browse, Count: defaultPrefetch})
		if err != nil {
			yield(nil, err)
			return
		}
		defer s.Close()
		for d, err := range s.All(ctx) {
			if err != nil && err != io.EOF {
				yield(nil, err)
			}
			if err != nil || !yield(&d.Message, nil) {
				return
			}
		}
	}
}

func (c *Client) ended(f *wire.Frame) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch s := c.subs[f.Subscription]; {
	case s == nil:
	case f.Code == 0:
		s.finish(io.EOF)
	default:
		s.finish(refusalOf(f))
	}
}

// The rest need Client.mu.

func (s *Subscription) add(d *Delivery) {
	if s.frame.Flags.Has(wire.AutoAck) {
		d.tag = 0
	}
	s.credit -= min(s.credit, 1)
	if s.frame.Flags.Has(wire.FromOffset) {
		s.resumeAt = d.Position + 1
	}
	s.waiting = append(s.waiting, d)
	if len(s.waiting) == 1 {
		signal(s.wake)
	}
}

// finish ends the subscription once the program has taken what is waiting.
func (s *Subscription) finish(cause error) {
	c := s.client
	if s.err != nil {
		return
	}
	s.err = cause
	delete(c.subs, s.frame.Subscription)
	if c.conn != nil {
		c.sendUnanswered(wire.Frame{Type: wire.Cancel, Subscription: s.frame.Subscription})
	}
	signal(s.wake)
}

func (s *Subscription) stop(cause error) {
	s.finish(cause)
	for _, d := range s.waiting {
		d.releaseUnseen()
	}
	s.waiting = nil
}

func (s *Subscription) suspend(lost error) {
	if !s.notRedelivered {
		s.waiting = nil
	}
	if s.endsWithConnection || !s.accepted {
		s.finish(lost)
	}
}

func (s *Subscription) restore() {
	c := s.client
	s.credit = s.prefetch - min(s.prefetch, uint64(len(s.waiting)))
	s.frame.Count = s.credit
	if s.resumeAt != 0 {
		s.frame.Text = strconv.FormatUint(s.resumeAt, 10)
	}
	c.submit(request{kind: wire.Subscribe, frame: s.frame.Append(nil, 0), done: func(err error) {
		if err != nil && !errors.Is(err, ErrConnectionLost) {
			c.mu.Lock()
			defer c.mu.Unlock()
			s.finish(err)
		}
	}})
}
