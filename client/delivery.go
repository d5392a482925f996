package client

import (
	"context"
	"fmt"
	"strings"
	"time"

	wire "github.com/sluicemq/sluice/internal/wire/native"
)

// maxDetail bounds the reason that a program gives for a dead letter.
const maxDetail = 4 << 10

// A Delivery is a message that the hub has handed over. It is the program's to
// keep. Settle it once, from any goroutine.
//
// The methods that settle do not wait for the hub; [Client.Flush] and
// [Delivery.AckWait] do. If they return ErrConnectionLost, the hub has taken the
// message back and delivers it again.
type Delivery struct {
	Message
	// Entry names the message in its queue. It is unique in the virtual host, and
	// the same at every delivery.
	Entry uint64
	// Position is set for a subscription with an Offset. It is a stream's offset. A topic's positions rise, but not one by one.
	Position uint64
	// Redelivered says that some consumer may have seen the message before.
	Redelivered bool
	// Failures counts the earlier deliveries that came back.
	Failures int

	client *Client
	conn   *connection
	tag    uint64 // 0 if there is nothing to settle
	// settled is guarded by Client.mu.
	settled bool
}

// Ack removes the message from its queue.
func (d *Delivery) Ack() error { return d.settle(wire.Frame{Outcome: wire.Ack}) }

// AckWait is Ack, and returns once that is on disk.
func (d *Delivery) AckWait(ctx context.Context) error {
	c := d.client
	if err := c.lockWhenReady(ctx, d.conn, wire.Settle); err != nil {
		return err
	}
	if d.settled || d.tag == 0 {
		defer c.mu.Unlock()
		return d.markSettled()
	}
	d.settled = true
	_, err := c.callAndUnlock(ctx, wire.Frame{Type: wire.Settle, Flags: wire.Answer, Tag: d.tag})
	return err
}

// Requeue returns the message to its place as a failed delivery, so the queue's
// redelivery_delay and max_deliveries apply.
func (d *Delivery) Requeue() error { return d.settle(wire.Frame{Outcome: wire.Requeue}) }

// Release returns the message to its place without counting a failure, and keeps
// it from consumers for delay, which may be 0.
func (d *Delivery) Release(delay time.Duration) error {
	return d.settle(wire.Frame{Outcome: wire.Release, Millis: uint64(max(delay, 0).Milliseconds())})
}

// Reject dead-letters the message, with detail as its dead_detail.
func (d *Delivery) Reject(detail string) error {
	return d.settle(wire.Frame{Outcome: wire.Reject, Text: strings.ToValidUTF8(detail[:min(len(detail), maxDetail)], "")})
}

func (d *Delivery) settle(f wire.Frame) error {
	d.client.mu.Lock()
	defer d.client.mu.Unlock()
	return d.sendSettle(f)
}

// markSettled, sendSettle and releaseUnseen need Client.mu.
func (d *Delivery) markSettled() error {
	c := d.client
	switch {
	case d.settled:
		return ErrSettled
	case d.tag == 0:
	case d.conn.saidGoodbye:
		return ErrClosed
	case d.conn != c.conn:
		return ErrConnectionLost
	}
	d.settled = true
	return nil
}

func (d *Delivery) sendSettle(f wire.Frame) error {
	err := d.markSettled()
	f.Type, f.Tag = wire.Settle, d.tag
	if err == nil && d.tag != 0 {
		d.client.sendUnanswered(f)
	}
	return err
}

// releaseUnseen gives back a delivery that the program has not seen.
func (d *Delivery) releaseUnseen() {
	_ = d.sendSettle(wire.Frame{Outcome: wire.Release}) // If the connection has gone, so has the delivery.
}

func (d *Delivery) isSettled() bool {
	d.client.mu.Lock()
	defer d.client.mu.Unlock()
	return d.settled
}

// intercept reports whether the program is to see the delivery.
func (d *Delivery) intercept(ctx context.Context) bool {
	for _, intercept := range d.client.options.OnReceive {
		switch err := intercept(ctx, d); {
		case err != nil && ctx.Err() != nil:
			_ = d.Release(0) // It was not the message's fault. If this fails it comes again anyway.
			return false
		case err != nil:
			_ = d.Reject(err.Error()) // Likewise.
			return false
		case d.isSettled():
			return false
		}
	}
	return true
}

// deliver hands a Deliver to its subscription, or to the Get that it answers.
func (c *Client) deliver(l *connection, f *wire.Frame) error {
	d := &Delivery{Entry: f.ID, Position: f.Position, Redelivered: f.Flags.Has(wire.Redelivered), Failures: int(f.Count), client: c, conn: l, tag: f.Tag}
	if err := d.Decode(f.Message); err != nil {
		return fmt.Errorf("message %d cannot be read: %w", f.ID, err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch s := c.subs[f.Subscription]; {
	case s != nil:
		s.add(d)
	case f.Subscription == 0 && len(c.pending) > 0 && c.pending[0].kind == wire.Get && !c.pending[0].result.abandoned:
		c.pending[0].result.delivery = d
	default:
		d.releaseUnseen()
	}
	return nil
}

// Get takes the next message of a queue that matches selector, which may be
// empty. It returns nil if none is ready now. A Subscription is much faster.
func (c *Client) Get(ctx context.Context, from, selector string) (*Delivery, error) {
	for {
		got, err := c.call(ctx, wire.Frame{Type: wire.Get, Source: from, Selector: selector})
		if err != nil || got.delivery == nil {
			return nil, err
		}
		if got.delivery.conn != got.conn {
			continue
		}
		if passed := got.delivery.intercept(ctx); passed {
			return got.delivery, nil
		}
	}
}
