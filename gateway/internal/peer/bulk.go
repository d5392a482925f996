package peer

import (
	"bufio"
	"net"
	"sync"
)

// bulkSize holds the records of a listener's whole buffer.
const bulkSize = 144 << 10

var (
	bulkWriters = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, bulkSize) }}
	bulkBuffers = sync.Pool{New: func() any { return new([bulkSize]byte) }}
)

// A bulk connection lies under TLS, which would make a system call for every record
// of 16 KiB. It borrows its buffers, so that an idle stream has none.
type bulk struct {
	net.Conn

	mu       sync.Mutex // TLS also writes on the reader's goroutine
	buffered *bufio.Writer

	behind bool // the last read left no room, so more has probably arrived
	buffer *[bulkSize]byte
	unread []byte
}

// startBuffering holds writes back until flush.
func (c *bulk) startBuffering() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.buffered = bulkWriters.Get().(*bufio.Writer)
	c.buffered.Reset(c.Conn)
}

func (c *bulk) flush() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	err := c.buffered.Flush()
	c.buffered.Reset(nil)
	bulkWriters.Put(c.buffered)
	c.buffered = nil
	return err
}

func (c *bulk) Write(b []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.buffered != nil {
		return c.buffered.Write(b)
	}
	return c.Conn.Write(b)
}

func (c *bulk) Read(b []byte) (n int, err error) {
	switch {
	case c.buffer != nil:
	case !c.behind:
		n, err = c.Conn.Read(b)
		c.behind = n == len(b)
		return n, err
	default:
		c.buffer, c.behind = bulkBuffers.Get().(*[bulkSize]byte), false
		n, err = c.Conn.Read(c.buffer[:]) // a socket gives bytes or an error, never both
		c.unread = c.buffer[:n]
	}
	n = copy(b, c.unread)
	c.unread = c.unread[n:]
	if len(c.unread) == 0 {
		bulkBuffers.Put(c.buffer)
		c.buffer, c.unread = nil, nil
	}
	return n, err
}
