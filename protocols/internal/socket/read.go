package socket

import (
	"errors"
	"os"
	"time"
)

const (
	// idleSize is the read buffer of a quiet connection.
	idleSize = 2 << 10
	// shrinkAfter is how long a larger buffer is kept without being needed.
	shrinkAfter = time.Second
)

// SetDeadline makes reads fail with ErrDeadline from t on, however much the
// client sends. The zero time lifts it. Only the reading goroutine may call it.
func (c *Conn) SetDeadline(t time.Time) { c.deadline = t }

// SetIdleTimeout makes a read that waits for longer than d fail with ErrIdle. Zero
// lifts it. Only the reading goroutine may call it.
func (c *Conn) SetIdleTimeout(d time.Duration) { c.idleTimeout = d }

// SetMemoryCheck has each read first pass check the number of unread bytes, and fail with its error.
// Call it before reading.
func (c *Conn) SetMemoryCheck(check func(unread int) error) { c.checkMemory = check }

// Buffered returns what has arrived and has not been discarded. The caller may
// change these bytes. They stay valid, even if discarded, until the next Fill, Peek or ReadInto.
func (c *Conn) Buffered() []byte { return c.buffer[c.start:c.end] }

// Discard drops the first n buffered bytes.
func (c *Conn) Discard(n int) { c.start += n }

// Peek returns the next n bytes, waiting for them if it must. The caller bounds n.
func (c *Conn) Peek(n int) ([]byte, error) {
	for c.end-c.start < n {
		if err := c.Fill(n); err != nil {
			return nil, err
		}
	}
	return c.buffer[c.start : c.start+n], nil
}

// Fill waits until more is buffered. If the caller knows how many bytes it needs
// in all, want says so and keeps the buffer from overshooting; otherwise it is 0.
// Either way the buffer grows only as bytes arrive.
func (c *Conn) Fill(want int) error {
	_, err := c.receive(want, nil)
	return err
}

// LimitNextRead makes the next Fill read at most n bytes, so that what follows them is left for ReadInto.
func (c *Conn) LimitNextRead(n int) { c.readLimit = n }

// ReadInto fills p with the next bytes. Those that are not yet buffered go there with no copy,
// and the memory check does not count them.
func (c *Conn) ReadInto(p []byte) error {
	got := copy(p, c.Buffered())
	for c.Discard(got); got < len(p); {
		n, err := c.receive(0, p[got:])
		if err != nil {
			return err
		}
		got += n
	}
	return nil
}

// receive reads once, into the buffer if direct is nil.
func (c *Conn) receive(want int, direct []byte) (int, error) {
	if c.beforeRead != nil {
		c.beforeRead()
	}
	if c.checkMemory != nil {
		if err := c.checkMemory(c.end - c.start); err != nil {
			return 0, err
		}
	}
	now := time.Now()
	limit, reason := c.deadline, ErrDeadline
	if c.idleTimeout > 0 && (limit.IsZero() || now.Add(c.idleTimeout).Before(limit)) {
		limit, reason = now.Add(c.idleTimeout), ErrIdle
	}
	for {
		c.makeRoom(now, want)
		wake := limit
		if shrink := c.neededAt.Add(shrinkAfter); len(c.buffer) > idleSize && shrink.After(now) && (wake.IsZero() || shrink.Before(wake)) {
			wake = shrink
		}
		_ = c.conn.SetReadDeadline(wake) // A broken socket fails the read too.
		// Checked after setting the deadline, which would undo Interrupt's.
		if c.interrupted.Load() {
			return 0, ErrInterrupted
		}
		into := c.buffer[c.end:]
		if direct != nil {
			into = direct
		} else if c.readLimit > 0 {
			into, c.readLimit = into[:min(len(into), c.readLimit)], 0
		}
		n, err := c.conn.Read(into)
		now = time.Now()
		switch {
		case n > 0 && direct != nil:
			return n, nil
		case n > 0:
			c.end += n
			if sizeFor(c.end-c.start) > len(c.buffer)/4 {
				c.neededAt = now
			}
			return n, nil
		case err != nil && !errors.Is(err, os.ErrDeadlineExceeded):
			return 0, err
		case !limit.IsZero() && !now.Before(limit):
			return 0, reason
		}
	}
}

// makeRoom moves the unread bytes to the front of a buffer that has space after them.
func (c *Conn) makeRoom(now time.Time, want int) {
	unread, size := c.end-c.start, len(c.buffer)
	switch {
	case size == idleSize && c.end == size:
		size, c.neededAt = BufferSize, now
	case unread == size && want > size:
		size = min(2*size, want+BufferSize)
	case unread == size:
		size *= 2
	case now.Sub(c.neededAt) >= shrinkAfter && sizeFor(unread) <= size/4:
		size = sizeFor(unread)
	}
	old := c.buffer
	switch size {
	case len(old):
		if c.start > 0 {
			copy(old, old[c.start:c.end])
		}
		c.start, c.end = 0, unread
		return
	case BufferSize:
		c.buffer = GetBuffer()[:size]
	default:
		c.buffer = make([]byte, size)
	}
	c.start, c.end = 0, copy(c.buffer, old[c.start:c.end])
	PutBuffer(old)
}

// sizeFor returns a buffer size that holds n bytes with room to spare.
func sizeFor(n int) int {
	if n < idleSize {
		return idleSize
	}
	return max(BufferSize, 2*n)
}
