package socket

import (
	"net"
	"sync"
	"time"
)

// BufferSize is the capacity of a buffer from GetBuffer.
const BufferSize = 128 << 10

// DrainTime is how long reading goes on after a write has failed. A client that
// hangs up without reading has often sent acknowledgements that still count.
const DrainTime = 2 * time.Second

var buffers = sync.Pool{New: func() any { return new([BufferSize]byte) }}

// GetBuffer returns an empty buffer to gather frames in. A writer holds one only
// while it has something to write, so an idle connection has none.
func GetBuffer() []byte { return buffers.Get().(*[BufferSize]byte)[:0] }

// PutBuffer hands back a buffer from GetBuffer. One that has outgrown BufferSize is dropped.
func PutBuffer(b []byte) {
	if cap(b) == BufferSize {
		buffers.Put((*[BufferSize]byte)(b[:BufferSize]))
	}
}

// Write sends b, which must end between frames, since a heartbeat may follow.
// If it fails, reading is interrupted after DrainTime.
func (c *Conn) Write(b []byte) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	_, err := c.conn.Write(b)
	return c.recordWrite(err)
}

// WriteParts is Write for frames that are not in one piece, so that a large body
// need not be copied. It uses up parts.
func (c *Conn) WriteParts(parts net.Buffers) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	// A connection that keeps the bounds of writes must see the parts as one.
	if whole, ok := c.conn.(interface{ WriteParts(net.Buffers) error }); ok {
		return c.recordWrite(whole.WriteParts(parts))
	}
	_, err := parts.WriteTo(c.conn)
	return c.recordWrite(err)
}

func (c *Conn) recordWrite(err error) error {
	c.lastWrite = time.Now()
	if err != nil {
		time.AfterFunc(DrainTime, c.Interrupt)
	}
	return err
}

// StartHeartbeats sends beat whenever nothing has been written for the interval, until
// Close. It does not wait behind a slow disk, as the writing goroutine may.
// Call it at most once.
func (c *Conn) StartHeartbeats(interval time.Duration, beat []byte) {
	c.writing.Lock()
	defer c.writing.Unlock()
	c.heartbeat = time.AfterFunc(interval, func() {
		c.writing.Lock()
		defer c.writing.Unlock()
		if c.closed {
			return
		}
		if time.Since(c.lastWrite) >= interval {
			_, err := c.conn.Write(beat)
			if err := c.recordWrite(err); err != nil {
				return
			}
		}
		c.heartbeat.Reset(interval - time.Since(c.lastWrite))
	})
}
