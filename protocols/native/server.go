// Package native is the listener for the hub's own protocol, which docs/native.md
// specifies. It only translates: what a request does is decided in core/broker.
// It is not API.
package native

import (
	"context"
	"log/slog"
	"net"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/protocols/internal/duplex"
	"github.com/sluicemq/sluice/protocols/relay"
)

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
	var done func()
	c.socket, done = duplex.Open(ctx, conn, s.Broker, c.beforeRead)
	defer done()

	switch t, passage, err := c.open(ctx); {
	case err != nil:
		c.refuse(ctx, err)
	case passage == nil:
		c.serve(ctx, t)
	default:
		if err := passage.Forward(ctx, c.socket, t.silence()); err != nil && passage.Answered() {
			_ = c.socket.Write(closeFrame(codeOf(err), err.Error())) // The connection is over either way.
		} else if err != nil {
			c.refuse(ctx, err)
		}
	}
}

// Resume implements relay.Resumer.
func (s *Server) Resume(ctx context.Context, a *relay.Client) error {
	t, err := relay.TermsOf[terms](a)
	if err != nil {
		return err
	}
	c := &connection{server: s, conn: a, core: a.Core}
	var done func()
	c.socket, done = duplex.Open(ctx, a, s.Broker, c.beforeRead)
	defer done()
	c.serve(ctx, t)
	return nil
}

// refuse ends a connection that has had no Welcome.
func (c *connection) refuse(ctx context.Context, err error) {
	c.socket.LimitWrites()
	if finish := c.farewell(ctx, err); finish != nil {
		_ = c.socket.Write(append(preamble(), finish...)) // The connection is over either way.
	}
}

func (c *connection) serve(ctx context.Context, t terms) {
	defer c.core.Close()
	if err := c.welcome(t); err != nil {
		c.core.Close()
		c.refuse(ctx, err)
		return
	}
	duplex.Protocol{
		Read: func() error {
			err := c.read()
			c.queueAnswers()
			return err
		},
		Write:     c.writeAll,
		Farewell:  func(err error) []byte { return c.farewell(ctx, err) },
		Dismissal: func(err error) []byte { return closeFrame(codeOf(err), err.Error()) },
	}.Serve(c.socket, c.core)
}
