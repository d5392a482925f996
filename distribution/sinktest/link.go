package sinktest

import (
	"io"
	"net"
	"sync"
	"testing"
)

// A Link is a TCP proxy on loopback that a test can take down and cut, to stand
// between a sink and a server that has no such controls.
type Link struct {
	// Addr is the HOST:PORT to dial in place of the server's.
	Addr string

	mu   sync.Mutex
	down bool
	// Bytes until a cut, towards the server and back; zero for none.
	budget, budgetBack int
	conns              map[net.Conn]bool
}

// NewLink starts a link to the server at address, until the test ends.
func NewLink(t testing.TB, address string) *Link {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	l := &Link{Addr: listener.Addr().String(), conns: map[net.Conn]bool{}}
	var running sync.WaitGroup
	running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() { l.serve(client, address) })
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		l.SetDown(true)
		running.Wait()
	})
	return l
}

// SetDown drops every connection, now and as it comes, or serves again.
func (l *Link) SetDown(down bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.down = down
	if down {
		for conn := range l.conns {
			_ = conn.Close()
		}
	}
}

// CutAfter cuts one connection, once n more bytes have gone towards the server.
func (l *Link) CutAfter(n int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.budget = n
}

// CutAfterReceiving is CutAfter for the bytes that come from the server.
func (l *Link) CutAfterReceiving(n int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.budgetBack = n
}

func (l *Link) serve(client net.Conn, address string) {
	defer client.Close()
	l.mu.Lock()
	down := l.down
	l.conns[client] = true
	l.mu.Unlock()
	if down {
		return
	}
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	var back sync.WaitGroup
	back.Go(func() {
		_, _ = io.Copy(metered{l, &l.budgetBack, client}, server)
		_ = client.Close()
	})
	_, _ = io.Copy(metered{l, &l.budget, server}, client)
	_, _ = server.Close(), client.Close()
	back.Wait()
}

type metered struct {
	link   *Link
	budget *int
	to     io.Writer
}

func (m metered) Write(p []byte) (int, error) {
	m.link.mu.Lock()
	cut := *m.budget > 0 && *m.budget <= len(p)
	*m.budget = max(*m.budget-len(p), 0)
	m.link.mu.Unlock()
	if cut {
		return 0, net.ErrClosed
	}
	return m.to.Write(p)
}
