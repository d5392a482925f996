// Package client is the Go client of a Sluice hub. It speaks the native protocol,
// and pulls in no server code. It is offered to outside programs.
//
//	c, err := client.Dial(ctx, "sluice://guest:guest@127.0.0.1:16010", nil)
//	...
//	defer c.Close()
//	err = c.Send(ctx, "/queue/orders", client.Text("hello"))
//
// A Client is one connection, and is safe for concurrent use. When the connection
// is lost it connects again, restores its subscriptions, and repeats the sends
// that were not confirmed; the hub drops those that it already has. Deliveries
// that were not acknowledged come again.
package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"slices"
	"sync"
	"time"

	wire "github.com/sluicemq/sluice/internal/wire/native"
)

const (
	firstRetry = 50 * time.Millisecond
	maxRetry   = 5 * time.Second
)

// A Client is a connection to a hub. Close it.
type Client struct {
	options Options
	hubs    []address
	series  string // names this client to the hub, across connections

	ctx     context.Context
	cancel  context.CancelCauseFunc
	stopped chan struct{}
	workers sync.WaitGroup
	close   func() error

	mu      sync.Mutex
	conn    *connection   // nil between connections
	connErr error         // why there is no connection
	changed chan struct{} // if not nil, closed when there may be a connection, or room
	hub     Hub
	closing bool

	pending      []request // awaiting an answer, oldest first
	pendingBytes int
	lastNumber   uint64 // of the last send or commit
	lastID       uint64 // of the last subscription, transaction or call
	refusal      error  // the first since Flush, of the posts that have no callback
	subs         map[uint64]*Subscription
	replies      *replies
}

// Hub is what a hub says of itself.
type Hub struct {
	// Identity is a random name that the virtual host keeps for life.
	Identity string
	// MaxMessageSize is the largest body that it takes, in bytes.
	MaxMessageSize int64
}

// Dial connects to sluice://USER:PASSWORD@HOST:PORT/VHOST, or to sluices://… for
// TLS. Only the host is required. It tries url and each of options.Failover once.
// options may be nil, and ctx covers only this call.
func Dial(ctx context.Context, url string, options *Options) (*Client, error) {
	c := &Client{options: options.withDefaults(), series: rand.Text(), stopped: make(chan struct{}), subs: map[uint64]*Subscription{}}
	for _, each := range append([]string{url}, c.options.Failover...) {
		hub, err := c.options.parse(each)
		if err != nil {
			return nil, err
		}
		c.hubs = append(c.hubs, hub)
	}
	l, err := c.connect(ctx, 0)
	if err != nil {
		return nil, err
	}
	c.ctx, c.cancel = context.WithCancelCause(context.Background())
	c.close = sync.OnceValue(c.shutDown)
	c.attach(l)
	go c.run(l)
	return c, nil
}

// Hub describes the hub of the latest connection.
func (c *Client) Hub() Hub {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.hub
}

// Done is closed when the client has ended for good: by Close, by a login that is
// no longer accepted, or with NoReconnect by the loss of its connection.
func (c *Client) Done() <-chan struct{} { return c.ctx.Done() }

// Err returns why the client has ended, or nil.
func (c *Client) Err() error { return context.Cause(c.ctx) }

// connect tries each hub once, beginning with that one.
func (c *Client) connect(ctx context.Context, first int) (*connection, error) {
	var errs []error
	for i := range c.hubs {
		hubIndex := (first + i) % len(c.hubs)
		l, err := c.open(ctx, c.hubs[hubIndex])
		if err == nil {
			l.hubIndex = hubIndex
			return l, nil
		}
		errs = append(errs, fmt.Errorf("connecting to %s: %w", c.hubs[hubIndex].hostPort, err))
	}
	return nil, errors.Join(errs...)
}

// run owns the connection, and the next one, until the client ends.
func (c *Client) run(l *connection) {
	defer close(c.stopped)
	defer c.failPending()
	for pause := time.Duration(0); l != nil; {
		began := time.Now()
		err := c.serve(l)
		if detached := c.detach(l, err); !detached {
			return
		}
		c.options.Log.Warn("lost the connection to the hub", "address", c.hubs[l.hubIndex].hostPort, "error", err)
		if time.Since(began) > maxRetry {
			pause = 0
		}
		l = c.reconnect(l.hubIndex, &pause)
	}
}

// reconnect returns nil if the client has ended.
func (c *Client) reconnect(hubIndex int, pause *time.Duration) *connection {
	for {
		// The jitter keeps a hub's clients from all coming back at one moment.
		select {
		case <-time.After(*pause/2 + mathrand.N(*pause/2+1)):
		case <-c.ctx.Done():
			return nil
		}
		*pause = min(max(2**pause, firstRetry), maxRetry)
		l, err := c.connect(c.ctx, hubIndex)
		switch {
		case err == nil:
			c.options.Log.Info("connected to the hub again", "address", c.hubs[l.hubIndex].hostPort)
			c.attach(l)
			return l
		case isPermanent(err):
			c.cancel(err)
			return nil
		}
		c.mu.Lock()
		c.connErr = err
		c.mu.Unlock()
	}
}

