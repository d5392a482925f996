// Package stomp_test tries the built binary's STOMP listener from outside.
package stomp_test

import (
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/integration/hubtest"
	wire "github.com/sluicemq/sluice/internal/wire/stomp"
)

// A client speaks STOMP 1.2. It keeps its first error, after which it does
// nothing, so that any goroutine can use one and check once.
type client struct {
	conn    net.Conn
	decoder wire.Decoder
	unread  []byte
	err     error
}

func login(conn net.Conn, headers ...string) *client {
	c := &client{conn: conn, decoder: wire.Decoder{Version: wire.V12, MaxBody: 1 << 20}}
	c.write("CONNECT", "", append(headers, "accept-version:1.2")...)
	c.read("CONNECTED")
	return c
}

// A server is the hub, or a broker that it is compared with.
type server interface {
	Addr(protocol string) string
	AMQPURL() string
}

// connect returns a client whose error, if it has one in the end, fails the test.
func connect(t *testing.T, hub server, headers ...string) *client {
	t.Helper()
	conn, err := net.Dial("tcp", hub.Addr("stomp"))
	hubtest.Must(t, err)
	c := login(conn, headers...)
	t.Cleanup(func() {
		_ = conn.Close()
		hubtest.Must(t, c.err)
	})
	return c
}

func (c *client) write(command, body string, headers ...string) {
	if c.err == nil {
		_ = c.conn.SetDeadline(time.Now().Add(hubtest.Patience))
		_, c.err = io.WriteString(c.conn, fmt.Sprintf("%s\n%s\ncontent-length:%d\n\n%s\x00", command, strings.Join(headers, "\n"), len(body), body))
	}
}

// do sends a frame and waits for its receipt.
func (c *client) do(command, body string, headers ...string) {
	c.write(command, body, append(headers, "receipt:r")...)
	c.read("RECEIPT")
}

func (c *client) read(command string, headers ...string) *wire.Frame {
	f := new(wire.Frame)
	for c.err == nil {
		var n int
		n, c.err = c.decoder.Decode(c.unread, f)
		c.unread = c.unread[n:]
		if c.err != nil || f.Command != "" {
			break
		}
		chunk := make([]byte, 4096)
		n, c.err = io.ReadAtLeast(c.conn, chunk, 1)
		c.unread = append(c.unread, chunk[:n]...)
	}
	matches := f.Command == command
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ":")
		matches = matches && f.Get(name) == value
	}
	if c.err == nil && !matches {
		c.err = fmt.Errorf("got %s %q, want %s %q", f.Command, f.Headers, command, headers)
	}
	return f
}

func (c *client) message(body string, headers ...string) *wire.Frame {
	f := c.read("MESSAGE", headers...)
	if c.err == nil && string(f.Body) != body {
		c.err = fmt.Errorf("got the body %q, want %q", f.Body, body)
	}
	return f
}
