// Package native is the listener for the hub's own protocol, which docs/native.md
// specifies. It only translates: what a request does is decided in core/broker.
// Package listener runs its connections. It is not API.
package native

import (
	"context"
	"net"

	"github.com/sluicemq/sluice/protocols/listener"
	"github.com/sluicemq/sluice/protocols/relay"
)

// A Server serves native clients. Its fields do not change once it is in use.
type Server struct {
	listener.Env
	// Recognize, if set, returns the name of the listener whose clients start with these bytes,
	// or "". A client that has dialled the wrong port is told the right one.
	Recognize func(firstBytes []byte) string
}

// Name is the protocol's key under listen.
const Name = "native"

func (s *Server) protocol() listener.Protocol[terms] {
	return listener.Protocol[terms]{
		Name:       Name,
		NewHandler: func(conn *listener.Conn) listener.Handler[terms] { return &connection{Conn: conn, server: s} },
	}
}

// ServeConn implements listener.Server.
func (s *Server) ServeConn(ctx context.Context, conn net.Conn) {
	s.protocol().ServeConn(ctx, s.Env, conn)
}

// Resume implements listener.Server.
func (s *Server) Resume(ctx context.Context, client *relay.Client) error {
	return s.protocol().Resume(ctx, s.Env, client)
}
