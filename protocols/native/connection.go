package native

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/message"
	wire "github.com/sluicemq/sluice/internal/wire/native"
	"github.com/sluicemq/sluice/protocols/internal/socket"
)

const (
	// maxPendingAnswers is how many bytes of answers are gathered for one call to core.
	maxPendingAnswers = 2 << 10
	// keptProperties is how much scratch space a waiting connection keeps.
	keptProperties = 64
)

var errGoodbye = errors.New("the client said goodbye")

// A connection is one client. The goroutine that reads owns its fields; the
// writer uses only those that are set by the time it starts.
type connection struct {
	server  *Server
	conn    net.Conn
	socket  *socket.Conn
	core    *broker.Conn
	session *broker.Session

	maxFrame   int64
	requests   uint64 // how many have been read
	unanswered uint64 // the last that succeeded and has had no answer, or 0
	answers    []byte

	// Scratch space, which refers to the socket's buffer.
	frame   wire.Frame
	message message.Message

	consumers    map[uint64]*broker.Consumer
	transactions map[uint64]*broker.Tx
}

// read acts on frames until one of them, or the socket, ends the connection.
func (c *connection) read() error {
	for f := &c.frame; ; {
		if err := c.nextFrame(); err != nil {
			return err
		}
		switch {
		case f.Type == wire.Ping:
			continue
		case f.Type == wire.Goodbye:
			c.session.EndSeries()
			return errGoodbye
		case f.Type == wire.Hello || f.Type >= wire.Welcome:
			return fmt.Errorf("a frame of type %#x is not a request", byte(f.Type))
		}
		c.requests++
		switch err := c.handle(f); {
		case err == nil && !answeredOnlyIfRefused(f):
			c.unanswered = c.requests
		case err == nil:
		case endsConnection(f, err):
			return err
		default:
			c.answer(wire.Frame{Type: wire.Refused, Request: c.requests, Code: codeOf(err), Text: err.Error()})
		}
	}
}

// answeredOnlyIfRefused requests are answered only if refused. Their Done would wait for the
// disk, and hold back the deliveries behind it.
func answeredOnlyIfRefused(f *wire.Frame) bool {
	return f.Type == wire.Credit || f.Type == wire.Settle && !f.Flags.Has(wire.Answer)
}

// endsConnection reports whether a request's failure ends the connection. What is
// unanswered then is the client's to send again.
func endsConnection(f *wire.Frame, err error) bool {
	code := codeOf(err)
	return code == wire.Unavailable || f.Type == wire.Send && f.Flags.Has(wire.Halt) && code != wire.Invalid && code != wire.TooLarge
}

func (c *connection) nextFrame() error {
	header, err := c.socket.Peek(wire.HeaderLength)
	if err != nil {
		return err
	}
	length := wire.Length(header)
	if length > c.maxFrame && c.core != nil {
		c.maxFrame = c.maxBody() + wire.MaxOverhead // A reload may have raised it.
	}
	if length > c.maxFrame {
		return &broker.Error{Code: broker.TooLarge, Text: fmt.Sprintf("a frame has %d bytes, and the limit is %d; see limits.max_message_size", length, c.maxFrame)}
	}
	data, err := c.socket.Peek(wire.HeaderLength + int(length))
	if err != nil {
		return err
	}
	c.socket.Discard(len(data))
	if length > wire.MaxControl && wire.Type(data[wire.HeaderLength]) != wire.Send {
		return &broker.Error{Code: broker.TooLarge, Text: fmt.Sprintf("a frame with no message has %d bytes, and the limit is %d", length, wire.MaxControl)}
	}
	return c.frame.Decode(data[wire.HeaderLength:])
}

func (c *connection) maxBody() int64 { return c.server.Broker.Limits().MaxMessageSize }

// answer queues a Refused or a Result, which stands for the Done of all before it.
func (c *connection) answer(f wire.Frame) {
	if c.answers, c.unanswered = f.Append(c.answers, 0), 0; len(c.answers) >= maxPendingAnswers {
		c.queueAnswers()
	}
}

// queueAnswers passes the answers to core, which holds them back until what
// they confirm is on disk.
func (c *connection) queueAnswers() {
	if c.unanswered != 0 {
		c.answers, c.unanswered = (&wire.Frame{Type: wire.Done, Request: c.unanswered}).Append(c.answers, 0), 0
	}
	if len(c.answers) > 0 {
		c.core.Reply(c.answers)
		c.answers = c.answers[:0]
	}
}

// beforeRead runs when all that has arrived has been handled.
func (c *connection) beforeRead() {
	if c.core == nil {
		return
	}
	scratch := c.message.Properties[:cap(c.message.Properties)]
	if clear(scratch); len(scratch) > keptProperties {
		scratch = nil
	}
	c.frame, c.message = wire.Frame{}, message.Message{Properties: scratch[:0]}
	c.queueAnswers()
	c.core.Flush()
}

// farewell returns the last frame for a connection that ends with err, or nil.
func (c *connection) farewell(ctx context.Context, err error) []byte {
	_, network := errors.AsType[net.Error](err)
	switch {
	case errors.Is(err, errGoodbye):
		return closeFrame(0, "")
	case errors.Is(err, socket.ErrInterrupted) && ctx.Err() != nil:
		return closeFrame(wire.Unavailable, "the hub is stopping")
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, io.ErrClosedPipe), errors.Is(err, socket.ErrInterrupted), network:
		c.server.Log.Debug("client has gone", "protocol", "native", "client", c.conn.RemoteAddr(), "error", err)
		return nil
	case errors.Is(err, socket.ErrDeadline):
		err = fmt.Errorf("no login within %s; this port is for Sluice's native protocol, in which the client speaks first", loginTime)
	}
	c.server.Log.Warn("connection closed", "protocol", "native", "client", c.conn.RemoteAddr(), "error", broker.ForLog(err))
	return closeFrame(codeOf(err), err.Error())
}

func closeFrame(code wire.Code, text string) []byte {
	return (&wire.Frame{Type: wire.Close, Code: code, Text: text}).Append(nil, 0)
}

var codes = map[broker.Code]wire.Code{
	broker.NotFound: wire.NotFound, broker.Forbidden: wire.Forbidden, broker.Locked: wire.Locked, broker.TooLarge: wire.TooLarge,
	broker.Full: wire.Full, broker.NoSpace: wire.NoSpace, broker.Unavailable: wire.Unavailable,
}

func codeOf(err error) wire.Code {
	switch code, known := codes[broker.CodeOf(err)]; {
	case known:
		return code
	case errors.Is(err, errRolledBack):
		return wire.RolledBack
	case errors.Is(err, socket.ErrIdle):
		return wire.Unavailable
	}
	return wire.Invalid
}
