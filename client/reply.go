package client

import (
	"context"
	"crypto/rand"
	"errors"
	"strconv"

	"github.com/sluicemq/sluice/core/message"
	wire "github.com/sluicemq/sluice/internal/wire/native"
)

// temporaryPrefix starts the names that the hub gives to temporary destinations.
const temporaryPrefix = message.ReservedPrefix + "temp."

// TemporaryQueue returns a new queue that anyone may send to and only this client
// can read. It is deleted when the connection ends, and a subscription to it then
// ends with ErrConnectionLost.
func (c *Client) TemporaryQueue(ctx context.Context) (string, error) { return c.temporary(ctx, 0) }

// TemporaryTopic is TemporaryQueue for a topic.
func (c *Client) TemporaryTopic(ctx context.Context) (string, error) {
	return c.temporary(ctx, wire.Topic)
}

func (c *Client) temporary(ctx context.Context, flags wire.Flags) (string, error) {
	got, err := c.call(ctx, wire.Frame{Type: wire.Temporary, Flags: flags, Name: rand.Text()})
	if err != nil {
		return "", err
	}
	if len(got.texts) != 1 {
		return "", errors.New("the hub did not name the temporary destination")
	}
	return got.texts[0], nil
}

// replies is one connection's queue for the answers to its requests.
type replies struct {
	conn  *connection
	ready chan struct{} // closed once queue is set, or over is closed
	queue string
	done  chan struct{} // closed once err is set
	err   error
	// calls is guarded by Client.mu.
	calls map[string]chan *Message
}

// Request sends m with a ReplyTo and a CorrelationID of the client's own, and
// waits for the message that answers it; give ctx a deadline. It is ErrNotFound if
// nothing takes messages for the destination, and ErrConnectionLost if the answer
// can no longer arrive. Either end may be a STOMP or AMQP program.
func (c *Client) Request(ctx context.Context, to string, m *Message) (*Message, error) {
	if err := c.lockWhenReady(ctx, nil, wire.Send); err != nil {
		return nil, err
	}
	r := c.replies
	if r == nil || r.conn != c.conn {
		r = &replies{conn: c.conn, ready: make(chan struct{}), done: make(chan struct{}), calls: map[string]chan *Message{}}
		c.replies = r
		c.workers.Go(func() { c.collect(r) })
	}
	c.lastID++
	id, answer := strconv.FormatUint(c.lastID, 10), make(chan *Message, 1)
	r.calls[id] = answer
	c.mu.Unlock()
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(r.calls, id)
	}()

	refused := make(chan error, 1)
	for ready := r.ready; ; ready = nil {
		select {
		case <-ready:
			asked := *m
			asked.ReplyTo, asked.CorrelationID = r.queue, id
			if err := c.Post(ctx, to, &asked, func(err error) { refused <- err }, Mandatory()); err != nil {
				return nil, err
			}
		case err := <-refused:
			if err != nil {
				return nil, err
			}
		case reply := <-answer:
			return reply, nil
		case <-r.done:
			return nil, r.err
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// collect hands each answer to the call that waits for it, until the connection ends.
func (c *Client) collect(r *replies) {
	var s *Subscription
	r.queue, r.err = c.TemporaryQueue(c.ctx)
	if r.err == nil {
		s, r.err = c.Subscribe(c.ctx, r.queue, &SubscribeOptions{AutoAck: true})
	}
	if r.err == nil {
		close(r.ready)
		r.err = s.Handle(c.ctx, func(_ context.Context, d *Delivery) error {
			c.mu.Lock()
			defer c.mu.Unlock()
			if answer := r.calls[d.CorrelationID]; answer != nil {
				answer <- &d.Message
				delete(r.calls, d.CorrelationID)
			}
			return nil
		})
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.replies == r {
		c.replies = nil
	}
	close(r.done)
}

// Reply sends m as the answer to the delivery: to its ReplyTo, and with its
// CorrelationID or else its ID. It does not settle the delivery.
func (d *Delivery) Reply(ctx context.Context, m *Message) error {
	if d.ReplyTo == "" {
		return &refusal{ErrInvalid, "the message has no ReplyTo, so it asks for no reply"}
	}
	reply := *m
	reply.CorrelationID = d.CorrelationID
	if reply.CorrelationID == "" {
		reply.CorrelationID = d.ID
	}
	return d.client.Send(ctx, d.ReplyTo, &reply)
}
