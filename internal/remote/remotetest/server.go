// Package remotetest runs FTP, FTPS and SFTP servers inside a test, on
// loopback, over a temporary folder. It is not API.
package remotetest

import (
	"crypto/tls"
	"encoding/pem"
	"io"
	"net"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
)

// The one account that the servers have.
const (
	User     = "tester"
	Password = "s3cret-word"
)

// A Server stops when its test ends.
type Server struct {
	// URL names the folder Dir, without user or password.
	URL, Dir string
	// CAFile verifies an FTPS server, and HostKey an SFTP server.
	CAFile, HostKey string

	listener net.Listener
	running  sync.WaitGroup
	budget   atomic.Int64
	locked   atomic.Bool

	mu    sync.Mutex
	down  bool
	conns map[io.Closer]bool
}

func listen(t testing.TB) *Server {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	s := &Server{Dir: t.TempDir(), listener: listener, conns: map[io.Closer]bool{}}
	t.Cleanup(func() {
		_ = listener.Close()
		s.SetDown(true)
		s.running.Wait()
	})
	return s
}

func (s *Server) serve(session func(net.Conn)) {
	s.running.Go(func() {
		for {
			conn, err := s.listener.Accept()
			if err != nil {
				return
			}
			s.running.Go(func() {
				defer s.track(conn)()
				session(conn)
			})
		}
	})
}

// track lets SetDown close c, until the function that it returns does so.
func (s *Server) track(c io.Closer) (release func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.conns[c] = true
	if s.down {
		_ = c.Close()
	}
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.conns, c)
		_ = c.Close()
	}
}

// SetDown makes the server drop every connection, now and as it comes, or
// serve again. It keeps its port.
func (s *Server) SetDown(down bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.down = down
	if down {
		for c := range s.conns {
			_ = c.Close()
		}
	}
}

// RefuseAccount makes the server turn down logins, or take them again.
func (s *Server) RefuseAccount(refuse bool) { s.locked.Store(refuse) }

func (s *Server) admits(user, password string) bool {
	return user == User && password == Password && !s.locked.Load()
}

// CutAfter cuts one connection, once n more bytes have been transferred either way.
func (s *Server) CutAfter(n int) { s.budget.Store(int64(n)) }

// cuttable closes itself when the server's budget runs out.
type cuttable struct {
	net.Conn
	server *Server
}

func (c cuttable) spend(n int) (cut bool) {
	if n == 0 || c.server.budget.Load() <= 0 {
		return false
	}
	if left := c.server.budget.Add(-int64(n)); left <= 0 {
		_ = c.Close()
		return true
	}
	return false
}

func (c cuttable) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if cut := c.spend(n); cut {
		return 0, net.ErrClosed
	}
	return n, err
}

func (c cuttable) Write(p []byte) (int, error) {
	if cut := c.spend(len(p)); cut {
		return 0, net.ErrClosed
	}
	return c.Conn.Write(p)
}

// certificate borrows httptest's, which is valid for 127.0.0.1.
func certificate(t testing.TB) (config *tls.Config, caFile string) {
	t.Helper()
	lender := httptest.NewTLSServer(nil)
	defer lender.Close()
	caFile = filepath.Join(t.TempDir(), "ca.pem")
	block := &pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw}
	if err := os.WriteFile(caFile, pem.EncodeToMemory(block), 0o600); err != nil {
		t.Fatal(err)
	}
	return &tls.Config{Certificates: lender.TLS.Certificates, MinVersion: tls.VersionTLS12}, caFile
}
