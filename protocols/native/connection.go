package native

import (
	"context"
	"errors"
	"fmt"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/refusal"
	wire "github.com/sluicemq/sluice/internal/wire/native"
	"github.com/sluicemq/sluice/protocols/internal/socket"
	"github.com/sluicemq/sluice/protocols/listener"
)

// maxPendingAnswers is how many bytes of answers are gathered for one call to the broker.
const maxPendingAnswers = 2 << 10

// A connection is the listener.Handler of one client. Its fields belong to the reading goroutine.
type connection struct {
	*listener.Conn
	server  *Server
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

// Read implements listener.Handler.
func (c *connection) Read(context.Context) error {
	for f := &c.frame; ; {
		if err := c.nextFrame(); err != nil {
			return err
		}
		switch {
		case f.Type == wire.Ping:
			continue
		case f.Type == wire.Goodbye:
			c.session.EndSeries()
			return listener.ErrClientClosed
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

// answeredOnlyIfRefused reports whether a request gets no Done. That would wait for the disk,
// and hold back the deliveries behind it.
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
	header, err := c.Socket.Peek(wire.HeaderLength)
	if err != nil {
		return err
	}
	length := wire.Length(header)
	if length > c.maxFrame && c.Core != nil {
		c.maxFrame = c.MaxMessageSize() + wire.MaxOverhead // A reload may have raised it.
	}
	if length > c.maxFrame {
		return &refusal.Error{Code: refusal.TooLarge, Text: fmt.Sprintf("a frame has %d bytes, and the limit is %d; see limits.max_message_size", length, c.maxFrame)}
	}
	data, err := c.Socket.Peek(wire.HeaderLength + int(length))
	if err != nil {
		return err
	}
	c.Socket.Discard(len(data))
	if length > wire.MaxControl && wire.Type(data[wire.HeaderLength]) != wire.Send {
		return &refusal.Error{Code: refusal.TooLarge, Text: fmt.Sprintf("a frame with no message has %d bytes, and the limit is %d", length, wire.MaxControl)}
	}
	return c.frame.Decode(data[wire.HeaderLength:])
}

// answer queues a Refused or a Result, which also tells the client that all earlier requests succeeded.
func (c *connection) answer(f wire.Frame) {
	c.answers, c.unanswered = f.Append(c.answers, 0), 0
	if len(c.answers) >= maxPendingAnswers {
		c.queueAnswers()
	}
}

// queueAnswers passes the answers to the broker, which holds them back until what
// they confirm is on disk.
func (c *connection) queueAnswers() {
	if c.unanswered != 0 {
		c.answers, c.unanswered = (&wire.Frame{Type: wire.Done, Request: c.unanswered}).Append(c.answers, 0), 0
	}
	if len(c.answers) > 0 {
		c.Core.Reply(c.answers)
		c.answers = c.answers[:0]
	}
}

// BeforeRead implements listener.Handler.
func (c *connection) BeforeRead() {
	c.frame, c.message = wire.Frame{}, message.Message{Properties: listener.ClearScratch(c.message.Properties)}
	c.queueAnswers()
}

// CloseFrame implements listener.Handler.
func (c *connection) CloseFrame(err error) []byte {
	f := wire.Frame{Type: wire.Close}
	if !errors.Is(err, listener.ErrClientClosed) {
		f.Code, f.Text = codeOf(err), err.Error()
	}
	return f.Append(nil, 0)
}

var codes = map[refusal.Code]wire.Code{
	refusal.NotFound: wire.NotFound, refusal.Forbidden: wire.Forbidden, refusal.Locked: wire.Locked, refusal.TooLarge: wire.TooLarge,
	refusal.Full: wire.Full, refusal.NoSpace: wire.NoSpace, refusal.Unavailable: wire.Unavailable,
}

func codeOf(err error) wire.Code {
	switch code, known := codes[refusal.CodeOf(err)]; {
	case known:
		return code
	case errors.Is(err, errRolledBack):
		return wire.RolledBack
	case errors.Is(err, socket.ErrIdle):
		return wire.Unavailable
	}
	return wire.Invalid
}
