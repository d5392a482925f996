// Package amqp is the AMQP 0-9-1 listener, with RabbitMQ's extensions and reply
// codes. It translates between frames and core/broker, which has all messaging
// semantics. It accepts no sockets and sets up no TLS. It is not API.
//
// A connection has two goroutines. The reader acts on frames, and queues its
// answers in the broker's outbox, which holds each back until what it confirms
// is on disk. The writer drains that outbox.
package amqp

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"sync"
	"time"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/protocols/amqp/internal/wire"
	"github.com/sluicemq/sluice/protocols/internal/socket"
	"github.com/sluicemq/sluice/protocols/relay"
)

// Settings are what the hub proposes to clients. A zero field means its default.
type Settings struct {
	MaxChannels int           `yaml:"max_channels" default:"2047" doc:"How many channels a connection may have, up to 65535."`
	Heartbeat   time.Duration `yaml:"heartbeat" default:"60s" doc:"The heartbeat interval proposed to clients, in whole seconds. A client's own choice wins."`
	Product     string        `yaml:"product" default:"Sluice" doc:"The product name that clients are told. Set RabbitMQ for a program that insists on it."`
}

const (
	defaultMaxChannels = 2047
	defaultHeartbeat   = time.Minute
)

// Validate checks that the settings fit the protocol's fields.
func (s Settings) Validate() error {
	switch {
	case s.MaxChannels < 0 || s.MaxChannels > math.MaxUint16:
		return fmt.Errorf("max_channels: must be from 1 to %d", math.MaxUint16)
	case s.Heartbeat < 0 || s.Heartbeat > math.MaxUint16*time.Second || s.Heartbeat%time.Second != 0:
		return fmt.Errorf("heartbeat: must be whole seconds, from 1s to %ds", math.MaxUint16)
	case len(s.Product) > wire.MaxShortString:
		return fmt.Errorf("product: must be at most %d bytes", wire.MaxShortString)
	}
	return nil
}

// A Server serves AMQP connections. Its fields must not change once it does.
type Server struct {
	Broker   *broker.Broker
	Users    *access.Directory
	Log      *slog.Logger
	Settings Settings
	// Version is the hub's release. Clients are told the three numbers in it.
	Version string
	// Cluster is nil on a single node.
	Cluster relay.Cluster
}

// ServeConn serves one client, and returns when the connection has ended and
// conn is closed. Cancelling ctx closes it with the reply code 320.
func (s *Server) ServeConn(ctx context.Context, conn net.Conn) {
	c := &connection{server: s, terms: terms{FrameMax: loginFrameMax}, arrival: s.Broker.Arrival()}
	defer c.arrival.Release()
	c.socket = socket.New(conn, c.flush)
	defer c.socket.Close()
	defer context.AfterFunc(ctx, c.socket.Interrupt)()
	log := s.logOf(conn)

	switch tunnel, err := c.open(ctx, conn); {
	case err != nil:
		if refusal := c.explain(ctx, err); refusal != nil {
			log.Warn("connection refused", "error", refusal.Error())
			_ = c.socket.Write(c.goodbye(refusal, c.method)) // it is closed either way
		}
	case tunnel != nil:
		if err := tunnel.Forward(ctx, c.socket, c.silence()); err != nil {
			_ = c.socket.Write(c.goodbye(asProtocolError(err), 0)) // it is closed either way
		} else if ctx.Err() != nil {
			c.expectCloseOk()
		}
	default:
		c.serve(ctx, log)
	}
}

// Resume implements relay.Resumer.
func (s *Server) Resume(ctx context.Context, a *relay.Client) (err error) {
	c := &connection{server: s, core: a.Core, user: a.Options.User.Name(), arrival: s.Broker.Arrival()}
	defer c.arrival.Release()
	if c.terms, err = relay.TermsOf[terms](a); err != nil {
		return err
	}
	c.socket = socket.New(a, c.flush)
	defer c.socket.Close()
	defer context.AfterFunc(ctx, c.socket.Interrupt)()
	c.serve(ctx, s.logOf(a))
	return nil
}

func (s *Server) logOf(conn net.Conn) *slog.Logger {
	return s.Log.With("protocol", "amqp", "client", conn.RemoteAddr().String())
}

// serve starts with connection.open-ok.
func (c *connection) serve(ctx context.Context, log *slog.Logger) {
	c.reply(c.begin(0, wire.ConnectionOpenOk).ShortString(""))
	if c.socket.SetIdleTimeout(c.silence()); c.Heartbeat > 0 {
		c.socket.StartHeartbeats(c.Heartbeat/2, []byte(wire.Heartbeat))
	}
	var writing sync.WaitGroup
	writing.Go((&writer{conn: c}).run)
	defer c.core.Close() // even after a panic, so that the writer ends
	err := c.read(ctx)
	c.sendConfirms()
	var last []byte
	if errors.Is(err, errClientClosed) {
		last = wire.Begin(nil, 0, wire.ConnectionCloseOk).End()
	} else if protocolErr := c.explain(ctx, err); protocolErr != nil {
		if last = c.goodbye(protocolErr, c.method); ctx.Err() == nil {
			log.Warn("connection closed", "user", c.user, "error", protocolErr.Error())
		}
	}
	c.core.CloseWith(last)
	// A slow disk must not use up the time for the last writes. The writer reports a failed one.
	_ = c.core.Sync()
	c.socket.LimitWrites()
	writing.Wait()
	if errors.Is(err, errClientClosed) {
		c.awaitHangUp()
	}
}

// goodbye returns a connection.close, and has the socket wait for its answer.
func (c *connection) goodbye(reason *wire.Error, failed wire.Method) []byte {
	c.expectCloseOk()
	return reason.AppendClose(nil, 0, failed)
}

func (c *connection) expectCloseOk() {
	c.socket.ExpectCloseReply(wire.Begin(nil, 0, wire.ConnectionCloseOk).End())
}

// explain returns what to tell a client whose connection ends with err, or nil
// if the network has failed.
func (c *connection) explain(ctx context.Context, err error) *wire.Error {
	if protocolErr := asProtocolError(err); protocolErr != nil {
		return protocolErr
	}
	c.method = 0
	switch {
	case errors.Is(err, errOtherProtocol):
	case ctx.Err() != nil:
		return wire.Errorf(wire.ConnectionForced, "the hub is stopping")
	case errors.Is(err, socket.ErrDeadline), errors.Is(err, context.DeadlineExceeded):
		return wire.Errorf(wire.ConnectionForced, "the client did not log in within %s", loginTime)
	case errors.Is(err, socket.ErrIdle):
		return wire.Errorf(wire.ConnectionForced, "%v", err)
	}
	return nil
}

var replyCodes = map[broker.Code]wire.Code{
	broker.NotFound:    wire.NotFound,
	broker.Forbidden:   wire.AccessRefused,
	broker.Locked:      wire.ResourceLocked,
	broker.Invalid:     wire.PreconditionFailed,
	broker.TooLarge:    wire.PreconditionFailed,
	broker.Full:        wire.PreconditionFailed,
	broker.NoSpace:     wire.ResourceError,
	broker.Unavailable: wire.ConnectionForced,
}

// asProtocolError returns the reply for the codec's or the broker's error, and nil for any other.
func asProtocolError(err error) *wire.Error {
	if code := broker.CodeOf(err); code != 0 {
		return &wire.Error{Code: replyCodes[code], Reason: err.Error()}
	}
	protocolErr, _ := errors.AsType[*wire.Error](err)
	return protocolErr
}
