package stomp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/message"
	wire "github.com/sluicemq/sluice/internal/wire/stomp"
	"github.com/sluicemq/sluice/protocols/listener"
)

// maxPendingReplies is how many bytes of receipts are gathered for one call to the broker.
const maxPendingReplies = 2 << 10

// A connection is the listener.Handler of one client. Its fields belong to the reading
// goroutine, unless they say otherwise.
type connection struct {
	*listener.Conn
	server  *Server
	decoder wire.Decoder
	session *broker.Session

	// Shared with the writing goroutine. The first two do not change after Start.
	format      format
	webSocket   bool
	clientNames sync.Map // from the message.Destination behind a temporary one to the client's name for it

	nameScratch []byte // the writing goroutine's own

	// Scratch space, which refers to the socket's buffer.
	frame   wire.Frame
	message message.Message
	replies []byte

	subscriptions map[string]*subscription
	transactions  map[string]*broker.Tx
	temporaries   map[string]*temporary
	checkedQueue  string // the last /amq/queue/ that was found to exist
	// toleratesUnknownAcks is set once the client may have messages that it does not hold and
	// yet acknowledges: browsed, automatically acknowledged, or unsubscribed from.
	toleratesUnknownAcks bool
}

// Read implements listener.Handler.
func (c *connection) Read(context.Context) error {
	for {
		err := c.nextFrame()
		if err == nil {
			err = c.handle(&c.frame)
		}
		if err != nil {
			return c.withReceipt(err)
		}
		c.replies = c.appendReceipt(c.replies)
		if len(c.replies) >= maxPendingReplies {
			c.queueReplies()
		}
	}
}

func (c *connection) nextFrame() error {
	for {
		n, err := c.decoder.Decode(c.Socket.Buffered(), &c.frame)
		c.Socket.Discard(n)
		if err != nil || c.frame.Command != "" {
			return err
		}
		err = c.Socket.Fill(c.decoder.Want())
		if errors.Is(err, io.EOF) && len(c.Socket.Buffered()) > 0 {
			return errors.New("the connection ended in the middle of a frame; a frame ends with a NUL byte")
		}
		if err != nil {
			return err
		}
		if c.Core != nil {
			c.decoder.MaxBody = int(c.MaxMessageSize())
		}
	}
}

func (c *connection) handle(f *wire.Frame) error {
	switch f.Command {
	case wire.Send:
		return c.send(f)
	case wire.Ack, wire.Nack:
		return c.settle(f)
	case wire.Subscribe:
		return c.subscribe(f)
	case wire.Unsubscribe:
		return c.unsubscribe(f)
	case wire.Begin:
		return c.begin(f)
	case wire.Commit, wire.Abort:
		return c.endTransaction(f)
	case wire.Disconnect:
		return listener.ErrClientClosed
	case wire.Connect, wire.Stomp:
		return errors.New("the client is already connected")
	}
	return fmt.Errorf("%s is a server's frame, which a client cannot send", f.Command)
}

// appendReceipt appends the RECEIPT that the current frame asks for, if it does.
func (c *connection) appendReceipt(b []byte) []byte {
	id, asked := c.frame.Lookup("receipt")
	if !asked {
		return b
	}
	return c.format.appendReceipt(b, id)
}

// queueReplies passes the receipts to the broker, which holds them back until what
// they confirm is on disk.
func (c *connection) queueReplies() {
	if len(c.replies) > 0 {
		c.Core.Reply(c.replies)
		c.replies = c.replies[:0]
	}
}

// BeforeRead implements listener.Handler.
func (c *connection) BeforeRead() {
	c.frame = wire.Frame{Headers: listener.ClearScratch(c.frame.Headers)}
	c.message = message.Message{Properties: listener.ClearScratch(c.message.Properties)}
	c.queueReplies()
}

// A headerError is an error with a header that belongs in the frame that reports it.
type headerError struct {
	error
	header wire.Header
}

func (e headerError) Unwrap() error { return e.error }

// withReceipt adds to err the receipt that the current frame asks for, if it does.
func (c *connection) withReceipt(err error) error {
	if id, asked := c.frame.Lookup("receipt"); asked {
		return headerError{err, wire.Header{Name: "receipt-id", Value: strings.Clone(id)}}
	}
	return err
}

// CloseFrame implements listener.Handler. It is an ERROR, or after DISCONNECT the RECEIPT, if one was asked for.
func (c *connection) CloseFrame(err error) []byte {
	if !errors.Is(err, listener.ErrClientClosed) {
		return c.format.errorFrame(err)
	}
	if receipt, asked := errors.AsType[headerError](err); asked {
		return c.format.appendReceipt(nil, receipt.header.Value)
	}
	return nil
}

// required returns the value of a header that the frame cannot do without.
func required(f *wire.Frame, name string) (string, error) {
	value := f.Get(name)
	if value == "" {
		return "", fmt.Errorf("%s needs the header %s", f.Command, name)
	}
	return value, nil
}
