// Package httpapi is the plumbing that the hub's HTTP APIs share: a server that is handed
// its connections, deadlines for long bodies, error answers and common parameters.
// It knows no route, no login and no cluster. It is not API.
package httpapi

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"
)

const (
	// stallTimeout is how long a client may take over a request's head, or over a
	// body that is not read through Call.Body.
	stallTimeout = 10 * time.Second
	// AnswerTimeout covers the longest wait for messages and then the largest answer.
	AnswerTimeout = 10 * time.Minute
	maxHeaderSize = 64 << 10
)

// A Server serves HTTP on connections that something else has accepted.
type Server struct {
	http     *http.Server
	incoming connQueue
	running  sync.WaitGroup
}

// NewServer returns a running server. Call Shutdown in the end.
func NewServer(handler http.Handler, log *slog.Logger) *Server {
	s := &Server{
		http: &http.Server{
			Handler:        handler,
			ReadTimeout:    stallTimeout,
			WriteTimeout:   AnswerTimeout,
			IdleTimeout:    2 * time.Minute,
			MaxHeaderBytes: maxHeaderSize,
			ErrorLog:       slog.NewLogLogger(log.Handler(), slog.LevelWarn),
		},
		incoming: connQueue{conns: make(chan net.Conn), closed: make(chan struct{})},
	}
	s.running.Go(func() { _ = s.http.Serve(&s.incoming) }) // it ends only by Shutdown
	return s
}

// Accept takes over a connection, and returns without waiting for its end.
func (s *Server) Accept(conn net.Conn) {
	select {
	case s.incoming.conns <- conn:
	case <-s.incoming.closed:
		conn.Close()
	}
}

// Shutdown lets requests finish until ctx ends, and then closes their connections.
func (s *Server) Shutdown(ctx context.Context) {
	if s.http.Shutdown(ctx) != nil {
		s.http.Close()
	}
	s.running.Wait()
}

// A connQueue is the net.Listener through which Server.Accept feeds the http.Server.
type connQueue struct {
	conns  chan net.Conn
	closed chan struct{}
}

func (q *connQueue) Accept() (net.Conn, error) {
	select {
	case conn := <-q.conns:
		return conn, nil
	case <-q.closed:
		return nil, net.ErrClosed
	}
}

// Close is called once, by http.Server.
func (q *connQueue) Close() error   { close(q.closed); return nil }
func (q *connQueue) Addr() net.Addr { return &net.TCPAddr{} }