// isPermanent reports whether every attempt failed in a way that a retry cannot fix.
func isPermanent(joined error) bool {
	for _, err := range joined.(interface{ Unwrap() []error }).Unwrap() {
		if !errors.Is(err, ErrForbidden) && !errors.Is(err, ErrClosed) {
			return false
		}
	}
	return true
}

// attach makes l the connection. Subscriptions come first on it, so that they see
// what the repeated sends publish.
func (c *Client) attach(l *connection) {
	c.mu.Lock()
	unanswered, sameHub := c.pending, c.hub.Identity == l.hub.Identity
	c.conn, c.hub, c.connErr, c.pending, c.pendingBytes = l, l.hub, nil, nil, 0
	for _, s := range c.subs {
		s.restore()
	}
	var failed []request
	for _, r := range unanswered {
		switch {
		case r.kind == wire.Commit && !sameHub:
			r.err = fmt.Errorf("%w, and the client has moved to another hub, so the outcome of the commit is unknown", ErrConnectionLost)
		case r.kind == wire.Commit:
			r.frame = (&wire.Frame{Type: wire.Commit, Number: r.number}).Append(nil, 0)
		case r.kind == wire.Send:
			r.err = l.hub.checkSize(r.bodySize)
		}
		if r.err != nil {
			failed = append(failed, r)
		} else {
			c.submit(r)
		}
	}
	c.notifyWaiters()
	c.mu.Unlock()
	c.complete(failed)
}

// detach fails what cannot be repeated, and reports whether to connect again.
func (c *Client) detach(l *connection, cause error) bool {
	c.mu.Lock()
	lost := fmt.Errorf("%w: %w", ErrConnectionLost, cause)
	switch {
	case l.saidGoodbye:
		c.cancel(ErrClosed)
	case c.options.NoReconnect:
		c.cancel(lost)
	}
	var kept, failed []request
	for _, r := range c.pending {
		if r.repeatable {
			kept = append(kept, r)
		} else {
			r.err, c.pendingBytes = lost, c.pendingBytes-len(r.frame)
			failed = append(failed, r)
		}
	}
	c.conn, c.connErr, c.pending = nil, cause, kept
	for _, s := range c.subs {
		s.suspend(lost)
	}
	if c.closing && !slices.ContainsFunc(kept, func(r request) bool { return r.kind != wire.Sync }) {
		c.cancel(ErrClosed)
	}
	c.notifyWaiters()
	c.mu.Unlock()
	c.complete(failed)
	return c.Err() == nil
}

func (c *Client) failPending() {
	c.mu.Lock()
	failed := c.pending
	c.pending = nil
	c.mu.Unlock()
	for i := range failed {
		failed[i].err = c.Err()
	}
	c.complete(failed)
}

// Close waits, for Options.Timeout at most, until all that was sent and
// acknowledged is on the hub's disk, and disconnects. An error means that some
// send was refused or is unconfirmed. Messages that the program has received and
// not acknowledged go back to their queues.
func (c *Client) Close() error { return c.close() }

func (c *Client) shutDown() error {
	ctx, cancel := context.WithTimeout(context.Background(), c.options.Timeout)
	defer cancel()
	c.mu.Lock()
	for _, s := range c.subs {
		s.stop(ErrClosed)
	}
	c.closing = true
	idle := c.conn == nil && len(c.pending) == 0 || c.Err() != nil
	c.mu.Unlock()

	var err error
	if !idle {
		// By the answer, every delivery that was on its way has been given back.
		_, err = c.call(ctx, wire.Frame{Type: wire.Sync})
		if err == nil {
			err = c.sayGoodbye(ctx)
		}
	}
	c.cancel(ErrClosed)
	<-c.stopped
	c.workers.Wait()
	if errors.Is(err, ErrClosed) {
		err = nil // The connection went, with nothing unconfirmed.
	}
	return cmp.Or(c.takeRefusal(), err)
}

func (c *Client) sayGoodbye(ctx context.Context) error {
	c.mu.Lock()
	l := c.conn
	if l != nil {
		l.saidGoodbye = true
		l.queue((&wire.Frame{Type: wire.Goodbye}).Append(nil, 0))
	}
	c.mu.Unlock()
	if l == nil {
		return nil
	}
	select {
	case <-c.stopped:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("the hub did not answer the goodbye: %w", ctx.Err())
	}
}
