// Package listen accepts connections for every protocol: binding, connection
// limits, the PROXY protocol and TLS. It knows nothing of what is then spoken.
// It is not API.
package listen

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"runtime/debug"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/time/rate"
)

const (
	localhost = "localhost"
	// handshakeTimeout covers the PROXY header and the TLS handshake together.
	handshakeTimeout = 10 * time.Second
	// warnEvery spaces out the warnings that a client can cause at will.
	warnEvery = 10 * time.Second
)

// A Policy is how a listener treats new connections.
type Policy struct {
	settings Settings
	certs    *certificates
	startTLS *certificates
}

// NewPolicy reads the certificates that s names.
func NewPolicy(s Settings) (p *Policy, err error) {
	p = &Policy{settings: s}
	if s.TLS != nil {
		p.certs, err = newCertificates(*s.TLS)
	} else if s.StartTLS != nil {
		p.startTLS, err = newCertificates(*s.StartTLS)
	}
	return p, err
}

// A Listener is the sockets of one address. Its connections outlive Close.
type Listener struct {
	sockets []*net.TCPListener
	policy  atomic.Pointer[Policy]
	log     *slog.Logger

	open    atomic.Int64
	refused atomic.Uint64

	fullWarning, acceptWarning, clientWarning rate.Sometimes
}

// Open binds the policy's address. Clients wait in the backlog until Serve.
func Open(p *Policy, log *slog.Logger) (*Listener, error) {
	l := &Listener{log: log}
	l.fullWarning.Interval, l.acceptWarning.Interval, l.clientWarning.Interval = warnEvery, warnEvery, warnEvery
	l.policy.Store(p)
	host, port, err := net.SplitHostPort(p.settings.Address)
	if err != nil {
		return nil, err
	}
	if !strings.EqualFold(host, localhost) {
		return l, l.bind(p.settings.Address)
	}
	if err := l.bind(net.JoinHostPort("127.0.0.1", port)); err != nil {
		return nil, err
	}
	// A machine may have no ::1. But if another program has that port there, it
	// would get the clients that dial localhost.
	err = l.bind(net.JoinHostPort("::1", strconv.Itoa(l.Addrs()[0].Port)))
	if errors.Is(err, errInUse) && port != "0" {
		l.Close()
		return nil, err
	}
	return l, nil
}

var errInUse = errors.New("is already in use")

func (l *Listener) bind(address string) error {
	socket, err := net.Listen("tcp", address)
	switch {
	case err == nil:
		l.sockets = append(l.sockets, socket.(*net.TCPListener))
		return nil
	case errors.Is(err, addressInUse):
		return fmt.Errorf("%s %w by another program", address, errInUse)
	case errors.Is(err, os.ErrPermission):
		return fmt.Errorf("this user may not listen on %s", address)
	case errors.Is(err, syscall.EADDRNOTAVAIL):
		return fmt.Errorf("%s is not an address of this machine", address)
	}
	return err
}

// SetPolicy applies p, which has the same address, to the connections to come.
func (l *Listener) SetPolicy(p *Policy) { l.policy.Store(p) }

// Policy returns the policy in force.
func (l *Listener) Policy() *Policy { return l.policy.Load() }

// Addrs returns the addresses that are bound.
func (l *Listener) Addrs() []*net.TCPAddr {
	addrs := make([]*net.TCPAddr, len(l.sockets))
	for i, socket := range l.sockets {
		addrs[i] = socket.Addr().(*net.TCPAddr)
	}
	return addrs
}

// Counts returns how many connections are open, and how many the limits refused.
func (l *Listener) Counts() (open int64, refused uint64) { return l.open.Load(), l.refused.Load() }

// Close stops accepting.
func (l *Listener) Close() {
	for _, socket := range l.sockets {
		socket.Close()
	}
}

// Serve calls handle, on a goroutine of its own, with each connection, which
// handle must see closed. Serve returns once the listener is closed and every
// handle has returned. Cancelling ctx ends the handshakes under way.
func (l *Listener) Serve(ctx context.Context, handle func(net.Conn)) {
	var running sync.WaitGroup
	for _, socket := range l.sockets {
		running.Go(func() {
			for c := l.accept(socket); c != nil; c = l.accept(socket) {
				running.Go(func() { l.serve(ctx, c, handle) })
			}
		})
	}
	running.Wait()
}

// accept returns nil once the socket is closed. Every other error passes, as a
// lack of descriptors does when a client leaves.
func (l *Listener) accept(socket *net.TCPListener) *conn {
	for {
		tcp, err := socket.AcceptTCP()
		if errors.Is(err, net.ErrClosed) {
			return nil
		}
		if err != nil {
			l.acceptWarning.Do(func() { l.log.Warn("cannot accept connections for now", "error", err) })
			time.Sleep(100 * time.Millisecond)
			continue
		}
		c := &conn{TCPConn: tcp, listener: l, remote: tcp.RemoteAddr()}
		refusal := l.admit()
		if refusal == "" {
			return c
		}
		l.refused.Add(1)
		l.fullWarning.Do(func() { l.log.Warn("connection refused", "client", c.remote, "error", refusal) })
		c.Close()
	}
}

// openInProcess counts the connections of every listener, since they draw on one
// supply of descriptors.
var openInProcess atomic.Int64

// admit counts a connection, and says why it must be closed, if it must.
func (l *Listener) admit() (refusal string) { return l.refusalAt(l.open.Add(1), openInProcess.Add(1)) }

// Full says why one more connection would be refused, or returns "".
func (l *Listener) Full() (refusal string) {
	return l.refusalAt(l.open.Load()+1, openInProcess.Load()+1)
}

// refusalAt keeps some descriptors back, so that clients cannot starve the journal of them.
func (l *Listener) refusalAt(open, total int64) string {
	if limit := l.Policy().settings.MaxConnections; limit > 0 && open > int64(limit) {
		return fmt.Sprintf("the listener holds %d connections; raise limits.connections or its max_connections", limit)
	}
	if limit := DescriptorLimit(); total > limit-min(limit/2, 256) {
		return fmt.Sprintf("the process may open only %d files; raise that limit (ulimit -n, LimitNOFILE)", limit)
	}
	return ""
}

func (l *Listener) serve(ctx context.Context, c *conn, handle func(net.Conn)) {
	defer func() {
		if panicked := recover(); panicked != nil {
			l.log.Error("a connection's handler panicked", "client", c.remote, "panic", panicked, "stack", string(debug.Stack()))
			c.Close()
		}
	}()
	ready, err := c.prepare(ctx, l.Policy(), l.log)
	if err == nil {
		handle(ready)
		return
	}
	if ctx.Err() == nil && !isHangUp(err) {
		l.clientWarning.Do(func() { l.log.Warn("connection dropped", "client", c.remote, "error", err) })
	}
	c.Close()
}
