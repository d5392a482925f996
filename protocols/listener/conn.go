package listener

import (
	"crypto/tls"
	"log/slog"
	"net"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/refusal"
	"github.com/sluicemq/sluice/protocols/internal/socket"
)

// A Conn is the part of a connection that is the same for every protocol.
type Conn struct {
	Socket *socket.Conn
	// Core is the client's attachment to its virtual host, and nil until Handler.Start.
	Core *broker.Conn
	// ClientID is the one that the handshake gave. It is set with Core.
	ClientID string

	env        Env
	peer       peer
	protocol   string
	user       string // empty until the login
	closeFrame func(error) []byte
	closeReply []byte
}

// A peer is what is known of a client before it has sent a frame.
type peer struct {
	addr      net.Addr
	local     net.Addr                   // what it has reached, or nil
	tls       func() tls.ConnectionState // nil without TLS; valid once a byte has been read
	webSocket bool
	proxied   bool // addr is a proxy's, so loopback does not show that the client is local
}

func peerOf(conn net.Conn) peer {
	p := peer{addr: conn.RemoteAddr(), local: conn.LocalAddr()}
	if secure, ok := conn.(*tls.Conn); ok {
		p.tls = secure.ConnectionState
	}
	return p
}

// IsWebSocket reports whether the client came by ServeWebSocket. The serving node cannot
// tell for a relayed client, so a protocol that needs to know puts it in its terms.
func (c *Conn) IsWebSocket() bool { return c.peer.webSocket }

// MaxMessageSize returns limits.max_message_size, which a reload may change.
func (c *Conn) MaxMessageSize() int64 { return c.env.Broker.Limits().MaxMessageSize }

// Log returns a logger that names the protocol, the client and, after the login, the user.
func (c *Conn) Log() *slog.Logger {
	log := c.env.Log.With("protocol", c.protocol, "client", c.peer.addr.String())
	if c.user != "" {
		log = log.With("user", c.user)
	}
	return log
}

// Fail ends the connection from Handler.Encode. The client is sent the rest of what
// it is owed, and then the close frame for err.
func (c *Conn) Fail(err error) {
	c.Log().Warn("connection closed", "error", refusal.ForLog(err))
	c.Socket.ExpectCloseReply(c.closeReply)
	c.Core.CloseWith(c.closeFrame(err))
	c.Socket.Interrupt()
}

// keptScratch is how many elements of scratch space an idle connection keeps.
const keptScratch = 64

// ClearScratch empties a reusable slice, so that it keeps no read buffer or journal
// page in memory. It drops one that has grown large.
func ClearScratch[T any](scratch []T) []T {
	if cap(scratch) > keptScratch {
		return nil
	}
	clear(scratch[:cap(scratch)])
	return scratch[:0]
}
