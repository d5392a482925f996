// Package native is the listener for the hub's own protocol, which docs/native.md
// specifies. It only translates: what a request does is decided in core/broker.
// It is not API.
package native

import (
	"context"
	"log/slog"
	"net"
	"time"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/protocols/internal/socket"
	"github.com/sluicemq/sluice/protocols/relay"
)

// answerTime is how long an ending connection waits for the disk and for the
// client before its last writes are given a deadline.
const answerTime = 10 * time.Second

// A Server serves native clients. Its fields do not change once it is in use.
type Server struct {
	Broker *broker.Broker
	Users  *access.Directory
	Log    *slog.Logger
	// Implied, if not nil, is the user of a client that gives no login. It is for
	// clients inside the process.
	Implied *access.User
	// Cluster is nil on a single node.
	Cluster relay.Cluster
}

// ServeConn serves one client and closes conn. When ctx is cancelled the client
// gets the answers that it is owed, and then a Close that says why.
func (s *Server) ServeConn(ctx context.Context, conn net.Conn) {
	c := &connection{server: s, conn: conn}
	arrival := s.Broker.Arrival()
	defer arrival.Release()
	c.socket = socket.New(conn, c.beforeRead)
	c.socket.Bound(arrival.Hold)
	defer c.socket.Close()
	defer context.AfterFunc(ctx, c.socket.Interrupt)()

	switch t, passage, err := c.open(ctx); {
	case err != nil:
		c.refuse(ctx, err)
	case passage == nil:
		c.serve(ctx, t)
	default:
		if err := passage.Carry(ctx, c.socket, t.silence()); err != nil && passage.Begun() {
			_ = c.socket.Write(closeFrame(codeOf(err), err.Error())) // The connection is over either way.
		} else if err != nil {
			c.refuse(ctx, err)
		}
	}
}

// Resume implements relay.Resumer.
func (s *Server) Resume(ctx context.Context, a *relay.Arrival) error {
	t, err := relay.TermsOf[terms](a)
	if err != nil {
		return err
	}
	c := &connection{server: s, conn: a, core: a.Core}
	arrival := s.Broker.Arrival()
	defer arrival.Release()
	c.socket = socket.New(a, c.beforeRead)
	c.socket.Bound(arrival.Hold)
	defer c.socket.Close()
	defer context.AfterFunc(ctx, c.socket.Interrupt)()
	c.serve(ctx, t)
	return nil
}

// refuse ends a connection that has had no Welcome.
func (c *connection) refuse(ctx context.Context, err error) {
	c.socket.Ending()
	if last := c.farewell(ctx, err); last != nil {
		_ = c.socket.Write(append(preamble(), last...)) // The connection is over either way.
	}
}

func (c *connection) serve(ctx context.Context, t terms) {
	defer c.core.Close()
	if err := c.welcome(t); err != nil {
		c.core.Close()
		c.refuse(ctx, err)
		return
	}
	read, written := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(written)
		c.write(read)
	}()
	err := c.read()
	close(read)
	c.handOverAnswers()
	if c.core.Err() == nil { // Otherwise the writer gives core's reason.
		c.core.CloseWith(c.farewell(ctx, err))
	}
	select {
	case <-written:
	case <-time.After(answerTime):
		c.socket.Ending()
		<-written
	}
}
