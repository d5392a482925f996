package listen

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/pires/go-proxyproto"
)

// A conn is an accepted socket. It embeds the TCPConn itself, and not an
// interface, so that net.Buffers still leave in one system call.
type conn struct {
	*net.TCPConn
	listener *Listener
	remote   net.Addr
	early    []byte // read together with the PROXY header
	closed   atomic.Bool
}

func (c *conn) RemoteAddr() net.Addr { return c.remote }

// StartTLS returns what to shake hands with when the client asks for TLS, or nil.
func (c *conn) StartTLS() *tls.Config {
	if certs := c.listener.Policy().startTLS; certs != nil {
		return certs.current(c.listener.log)
	}
	return nil
}

func (c *conn) Read(b []byte) (int, error) {
	if len(c.early) == 0 {
		return c.TCPConn.Read(b)
	}
	n := copy(b, c.early)
	c.early = c.early[n:]
	return n, nil
}

// WriteTo hides the TCPConn's, which would skip the early bytes.
func (c *conn) WriteTo(w io.Writer) (int64, error) { return io.Copy(w, struct{ io.Reader }{c}) }

func (c *conn) Close() error {
	if closedBefore := c.closed.Swap(true); !closedBefore {
		c.listener.open.Add(-1)
		openInProcess.Add(-1)
	}
	return c.TCPConn.Close()
}

// prepare reads the PROXY header and shakes hands, as far as p asks for them.
func (c *conn) prepare(ctx context.Context, p *Policy, log *slog.Logger) (net.Conn, error) {
	peer := c.remote.(*net.TCPAddr).AddrPort().Addr().Unmap().WithZone("")
	proxied := slices.ContainsFunc(p.settings.Proxies, func(n Network) bool { return n.Contains(peer) })
	if !proxied && p.certs == nil {
		return c, nil
	}
	defer context.AfterFunc(ctx, func() { c.Close() })()
	if err := c.SetDeadline(time.Now().Add(handshakeTimeout)); err != nil {
		return nil, err
	}
	var ready net.Conn = c
	if proxied {
		if err := c.readProxyHeader(); err != nil {
			return nil, fmt.Errorf("the address is in proxies, so it must send a PROXY header: %w", err)
		}
	}
	if p.certs != nil {
		secure := tls.Server(c, p.certs.current(log))
		if err := secure.HandshakeContext(ctx); err != nil {
			return nil, fmt.Errorf("this listener speaks TLS, and the handshake failed: %w", err)
		}
		ready = secure
	}
	return ready, c.SetDeadline(time.Time{})
}

func (c *conn) readProxyHeader() error {
	r := bufio.NewReader(c.TCPConn)
	if _, err := r.Peek(1); err != nil {
		return err
	}
	header, err := proxyproto.Read(r)
	if err != nil {
		return err
	}
	// A proxy's own health check names no client.
	if source, ok := header.SourceAddr.(*net.TCPAddr); ok && header.Command.IsProxy() {
		c.remote = source
	}
	early, err := r.Peek(r.Buffered())
	c.early = bytes.Clone(early)
	return err
}

// isHangUp recognises a port check, which is not worth a log line.
func isHangUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET)
}
