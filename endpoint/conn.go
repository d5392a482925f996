package endpoint

import (
	"context"
	"net"
	"sync"
	"time"
)

// writeStep is how much must get through within the timeout for a write to
// count as moving.
const writeStep = 64 << 10

// A Conn fails a read or a write once nothing has moved, either way, for the
// target's timeout. A slow transfer may take as long as it likes.
//
// The Conn owns its deadlines: those that a library sets are ignored.
type Conn struct {
	net.Conn
	timeout time.Duration

	mu      sync.Mutex
	resting bool
}

// Rest says whether silence is expected, as it is between commands for a
// library that reads in the background, or during IMAP IDLE. Writes time out
// regardless. A new Conn is not resting.
func (c *Conn) Rest(resting bool) {
	c.mu.Lock()
	c.resting = resting
	c.mu.Unlock()
	c.extend()
}

// Use ends a rest, and closes the connection if ctx ends. The function that it
// returns undoes both: defer conn.Use(ctx)().
func (c *Conn) Use(ctx context.Context) (done func()) {
	c.Rest(false)
	stop := context.AfterFunc(ctx, func() { _ = c.Close() })
	return func() {
		stop()
		c.Rest(true)
	}
}

// extend ignores errors, which the next read or write reports.
func (c *Conn) extend() {
	c.mu.Lock()
	defer c.mu.Unlock()
	deadline := time.Now().Add(c.timeout)
	_ = c.Conn.SetWriteDeadline(deadline)
	if c.resting {
		deadline = time.Time{}
	}
	_ = c.Conn.SetReadDeadline(deadline)
}

func (c *Conn) Read(p []byte) (int, error) {
	c.extend()
	return c.Conn.Read(p)
}

func (c *Conn) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		c.extend()
		var n int
		n, err = c.Conn.Write(p[written:min(written+writeStep, len(p))])
		written += n
	}
	return written, err
}

// SetDeadline does nothing.
func (c *Conn) SetDeadline(time.Time) error { return nil }

// SetReadDeadline does nothing.
func (c *Conn) SetReadDeadline(time.Time) error { return nil }

// SetWriteDeadline does nothing.
func (c *Conn) SetWriteDeadline(time.Time) error { return nil }
