package client

import (
	"context"
	"fmt"

	wire "github.com/sluicemq/sluice/internal/wire/native"
)

// A client stops taking sends while this much awaits an answer.
const (
	maxPending      = wire.MaxUnconfirmed / 2
	maxPendingBytes = 32 << 20
)

// A request is a frame that awaits its answer.
type request struct {
	kind     wire.Type
	frame    []byte
	sequence uint64 // among its connection's requests
	// repeatable ones are sent again on the next connection.
	repeatable bool
	number     uint64 // of a commit
	bodySize   int

	// done gets the answer. If it is nil, a refusal is kept for Flush.
	done   func(error)
	result *result
	err    error
}

// A result is what a request brings back beside its answer.
type result struct {
	conn      *connection
	texts     []string
	delivery  *Delivery
	abandoned bool // nobody waits for it any more
}

// submit needs mu and a connection.
func (c *Client) submit(r request) {
	c.conn.requests++
	r.sequence = c.conn.requests
	if r.result != nil {
		r.result.conn, r.result.texts = c.conn, nil
	}
	c.pending, c.pendingBytes = append(c.pending, r), c.pendingBytes+len(r.frame)
	c.conn.queue(r.frame)
}

// sendUnanswered sends a request whose answer does not matter. It needs mu and a connection.
func (c *Client) sendUnanswered(f wire.Frame) {
	c.conn.requests++
	c.conn.queue(f.Append(make([]byte, 0, 16), 0))
}

// notifyWaiters needs mu.
func (c *Client) notifyWaiters() {
	if c.changed != nil {
		close(c.changed)
		c.changed = nil
	}
}

// lockWhenReady returns with mu held once there is a connection with room for a request, or
// else with an error and without mu. If on is not nil, only that connection will do.
func (c *Client) lockWhenReady(ctx context.Context, on *connection, kind wire.Type) error {
	for {
		c.mu.Lock()
		connErr := c.connErr
		var err error
		switch {
		case c.ctx.Err() != nil:
			err = c.Err()
		case c.closing && (kind != wire.Sync || c.conn != nil && c.conn.saidGoodbye):
			err = ErrClosed
		case on != nil && on != c.conn:
			err = ErrConnectionLost
		case ctx.Err() != nil && connErr != nil:
			err = fmt.Errorf("%w with no connection to the hub: %v", context.Cause(ctx), connErr)
		case ctx.Err() != nil:
			err = context.Cause(ctx)
		case c.conn != nil && len(c.pending) < maxPending && c.pendingBytes < maxPendingBytes:
			return nil
		case c.changed == nil:
			c.changed = make(chan struct{})
		}
		changed := c.changed
		c.mu.Unlock()
		if err != nil {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
		case <-c.ctx.Done():
		}
	}
}

// call makes a request and waits for its answer.
func (c *Client) call(ctx context.Context, f wire.Frame) (*result, error) {
	if err := c.lockWhenReady(ctx, nil, f.Type); err != nil {
		return nil, err
	}
	return c.callAndUnlock(ctx, f)
}

// callAndUnlock follows lockWhenReady. It makes the request, lets go of mu, and waits for the answer.
func (c *Client) callAndUnlock(ctx context.Context, f wire.Frame) (*result, error) {
	answer := make(chan error, 1)
	r := request{kind: f.Type, frame: f.Append(nil, 0), number: f.Number, result: new(result), done: func(err error) { answer <- err }}
	if len(r.frame) > wire.MaxControl {
		c.mu.Unlock()
		return nil, &refusal{ErrTooLarge, fmt.Sprintf("the request's names and selector may total %d bytes", wire.MaxControl)}
	}
	switch f.Type {
	case wire.Sync, wire.Commit, wire.Recover, wire.Get, wire.Temporary:
		r.repeatable = true
	}
	c.submit(r)
	c.mu.Unlock()
	err := c.await(ctx, answer)
	if err != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		r.result.abandoned = true
		if r.result.delivery != nil {
			r.result.delivery.releaseUnseen()
		}
	}
	return r.result, err
}

func (c *Client) await(ctx context.Context, answer <-chan error) error {
	select {
	case err := <-answer:
		return err
	case <-ctx.Done():
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.connErr != nil {
			return fmt.Errorf("%w before the hub answered: %v", context.Cause(ctx), c.connErr)
		}
		return fmt.Errorf("%w before the hub answered", context.Cause(ctx))
	}
}

// takeAnswered appends the requests that a Done, Refused or Result ends to answered.
// Each of them says that all before it have succeeded.
func (c *Client) takeAnswered(f *wire.Frame, answered []request) []request {
	c.mu.Lock()
	defer c.mu.Unlock()
	n := 0
	for ; n < len(c.pending) && c.pending[n].sequence <= f.Request; n++ {
		r := &c.pending[n]
		if r.sequence == f.Request && f.Type == wire.Result {
			if r.result != nil {
				r.result.texts = append(r.result.texts, f.Text)
			}
			break
		}
		if r.sequence == f.Request && f.Type == wire.Refused {
			r.err = refusalOf(f)
		}
		c.pendingBytes -= len(r.frame)
	}
	answered = append(answered, c.pending[:n]...)
	clear(c.pending[:n])
	if n == len(c.pending) {
		c.pending = c.pending[:0]
	} else {
		c.pending = c.pending[n:]
	}
	c.notifyWaiters()
	return answered
}

// complete reports the requests' outcomes. The caller must not hold mu.
func (c *Client) complete(requests []request) {
	for i := range requests {
		if r := &requests[i]; r.done != nil {
			r.done(r.err)
		} else if r.err != nil {
			c.mu.Lock()
			if c.refusal == nil {
				c.refusal = r.err
			}
			c.mu.Unlock()
		}
	}
	clear(requests)
}

func (c *Client) takeRefusal() (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	err, c.refusal = c.refusal, nil
	return err
}
