package client

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"

	"github.com/sluicemq/sluice/core/message"
	wire "github.com/sluicemq/sluice/internal/wire/native"
)

// Message is the hub's one message model: headers, typed properties and a body.
type Message = message.Message

// Text returns a message whose body is text.
func Text(body string) *Message { return &Message{BodyKind: message.TextBody, Body: []byte(body)} }

// Bytes returns a message whose body is b.
func Bytes(b []byte) *Message { return &Message{Body: b} }

// Map returns a message whose body is a struct or a map, as a JSON object.
func Map(fields any) (*Message, error) {
	body, err := json.Marshal(fields)
	if err != nil {
		return nil, err
	}
	if body[0] != '{' {
		return nil, fmt.Errorf("a map body is a JSON object, which %T is not", fields)
	}
	return &Message{BodyKind: message.MapBody, ContentType: "application/json", Body: body}, nil
}

// A SendOption changes how one message is sent.
type SendOption struct {
	flags     wire.Flags
	link, key string
}

// Mandatory makes it ErrNotFound if no queue or subscription takes the message.
func Mandatory() SendOption { return SendOption{flags: wire.Mandatory} }

// Once makes the hub drop the message if it has accepted one with that key on
// that link, which is a name of the program's choosing. It is for relaying from a
// store that outlives the program, such as an outbox table. A link remembers its
// last 32,768 keys, until it has been unused for 30 days.
func Once(link, key string) SendOption { return SendOption{wire.Keyed, link, key} }

// Send returns once the hub has the message on disk. The destination is written
// /queue/NAME, /topic/NAME or /exchange/NAME/KEY; if it is empty, m.Destination is
// used. If ctx ends while the answer is awaited, the message may yet arrive.
func (c *Client) Send(ctx context.Context, to string, m *Message, options ...SendOption) error {
	answer := make(chan error, 1)
	if err := c.Post(ctx, to, m, func(err error) { answer <- err }, options...); err != nil {
		return err
	}
	return c.await(ctx, answer)
}

// Post is Send without the wait, and many times faster for one goroutine.
// Messages arrive in the order of their posting, and m may be used again at once.
// It blocks while there is no connection, or thousands of sends are unconfirmed.
//
// Unless Post returns an error, done is called once with the hub's answer, on the
// client's own goroutine: it must not block, nor wait for the client. If done is
// nil, the next Flush or Close reports a refusal.
func (c *Client) Post(ctx context.Context, to string, m *Message, done func(error), options ...SendOption) error {
	return c.post(ctx, nil, to, m, done, options)
}

// Flush returns once the hub has answered every send so far, and has on disk the
// acknowledgements of this connection. Its error is the first, since the last
// Flush, among the posts that had no callback.
func (c *Client) Flush(ctx context.Context) error {
	_, err := c.call(ctx, wire.Frame{Type: wire.Sync})
	return cmp.Or(c.takeRefusal(), err)
}

var heads = sync.Pool{New: func() any { return new([]byte) }}

func (c *Client) post(ctx context.Context, tx *Tx, to string, m *Message, done func(error), options []SendOption) (err error) {
	f := wire.Frame{Type: wire.Send, Flags: wire.Halt.If(c.options.Ordered && tx == nil)}
	for _, o := range options {
		f.Flags |= o.flags
		if o.flags.Has(wire.Keyed) {
			f.Link, f.Key = o.link, o.key
		}
	}
	head := heads.Get().(*[]byte)
	defer heads.Put(head)
	var body []byte
	*head, body, err = c.encode(ctx, (*head)[:0], to, m)
	if err != nil {
		return err
	}
	if extra := len(*head) + len(f.Link) + len(f.Key); extra > wire.MaxOverhead/2 {
		return &refusal{ErrTooLarge, fmt.Sprintf("the message's headers and properties have %d bytes, which no hub takes", extra)}
	}
	var on *connection
	if tx != nil {
		on, f.Tx = tx.conn, tx.number
	}
	frame := make([]byte, 0, 32+len(f.Link)+len(f.Key)+len(*head)+len(body))

	if err := c.lockWhenReady(ctx, on, wire.Send); err != nil {
		return err
	}
	defer c.mu.Unlock()
	if err := c.hub.checkSize(len(body)); err != nil {
		return err
	}
	if tx == nil && !c.options.NoReconnect {
		c.lastNumber++
		f.Number = c.lastNumber
	}
	frame = append(append(f.Append(frame, len(*head)+len(body)), *head...), body...)
	c.submit(request{kind: wire.Send, frame: frame, repeatable: tx == nil, bodySize: len(body), done: done})
	return nil
}

// encode appends the head of m as it is to be sent, and returns its body.
func (c *Client) encode(ctx context.Context, b []byte, to string, m *Message) (head, body []byte, err error) {
	sent := *m
	if to != "" || m.Destination == (message.Destination{}) {
		sent.Destination, err = message.ParseDestination(to)
		if err != nil {
			return b, nil, &refusal{ErrInvalid, err.Error()}
		}
	}
	if len(c.options.OnSend) > 0 {
		changed := sent // so that only this path puts a message on the heap
		changed.Properties = slices.Clone(m.Properties)
		for _, intercept := range c.options.OnSend {
			if err := intercept(ctx, &changed); err != nil {
				return b, nil, err
			}
		}
		sent = changed
	}
	return sent.AppendHead(b), sent.Body, nil
}

func (h Hub) checkSize(bodySize int) error {
	if int64(bodySize) > h.MaxMessageSize {
		return &refusal{ErrTooLarge, fmt.Sprintf("the message has %d bytes, and the hub's limits.max_message_size is %d", bodySize, h.MaxMessageSize)}
	}
	return nil
}
