// Package peer is the one port that the nodes of a cluster share. It carries the
// embedded NATS server's routes, and streams of the hub's own, all under mutual TLS
// that is keyed from the cluster's secret. A stream fails within seconds when its
// far end dies, freezes or is cut off. A Method is the one way in which a node asks
// another for something. The other streams carry what belongs to a client: a relayed
// connection, or a forwarded HTTP request. It is not API.
package peer

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"io"
	"log/slog"
	"net"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/sluicemq/sluice/gateway/internal/listen"
)

// A connection's first byte says what it is.
const (
	routeMark = 0x16 // the start of a TLS handshake, with which NATS opens a route
	ownMark   = 'S'  // TLS follows, and then a hello
)

// openTimeout bounds the opening of a connection, on either side.
const openTimeout = 3 * time.Second

const (
	// maxUnauthenticated bounds the connections that have not proved to the port that they hold
	// the secret. A route never does, as its TLS is the NATS server's, but a node needs few.
	maxUnauthenticated = 1024
	// descriptorsEach is the share of the open-file limit that allows one of those. A route
	// takes seven, with its inner sockets and the kernel's pipes, and the journal needs some too.
	descriptorsEach = 16
	// maxOpening is how many streams a node opens to another at a time, so that the
	// largest cluster stays below maxUnauthenticated when all its clients connect at once.
	maxOpening = 64
)

// A hello opens a stream or, with no service, a link. One byte answers it.
type hello struct {
	Link    linkID
	Service [16]byte
}

// A Port listens for other nodes and dials them. It is safe for concurrent use.
type Port struct {
	listener     net.Listener
	tls          *tls.Config
	log          *slog.Logger
	silenceLimit time.Duration

	unauthenticated chan struct{} // holds one for each
	fullWarning     rate.Sometimes

	open    context.Context
	close   context.CancelFunc
	running sync.WaitGroup

	mu       sync.Mutex
	routes   string
	passed   map[string]net.Conn // the routes, by the address from which the NATS server sees each come
	services map[[16]byte]func(net.Conn)
	accepted map[linkID]*link
	dialled  map[string]*link // by address
}

// Listen binds the address and serves it until Close.
func Listen(address, secret string, log *slog.Logger) (*Port, error) {
	return bind(address, secret, log, maxSilence, min(maxUnauthenticated, listen.DescriptorLimit()/descriptorsEach))
}

func bind(address, secret string, log *slog.Logger, silenceLimit time.Duration, limit int64) (*Port, error) {
	config, err := secure(secret)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	p := &Port{
		listener: listener, tls: config, log: log, silenceLimit: silenceLimit,
		unauthenticated: make(chan struct{}, limit), fullWarning: rate.Sometimes{Interval: 10 * time.Second},
		services: map[[16]byte]func(net.Conn){}, accepted: map[linkID]*link{}, dialled: map[string]*link{}, passed: map[string]net.Conn{},
	}
	p.open, p.close = context.WithCancel(context.Background())
	p.running.Go(p.accept)
	return p, nil
}

// Addr returns the address that is bound.
func (p *Port) Addr() net.Addr { return p.listener.Addr() }

// TLS returns the settings for both ends of a NATS route.
func (p *Port) TLS() *tls.Config { return p.tls.Clone() }

// PassRoutesTo names the loopback address on which the NATS server takes routes.
func (p *Port) PassRoutesTo(address string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.routes = address
}

// CloseRoutes breaks the accepted routes that match. from is the address from which the NATS server sees one come.
func (p *Port) CloseRoutes(matches func(from string) bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for from, inner := range p.passed {
		if matches(from) {
			inner.Close()
		}
	}
}

// Handle gives serve each stream that is opened for a service, whose name has up
// to 16 bytes. It is called on a goroutine of its own, and must close the stream.
func (p *Port) Handle(service string, serve func(net.Conn)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.services[serviceOf(service)] = serve
}

func serviceOf(name string) (service [16]byte) {
	copy(service[:], name)
	return service
}

