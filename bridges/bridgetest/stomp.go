package bridgetest

import (
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/core/message"
	wire "github.com/sluicemq/sluice/internal/wire/stomp"
)

// A STOMPConn is either end of a connection in STOMP 1.2.
type STOMPConn struct {
	net.Conn
	unread []byte
}

// ReadFrame returns a frame that shares no memory with later ones.
func (c *STOMPConn) ReadFrame() (*wire.Frame, error) {
	for decoder, f := (wire.Decoder{Version: wire.V12, MaxBody: 1 << 30, Tolerant: true}), new(wire.Frame); ; {
		n, err := decoder.Decode(c.unread, f)
		c.unread = c.unread[n:]
		if err != nil || f.Command != "" {
			return f, err
		}
		more := make([]byte, 64<<10)
		n, err = c.Read(more)
		if err != nil {
			return nil, err
		}
		c.unread = append(c.unread, more[:n]...)
	}
}

// WriteFrame takes headers as name, value, name, value. A failure shows in the next read.
func (c *STOMPConn) WriteFrame(command string, body []byte, headers ...string) {
	b := wire.AppendCommand(nil, command)
	for pair := range slices.Chunk(headers, 2) {
		b = wire.V12.AppendHeader(b, pair[0], pair[1])
	}
	_, _ = c.Write(append(append(wire.AppendLength(b, len(body)), body...), 0))
}

// STOMPTopic returns a Topic whose application speaks STOMP, and adds those headers to what it sends.
func STOMPTopic(t testing.TB, address, destination string, headers ...string) Topic {
	request := func(c *STOMPConn, command string, body []byte, more ...string) *wire.Frame {
		t.Helper()
		if command != "" {
			c.WriteFrame(command, body, slices.Concat(more, headers)...)
		}
		_ = c.SetReadDeadline(time.Now().Add(time.Minute))
		f, err := c.ReadFrame()
		if err != nil || f.Command == wire.Error {
			t.Fatalf("the application got %+v, %v", f, err)
		}
		return f
	}
	connect := func() *STOMPConn {
		socket, err := net.Dial("tcp", address)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = socket.Close() })
		c := &STOMPConn{Conn: socket}
		request(c, wire.Connect, nil, "accept-version", "1.2", "host", "/")
		return c
	}
	publisher, subscriber := connect(), connect()
	request(subscriber, wire.Subscribe, nil, "destination", destination, "id", "application", "receipt", "subscribed")
	keys := `url: "stomp://` + address + `", destination: "` + destination + `"`
	return Topic{
		From: keys, To: keys,
		Publish: func(m *message.Message) {
			more := []string{"destination", destination, "receipt", "sent", "persistent", "true"}
			for _, p := range m.Properties {
				more = append(more, p.Name, p.Value.String())
			}
			request(publisher, wire.Send, m.Body, more...)
		},
		Next: func() *message.Message {
			m := new(message.Message)
			if err := request(subscriber, "", nil).ReadMessage(m); err != nil {
				t.Fatal(err)
			}
			m.Properties = slices.DeleteFunc(m.Properties, func(p message.Property) bool { return strings.HasSuffix(p.Name, "-type") })
			return m
		},
	}
}
