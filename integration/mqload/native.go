package main

import (
	"bufio"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/internal/wire/native"
)

// A nativeClient numbers its sends as the Go client does, so the figures include
// the hub's de-duplication.
type nativeClient struct {
	conn net.Conn
	r    *bufio.Reader
	w    *bufio.Writer
	head []byte

	frame     native.Frame
	data      []byte
	confirmed uint64
}

func openNative(conn net.Conn) (client, error) {
	c := &nativeClient{conn: conn}
	c.r, c.w = buffers(conn)
	m := message.Message{Destination: message.Queue(*queue)}
	if !*persistent {
		m.Persistence = message.Transient
	}
	c.head = m.AppendHead(nil)
	c.w.WriteString(native.Preamble)
	c.write(&native.Frame{Type: native.Hello, Login: &native.Login{User: *user, Password: *password}, Name: rand.Text()}, 0)
	if err := c.flush(); err != nil {
		return nil, err
	}
	if _, err := c.r.Discard(len(native.Preamble)); err != nil {
		return nil, err
	}
	return c, c.expect(native.Welcome)
}

func (c *nativeClient) write(f *native.Frame, messageLength int) {
	c.w.Write(f.Append(c.w.AvailableBuffer(), messageLength))
}

// expect reads frames up to the next one of that type.
func (c *nativeClient) expect(want native.Type) error {
	for f := &c.frame; ; {
		header, err := c.r.Peek(native.HeaderLength)
		if err != nil {
			return err
		}
		c.data = sized(c.data, native.HeaderLength+int(native.Length(header)))
		if _, err := io.ReadFull(c.r, c.data); err != nil {
			return err
		}
		switch err := f.Decode(c.data[native.HeaderLength:]); {
		case err != nil, f.Type == want:
			return err
		case f.Code != 0:
			return fmt.Errorf("the hub says: %s", f.Text)
		}
	}
}

func (c *nativeClient) send(id int, body []byte) {
	c.write(&native.Frame{Type: native.Send, Number: uint64(id)}, len(c.head)+len(body))
	c.w.Write(c.head)
	c.w.Write(body)
}

func (c *nativeClient) flush() error { return c.w.Flush() }

func (c *nativeClient) confirms() (int, error) {
	before := c.confirmed
	err := c.expect(native.Done)
	c.confirmed = c.frame.Request
	return int(c.confirmed - before), err
}

func (c *nativeClient) consume(handle func([]byte) bool) error {
	c.r.Reset(flushFirst{c.conn, c.w})
	c.write(&native.Frame{Type: native.Subscribe, Subscription: 1, Count: uint64(*prefetch), Source: "/queue/" + *queue}, 0)
	var m message.Message
	for more, used := true, 0; more; {
		if err := c.expect(native.Deliver); err != nil {
			return err
		}
		if err := m.Decode(c.frame.Message); err != nil {
			return err
		}
		more = handle(m.Body)
		c.write(&native.Frame{Type: native.Settle, Tag: c.frame.Tag}, 0)
		used++
		if used > *prefetch/8 {
			c.write(&native.Frame{Type: native.Credit, Subscription: 1, Count: uint64(used)}, 0)
			used = 0
		}
	}
	return c.flush()
}

func (c *nativeClient) close() {
	c.conn.SetDeadline(time.Now().Add(10 * time.Second))
	c.write(&native.Frame{Type: native.Goodbye}, 0)
	_ = c.expect(native.Close)
	c.conn.Close()
}