// Close breaks all routes and streams, and waits for the handlers.
func (p *Port) Close() error {
	p.mu.Lock()
	p.close()
	p.mu.Unlock()
	err := p.listener.Close()
	p.running.Wait()
	if errors.Is(err, net.ErrClosed) {
		return nil
	}
	return err
}

func (p *Port) accept() {
	for {
		conn, err := p.listener.Accept()
		if err == nil {
			p.acceptOne(conn)
			continue
		}
		select {
		case <-p.open.Done():
			return
		case <-time.After(time.Second):
			p.log.Warn("cannot accept a connection on cluster.listen", "error", err)
		}
	}
}

func (p *Port) acceptOne(conn net.Conn) {
	select {
	case p.unauthenticated <- struct{}{}:
		p.running.Go(func() { p.dispatch(conn) })
	default:
		p.fullWarning.Do(func() {
			p.log.Warn("refused a connection to cluster.listen, which holds too many that have not authenticated; let only the other nodes reach it",
				"client", conn.RemoteAddr().String(), "limit", cap(p.unauthenticated))
		})
		conn.Close()
	}
}

func (p *Port) dispatch(conn net.Conn) {
	release := sync.OnceFunc(func() { <-p.unauthenticated })
	defer release()
	defer context.AfterFunc(p.open, func() { conn.Close() })()
	conn.SetDeadline(time.Now().Add(openTimeout))
	var mark [1]byte
	_, err := io.ReadFull(conn, mark[:])
	switch {
	case err != nil:
	case mark[0] == routeMark:
		err = p.passRoute(conn)
	case mark[0] == ownMark:
		err = p.admit(tls.Server(&bulk{Conn: conn}, p.tls), release)
		if err == nil {
			return
		}
	default:
		err = errors.New("this port is for the other nodes, and clients use those under listen")
	}
	conn.Close()
	if err != nil {
		p.log.Debug("refused a connection to cluster.listen", "client", conn.RemoteAddr().String(), "error", err)
	}
}

// passRoute copies between two TCP sockets, which Linux does inside the kernel.
func (p *Port) passRoute(conn net.Conn) error {
	p.mu.Lock()
	routes := p.routes
	p.mu.Unlock()
	if routes == "" {
		return errors.New("storage has not started yet")
	}
	inner, err := net.DialTimeout("tcp", routes, openTimeout)
	if err != nil {
		return err
	}
	defer inner.Close()
	from := inner.LocalAddr().String()
	p.mu.Lock()
	p.passed[from] = inner
	p.mu.Unlock()
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.passed, from)
	}()
	if _, err := inner.Write([]byte{routeMark}); err != nil {
		return err
	}
	conn.SetDeadline(time.Time{})
	copyAll := func(to, from net.Conn) {
		_, _ = io.Copy(to, from) // NATS reports what becomes of its routes
		to.Close()
		from.Close()
	}
	p.running.Go(func() { copyAll(conn, inner) })
	copyAll(inner, conn)
	return nil
}

// admit returns nil once something else owns conn.
func (p *Port) admit(conn *tls.Conn, authenticated func()) error {
	var h hello
	if err := binary.Read(conn, binary.BigEndian, &h); err != nil {
		return err
	}
	authenticated()
	isLink := h.Service == [16]byte{}
	p.mu.Lock()
	l, serve := p.accepted[h.Link], p.services[h.Service]
	if isLink {
		l = p.newLink(h.Link)
		p.accepted[h.Link] = l
	}
	p.mu.Unlock()
	if l == nil || !isLink && serve == nil {
		return errors.New("the link has been lost, or this node does not offer that service yet")
	}
	// A failure of either shows at the next use.
	_, _ = conn.Write([]byte{0})
	_ = conn.SetDeadline(time.Time{})
	if !isLink {
		serve(l.newStream(conn))
		return nil
	}
	p.watch(l, conn, func() { delete(p.accepted, h.Link) })
	return nil
}
