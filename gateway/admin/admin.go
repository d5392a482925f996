// Package admin is the HTTP side of a hub: health checks, metrics and the API.
// It reaches messages only through broker sessions, as any client does, and
// knows no configuration file. The routes are the promise; the package is not API.
package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/flow"
	"github.com/sluicemq/sluice/distribution/download"
	"github.com/sluicemq/sluice/gateway/cluster"
	"github.com/sluicemq/sluice/gateway/console"
	"github.com/sluicemq/sluice/gateway/internal/listen"
	"github.com/sluicemq/sluice/internal/api"
)

const (
	// stallTimeout is how long a client may take over a request's head, or
	// between two parts of a body.
	stallTimeout = 10 * time.Second
	// answerTimeout covers the longest wait and then the largest answer.
	answerTimeout = 10 * time.Minute
	maxHeaderSize = 64 << 10
)

// A Hub is what the server shows and drives. It never changes once published.
type Hub struct {
	Broker    *broker.Broker
	Cluster   *cluster.Node // nil on a single node
	WebSocket http.Handler
	Flows     []Flow
	Listeners []Listener
	// Data is the data folder, where an import waits while it is checked.
	Data string
	// Guest says that the user called guest is the built-in one.
	Guest bool

	Control Control
	Level   *slog.LevelVar
	// Steps and Definitions answer for the present, which a change of one definition alters without a new Hub.
	Steps       func() []Step
	Definitions Definitions
}

// A Flow is a flow with its place, and its ends as they may be shown.
type Flow struct {
	*flow.Flow
	VHost, Name, From, To string
	// SetStopped stops or starts it for good. It needs the reloading lock.
	SetStopped func(stopped bool) error
	// Copies is nil unless the flow downloads files.
	Copies *download.Copies
}

// A Listener is a listener with what it speaks and its configured address.
type Listener struct {
	*listen.Listener
	Protocol, Address string
}

// A Server answers on the connections that it is handed.
type Server struct {
	users   *access.Directory
	version string
	log     *slog.Logger
	// reloading keeps a request from starting a flow that is being replaced.
	reloading sync.Locker

	hub       atomic.Pointer[Hub]
	peers     atomic.Pointer[peers]        // nil on a single node
	node      atomic.Pointer[cluster.Node] // likewise
	tokens    tokens
	receivers receivers
	changes   changes
	sampler   sampler
	started   time.Time

	http     *http.Server
	incoming handover
	stopping context.Context
	stop     context.CancelFunc
	running  sync.WaitGroup
}

// New returns a server that is alive, but not ready until Publish. The caller
// holds reloading while it replaces flows.
func New(users *access.Directory, reloading sync.Locker, version string, log *slog.Logger) *Server {
	s := &Server{users: users, reloading: reloading, version: version, log: log, started: time.Now()}
	s.stopping, s.stop = context.WithCancel(context.Background())
	s.incoming = handover{conns: make(chan net.Conn), closed: make(chan struct{})}

	mux := http.NewServeMux()
	console.Register(mux)
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "alive") })
	mux.HandleFunc("GET /readyz", s.serveReadiness)
	mux.Handle("GET /metrics", s.metrics())
	mux.HandleFunc("GET /ws", s.serveWebSocket)
	mux.Handle(api.Prefix+"/", s.api())
	mux.HandleFunc("GET /api/overview", s.rabbit(s.rabbitOverview))
	mux.HandleFunc("GET /api/queues", s.rabbit(s.rabbitQueues))
	mux.HandleFunc("GET /api/queues/", s.rabbit(s.rabbitQueues))
	s.http = &http.Server{
		Handler:        withSafeHeaders(s.peerRoutes(mux)),
		ConnContext:    markPeers,
		ReadTimeout:    stallTimeout,
		WriteTimeout:   answerTimeout,
		IdleTimeout:    2 * time.Minute,
		MaxHeaderBytes: maxHeaderSize,
		ErrorLog:       slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	s.running.Go(func() { _ = s.http.Serve(&s.incoming) }) // it ends only by Shutdown
	s.running.Go(s.keepSampling)
	return s
}

// Publish makes the server ready, or shows it the hub after a reload.
func (s *Server) Publish(hub *Hub) { s.hub.Store(hub) }

// ReadyWith makes readiness depend on a cluster, from before the first Publish.
func (s *Server) ReadyWith(node *cluster.Node) { s.node.Store(node) }

// Accept takes over a connection, and returns without waiting for its end.
func (s *Server) Accept(conn net.Conn) {
	select {
	case s.incoming.conns <- conn:
	case <-s.incoming.closed:
		conn.Close()
	}
}

// Drain makes the server not ready, and ends waits and WebSockets.
func (s *Server) Drain() { s.stop() }

// Shutdown drains, lets requests finish until ctx ends, and gives leased messages back.
func (s *Server) Shutdown(ctx context.Context) {
	s.Drain()
	if s.http.Shutdown(ctx) != nil {
		s.http.Close()
	}
	s.running.Wait()
	s.receivers.closeAll()
	if p := s.peers.Load(); p != nil {
		p.transport.CloseIdleConnections()
	}
}

// published returns the hub, or why there is none to use.
func (s *Server) published() (*Hub, error) {
	hub, node := s.hub.Load(), s.node.Load()
	switch {
	case s.stopping.Err() != nil:
		return nil, errors.New("the hub is stopping")
	case hub == nil && node != nil:
		return nil, cmp.Or(node.Ready(), errors.New("the hub is starting"))
	case hub == nil:
		return nil, errors.New("the hub is starting, and still reads its journal")
	}
	return hub, nil
}

// readiness returns why clients cannot be served.
func (s *Server) readiness() error {
	hub, err := s.published()
	if node := s.node.Load(); node != nil {
		err = cmp.Or(node.Ready(), err)
	}
	if err == nil && hub.Broker.Ready() != nil {
		err = errors.New("a virtual host is recovering; the log has the cause")
	}
	return err
}

func (s *Server) serveReadiness(w http.ResponseWriter, _ *http.Request) {
	if err := s.readiness(); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ready")
}

func (s *Server) serveWebSocket(w http.ResponseWriter, r *http.Request) {
	hub, err := s.published()
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	// http.Server forgets a connection once it is hijacked.
	s.running.Add(1)
	defer s.running.Done()
	ctx, cancel := s.untilStopping(r.Context())
	defer cancel()
	hub.WebSocket.ServeHTTP(w, r.WithContext(ctx))
}

func (s *Server) untilStopping(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	forget := context.AfterFunc(s.stopping, cancel)
	return ctx, func() { forget(); cancel() }
}

func withSafeHeaders(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", "default-src 'none'; frame-ancestors 'none'")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		next.ServeHTTP(w, r)
	})
}

// A handover is the net.Listener through which Accept feeds the http.Server.
type handover struct {
	conns  chan net.Conn
	closed chan struct{}
}

func (h *handover) Accept() (net.Conn, error) {
	select {
	case conn := <-h.conns:
		return conn, nil
	case <-h.closed:
		return nil, net.ErrClosed
	}
}

// Close is called once, by http.Server.
func (h *handover) Close() error   { close(h.closed); return nil }
func (h *handover) Addr() net.Addr { return &net.TCPAddr{} }
