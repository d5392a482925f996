package stomp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/message"
	wire "github.com/sluicemq/sluice/internal/wire/stomp"
	"github.com/sluicemq/sluice/protocols/internal/duplex"
	"github.com/sluicemq/sluice/protocols/internal/socket"
	"github.com/sluicemq/sluice/protocols/relay"
)

const (
	// maxPendingReplies is how many bytes of receipts are gathered for one call to core.
	maxPendingReplies = 2 << 10
	// keptHeaders is how many headers' worth of scratch space a waiting connection keeps.
	keptHeaders = 64
)

var (
	errDisconnect = errors.New("the client disconnected")
	errStopping   = errors.New("the hub is stopping")
)

// A connection is one client. The goroutine that reads owns its fields, but for
// those that the writer shares.
type connection struct {
	server  *Server
	client  client
	socket  *socket.Conn
	decoder wire.Decoder

	// Set at login, and from then on shared with the writer.
	format      format
	core        *broker.Conn
	clientNames sync.Map // from the message.Destination behind a temporary one to the client's name for it

	session  *broker.Session
	clientID string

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

func (s *Server) serve(ctx context.Context, conn net.Conn, from client) {
	c := &connection{server: s, client: from}
	c.format.newline = s.Settings.TrailingNewline == nil || *s.Settings.TrailingNewline
	var done func()
	c.socket, done = duplex.Open(ctx, conn, s.Broker, c.beforeRead)
	defer done()

	switch t, passage, err := c.open(ctx); {
	case err != nil:
		c.socket.LimitWrites()
		if last := c.farewell(ctx, err); last != nil {
			_ = c.socket.Write(last) // The connection is over either way.
		}
	case passage != nil:
		if err := passage.Forward(ctx, c.socket, t.silence()); err != nil {
			_ = c.socket.Write(format{t.Version, t.Newline}.errorFrame(err.Error())) // The connection is over either way.
		}
	default:
		c.serve(ctx, t)
	}
}

// Resume implements relay.Resumer.
func (s *Server) Resume(ctx context.Context, a *relay.Client) error {
	t, err := relay.TermsOf[terms](a)
	if err != nil {
		return err
	}
	c := &connection{server: s, client: client{addr: a.RemoteAddr(), webSocket: t.WebSocket}, core: a.Core, clientID: a.Options.ClientID}
	var done func()
	c.socket, done = duplex.Open(ctx, a, s.Broker, c.beforeRead)
	defer done()
	c.serve(ctx, t)
	return nil
}

func (c *connection) serve(ctx context.Context, t terms) {
	defer c.core.Close()
	c.welcome(t)
	duplex.Protocol{
		Read: func() error {
			err := c.read()
			c.queueReplies()
			return err
		},
		Write:     (&writer{connection: c}).writeAll,
		Farewell:  func(err error) []byte { return c.farewell(ctx, err) },
		Dismissal: func(err error) []byte { return c.format.errorFrame(err.Error()) },
	}.Serve(c.socket, c.core)
}

// read acts on frames until one of them, or the socket, ends the connection.
func (c *connection) read() error {
	for {
		if err := c.nextFrame(); err != nil {
			return err
		}
		if err := c.handle(&c.frame); err != nil {
			return err
		}
		c.replies = c.appendReceipt(c.replies)
		if len(c.replies) >= maxPendingReplies {
			c.queueReplies()
		}
	}
}

func (c *connection) nextFrame() error {
	for {
		n, err := c.decoder.Decode(c.socket.Buffered(), &c.frame)
		if c.socket.Discard(n); err != nil || c.frame.Command != "" {
			return err
		}
		if err := c.socket.Fill(c.decoder.Want()); err != nil {
			return err
		}
		if c.core != nil {
			c.decoder.MaxBody = c.maxBody()
		}
	}
}

func (c *connection) maxBody() int { return int(c.server.Broker.Limits().MaxMessageSize) }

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
		return errDisconnect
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
	return c.format.end(c.format.AppendHeader(wire.AppendCommand(b, wire.Receipt), "receipt-id", id))
}

// queueReplies passes the receipts to core, which holds them back until what
// they confirm is on disk.
func (c *connection) queueReplies() {
	if len(c.replies) > 0 {
		c.core.Reply(c.replies)
		c.replies = c.replies[:0]
	}
}

// beforeRead runs when all that has arrived has been handled.
func (c *connection) beforeRead() {
	c.frame = wire.Frame{Headers: emptied(c.frame.Headers)}
	c.message = message.Message{Properties: emptied(c.message.Properties)}
	if c.core != nil {
		c.queueReplies()
		c.core.Flush()
	}
}

// emptied returns scratch space that no longer keeps a large buffer alive.
func emptied[T any](scratch []T) []T {
	if cap(scratch) > keptHeaders {
		return nil
	}
	clear(scratch[:cap(scratch)])
	return scratch[:0]
}

// farewell returns the last frame for a connection that ends with err, or nil.
func (c *connection) farewell(ctx context.Context, err error) []byte {
	_, network := errors.AsType[net.Error](err)
	switch {
	case errors.Is(err, errDisconnect):
		return c.appendReceipt(nil)
	case errors.Is(err, socket.ErrInterrupted) && ctx.Err() != nil:
		return c.format.errorFrame(errStopping.Error())
	case errors.Is(err, io.EOF) && len(c.socket.Buffered()) > 0:
		err = errors.New("the connection ended in the middle of a frame; a frame ends with a NUL byte")
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, socket.ErrInterrupted), network:
		c.server.Log.Debug("client has gone", "protocol", "stomp", "client", c.client.addr, "error", err)
		return nil
	case errors.Is(err, socket.ErrDeadline):
		err = fmt.Errorf("no login within %s; send CONNECT, ending in a blank line and a NUL byte", loginTime)
	}
	c.server.Log.Warn("connection closed", "protocol", "stomp", "client", c.client.addr, "error", broker.ForLog(err))
	var headers []wire.Header
	if id, asked := c.frame.Lookup("receipt"); asked {
		headers = append(headers, wire.Header{Name: "receipt-id", Value: id})
	}
	if errors.Is(err, errVersion) {
		headers = append(headers, wire.Header{Name: "version", Value: wire.Versions})
	}
	return c.format.errorFrame(err.Error(), headers...)
}

// required returns the value of a header that the frame cannot do without.
func required(f *wire.Frame, name string) (string, error) {
	value := f.Get(name)
	if value == "" {
		return "", fmt.Errorf("%s needs the header %s", f.Command, name)
	}
	return value, nil
}
