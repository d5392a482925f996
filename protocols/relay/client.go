package relay

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/protocols/internal/socket"
)

// An Client is a client that another node has passed on. As a net.Conn it stands
// for the client's own socket, just after the handshake.
type Client struct {
	*stream
	Core    *broker.Conn
	Options broker.ConnOptions

	terms []byte
	stop  context.CancelFunc
}

// A Resumer is a listener that can take up a connection after its handshake.
type Resumer interface {
	// Resume returns when the connection has ended, with an error only if it could not begin.
	Resume(ctx context.Context, a *Client) error
}

// Serve takes a stream of Service, attaches its client, and hands that to the
// listener for its protocol.
func Serve(ctx context.Context, conn net.Conn, b *broker.Broker, users *access.Directory, resumerFor func(protocol string) Resumer) error {
	defer conn.Close()
	a := &Client{stream: &stream{Conn: conn}}
	keep := context.AfterFunc(ctx, func() { conn.Close() })
	request, err := a.readChunk()
	if !keep() || err != nil {
		return nil // the other node tries again
	}
	t, err := decode[handoff](request)
	if err != nil {
		return err
	}
	a.Options, a.terms = t.options(users), t.Terms
	switch {
	case resumerFor(t.Protocol) == nil:
		err = fmt.Errorf("the serving node does not speak %s", t.Protocol)
	case a.Options.User == nil:
		err = fmt.Errorf("the serving node has no user %q; give all nodes the same configuration", t.User)
	default:
		a.Core, err = b.Connect(a.Options)
	}
	if err != nil {
		refusal := broker.Error{Code: broker.CodeOf(err), Text: err.Error()}
		if refusal.Code == 0 {
			refusal.Code = broker.Forbidden
		}
		_, _ = a.Write(encode(refusal)) // it is closed either way
		return nil
	}
	defer a.Core.Close()
	if _, err := a.Write(encode(broker.Error{})); err != nil {
		return nil
	}
	ctx, a.stop = context.WithCancel(ctx)
	defer a.stop()
	return resumerFor(t.Protocol).Resume(ctx, a)
}

// TermsOf returns what the other node gave to Connect.
func TermsOf[Terms any](a *Client) (Terms, error) { return decode[Terms](a.terms) }

// Answer replies to one Ask. If the other node has gone, it reports that itself.
func Answer[Reply any](a *Client, reply func(request []byte) Reply) {
	if request, err := a.readChunk(); err == nil {
		_, _ = a.Write(encode(reply(request)))
	}
}

// Read ends the context of Resume when the other node is stopping.
func (a *Client) Read(b []byte) (int, error) {
	n, err := a.stream.Read(b)
	switch {
	case errors.Is(err, socket.ErrInterrupted):
		a.Core.Excuse()
		a.stop()
	case errors.Is(err, io.ErrUnexpectedEOF):
		a.Core.Excuse()
	}
	return n, err
}

// RemoteAddr returns the client's own address.
func (a *Client) RemoteAddr() net.Addr {
	address, _ := netip.ParseAddrPort(a.Options.Remote) // what does not parse is not loopback
	return net.TCPAddrFromAddrPort(address)
}
