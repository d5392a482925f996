package sinktest

import (
	"io"
	"net"
	"sync"
	"testing"
)

// A Proxy is a TCP proxy on loopback that a test can take down and cut, to stand
// between a sink and a server that has no such controls.
type Proxy struct {
	// Addr is the HOST:PORT to dial in place of the server's.
	Addr string

	mu   sync.Mutex
	down bool
	// Bytes until a cut, towards the server and back; zero for none.
	budget, budgetBack int
	conns              map[net.Conn]bool
}

// NewProxy starts a proxy to the server at address, until the test ends.
func NewProxy(t testing.TB, address string) *Proxy {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	l := &Proxy{Addr: listener.Addr().String(), conns: map[net.Conn]bool{}}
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
func (p *Proxy) SetDown(down bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.down = down
	if down {
		for conn := range p.conns {
			_ = conn.Close()
		}
	}
}

// CutAfter cuts one connection, once n more bytes have gone towards the server.
func (p *Proxy) CutAfter(n int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.budget = n
}

// CutAfterReceiving is CutAfter for the bytes that come from the server.
func (p *Proxy) CutAfterReceiving(n int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.budgetBack = n
}

func (p *Proxy) serve(client net.Conn, address string) {
	defer client.Close()
	p.mu.Lock()
	down := p.down
	p.conns[client] = true
	p.mu.Unlock()
	if down {
		return
	}
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	var back sync.WaitGroup
	back.Go(func() {
		_, _ = io.Copy(metered{p, &p.budgetBack, client}, server)
		_ = client.Close()
	})
	_, _ = io.Copy(metered{p, &p.budget, server}, client)
	_, _ = server.Close(), client.Close()
	back.Wait()
}

type metered struct {
	proxy  *Proxy
	budget *int
	to     io.Writer
}

func (m metered) Write(p []byte) (int, error) {
	m.proxy.mu.Lock()
	cut := *m.budget > 0 && *m.budget <= len(p)
	*m.budget = max(*m.budget-len(p), 0)
	m.proxy.mu.Unlock()
	if cut {
		return 0, net.ErrClosed
	}
	return m.to.Write(p)
}
