package conformance

import (
	"errors"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/integration/hubtest"
	wire "github.com/sluicemq/sluice/internal/wire/stomp"
)

func TestSTOMP(t *testing.T) { run(t, listener[*stompClient]{dial: dialSTOMP}) }

var _, _ = transactor(new(stompClient)), crasher(new(stompClient))

type stompClient struct {
	t        *testing.T
	socket   net.Conn
	decoder  wire.Decoder
	unread   []byte
	messages []*wire.Frame
	refusal  error         // an ERROR ends the connection
	tx       []wire.Header // what each frame of a transaction has
}

func header(name, value string) wire.Header { return wire.Header{Name: name, Value: value} }

func dialSTOMP(t *testing.T, hub *hubtest.Hub) *stompClient {
	socket, err := net.Dial("tcp", hub.Addr("stomp"))
	hubtest.Must(t, err)
	t.Cleanup(func() { _ = socket.Close() })
	hubtest.Must(t, socket.SetDeadline(time.Now().Add(hubtest.Patience)))
	c := &stompClient{t: t, socket: socket, decoder: wire.Decoder{Version: wire.V12, MaxBody: 1 << 20}}
	hubtest.Must(t, c.call(wire.Connect, nil, header("accept-version", "1.2"), header("login", user), header("passcode", password)))
	return c
}

// call sends a frame, and waits for its answer.
func (c *stompClient) call(command string, body []byte, headers ...wire.Header) error {
	if c.refusal != nil {
		return c.refusal
	}
	frame := wire.AppendCommand(nil, command)
	for _, h := range slices.Concat(c.tx, []wire.Header{header("receipt", "r")}, headers) {
		frame = wire.V12.AppendHeader(frame, h.Name, h.Value)
	}
	_, err := c.socket.Write(slices.Concat(wire.AppendLength(frame, len(body)), body, []byte{0}))
	hubtest.Must(c.t, err)
	f := c.read()
	for ; f.Command == wire.Message; f = c.read() {
		c.messages = append(c.messages, f)
	}
	if f.Command == wire.Error {
		c.refusal = errors.New(f.Get("message"))
	}
	return c.refusal
}

func (c *stompClient) read() *wire.Frame {
	for f := new(wire.Frame); ; {
		n, err := c.decoder.Decode(c.unread, f)
		hubtest.Must(c.t, err)
		c.unread = c.unread[n:]
		if f.Command != "" {
			return f
		}
		chunk := make([]byte, 4096)
		n, err = c.socket.Read(chunk)
		hubtest.Must(c.t, err)
		c.unread = append(c.unread, chunk[:n]...)
	}
}

func (c *stompClient) send(queue string, m *message.Message) error {
	headers := []wire.Header{header("destination", queue), header(message.DedupProperty, m.DedupKey)}
	for _, p := range m.Properties {
		headers = append(headers, header(p.Name, p.Value.String()))
	}
	return c.call(wire.Send, m.Body, headers...)
}

func (c *stompClient) subscribe(queue string) error {
	return c.call(wire.Subscribe, nil, header("destination", queue), header("id", "1"), header("ack", "client-individual"))
}

func (c *stompClient) next() delivery {
	if len(c.messages) == 0 {
		c.messages = append(c.messages, c.read())
	}
	f, m := c.messages[0], new(message.Message)
	c.messages = c.messages[1:]
	hubtest.Must(c.t, f.ReadMessage(m))
	return delivery{
		Message: m, redelivered: f.Get("redelivered") == "true",
		settle: func(how outcome) error {
			id := header("id", f.Get("ack"))
			switch how {
			case ack:
				return c.call(wire.Ack, nil, id)
			case requeue:
				return c.call(wire.Nack, nil, id)
			}
			return c.call(wire.Nack, nil, id, header("requeue", "false"))
		},
		// Of two headers with one name, the first counts.
		sendOn: func(queue string) error {
			return c.call(wire.Send, f.Body, slices.Insert(f.Headers, 0, header("destination", queue))...)
		},
	}
}

func (c *stompClient) crash() { _ = c.socket.Close() }

func (c *stompClient) begin() {
	c.tx = []wire.Header{header("transaction", "t")}
	hubtest.Must(c.t, c.call(wire.Begin, nil))
}

func (c *stompClient) commit() error { return c.call(wire.Commit, nil) }

func (c *stompClient) rollback() { hubtest.Must(c.t, c.call(wire.Abort, nil)) }
