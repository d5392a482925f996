package socket

import "github.com/sluicemq/sluice/core/memory"

// CountIn makes the read buffer, and what Hold is told of, part of the hub's memory. From then on
// a read may first wait for that. Only the reading goroutine may call it.
func (c *Conn) CountIn(arrival *memory.Arrival) {
	c.arrival = arrival
	arrival.EndIfStalled(c.wakeReader)
}

// StopCounting gives all back, once no more messages will be read.
func (c *Conn) StopCounting() {
	if c.arrival != nil {
		c.arrival.Release()
		c.arrival = nil
	}
}

// Hold waits until the connection may have size bytes of unfinished messages outside the read buffer.
// Nothing is read meanwhile, which is what slows the client. Only the reading goroutine may call it.
func (c *Conn) Hold(size int) error {
	less := size <= c.held
	c.held = size
	if less && c.arrival != nil {
		c.arrival.Set(c.memoryWith(len(c.buffer)))
		return nil
	}
	return c.awaitMemory(len(c.buffer))
}

// memoryWith leaves out a buffer of the usual size, which every busy connection has.
func (c *Conn) memoryWith(bufferSize int) int {
	if isLarge(bufferSize) {
		return c.held + bufferSize
	}
	return c.held
}

func isLarge(bufferSize int) bool { return bufferSize > memory.Free }

func (c *Conn) awaitMemory(bufferSize int) error {
	size := c.memoryWith(bufferSize)
	granted := c.arrival == nil || c.arrival.Try(size)
	if granted {
		return nil
	}
	if c.beforeRead != nil {
		c.beforeRead()
	}
	if err := c.arrival.Hold(c.reading, size); err != nil {
		return ErrInterrupted
	}
	return nil
}

// mustGiveWay reports whether a large buffer has served its frame while others wait for memory.
func (c *Conn) mustGiveWay() bool {
	return isLarge(len(c.buffer)) && c.end-c.start <= BufferSize && c.arrival != nil && c.arrival.Contended()
}

func (c *Conn) read(into []byte) (int, error) {
	if c.arrival == nil {
		return c.conn.Read(into)
	}
	return c.arrival.Read(c.conn, into)
}
