package peer

import (
	"bytes"
	"context"
	"crypto/tls"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func open(t *testing.T, secret string, silence time.Duration) *Port {
	p := must(bind("127.0.0.1:0", secret, slog.New(slog.DiscardHandler), silence, maxUnauthenticated))
	t.Cleanup(func() { p.Close() })
	p.Handle("echo", echo)
	return p
}

func echo(conn net.Conn) {
	defer conn.Close()
	_, _ = io.Copy(conn, conn)
}

func echoes(conn net.Conn, text string) bool {
	conn.SetDeadline(time.Now().Add(time.Minute))
	_, _ = io.WriteString(conn, text)
	got := make([]byte, len(text))
	_, err := io.ReadFull(conn, got)
	return err == nil && string(got) == text
}

// A wire stands between two nodes, remembers what passed, and can go dead without a word.
type wire struct {
	net.Listener
	cut  atomic.Bool
	mu   sync.Mutex
	seen bytes.Buffer
}

func wireTo(t *testing.T, p *Port) *wire {
	w := &wire{Listener: must(net.Listen("tcp", "127.0.0.1:0"))}
	t.Cleanup(func() { w.Close() })
	go func() {
		for near, err := w.Accept(); err == nil; near, err = w.Accept() {
			far := must(net.Dial("tcp", p.Addr().String()))
			go w.copyAll(near, far)
			go w.copyAll(far, near)
			context.AfterFunc(t.Context(), func() { near.Close(); far.Close() })
		}
	}()
	return w
}

func (w *wire) copyAll(to, from net.Conn) {
	for b := make([]byte, 4096); ; {
		n, err := from.Read(b)
		if err != nil || w.cut.Load() {
			return
		}
		w.mu.Lock()
		w.seen.Write(b[:n])
		w.mu.Unlock()
		_, _ = to.Write(b[:n])
	}
}

func TestStreamsAreEncrypted(t *testing.T) {
	t.Parallel()
	a, b := open(t, "s", time.Minute), open(t, "s", time.Minute)
	w := wireTo(t, b)
	conn := must(a.Dial(t.Context(), w.Addr().String(), "echo"))
	defer conn.Close()
	if !echoes(conn, "a customer's order") {
		t.Fatal("nothing came back")
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if seen := w.seen.String(); seen == "" || strings.Contains(seen, "order") || strings.Contains(seen, "echo") {
		t.Errorf("the wire saw %q", seen)
	}
}

func TestLargeWritesArriveWhole(t *testing.T) {
	t.Parallel()
	p := open(t, "s", time.Minute)
	conn := must(p.Dial(t.Context(), p.Addr().String(), "echo"))
	defer conn.Close()
	sent := make([]byte, 3<<20)
	must(rand.NewChaCha8([32]byte{}).Read(sent))
	go func() {
		for rest, size := sent, 1; len(rest) > 0; size *= 3 {
			n, _ := conn.Write(rest[:min(size, len(rest))])
			rest = rest[max(n, 1):]
		}
	}()
	if got := must(io.ReadAll(io.LimitReader(conn, int64(len(sent))))); !bytes.Equal(got, sent) {
		t.Errorf("%d other bytes came back", len(got))
	}
}

func TestOnlyHoldersOfTheSecretAreServed(t *testing.T) {
	t.Parallel()
	a, b := open(t, "one", time.Minute), open(t, "another", time.Minute)
	if _, err := a.Dial(t.Context(), b.Addr().String(), "echo"); err == nil || !strings.Contains(err.Error(), "another cluster.secret") {
		t.Errorf("with the wrong secret: %v", err)
	}
	// A dialler that checks nothing is still checked.
	a.tls.InsecureSkipVerify = true
	if _, err := a.Dial(t.Context(), b.Addr().String(), "echo"); err == nil {
		t.Error("a foreign certificate was accepted")
	}
	if _, err := b.Dial(t.Context(), b.Addr().String(), "unknown"); err == nil {
		t.Error("a service that does not exist was opened")
	}
}

func TestRoutesShareThePort(t *testing.T) {
	t.Parallel()
	p := open(t, "s", time.Minute)
	routes := must(tls.Listen("tcp", "127.0.0.1:0", p.TLS()))
	defer routes.Close()
	go func() { echo(must(routes.Accept())) }()
	p.PassRoutesTo(routes.Addr().String())
	conn := must(tls.Dial("tcp", p.Addr().String(), p.TLS()))
	defer conn.Close()
	if !echoes(conn, "INFO {}\r\n") {
		t.Error("the route did not reach its server")
	}
}

func TestBothEndsNoticeASilentNode(t *testing.T) {
	t.Parallel()
	a, b := open(t, "s", time.Second), open(t, "s", time.Second)
	ended := make(chan struct{}, 100)
	b.Handle("watched", func(conn net.Conn) { echo(conn); ended <- struct{}{} })
	w := wireTo(t, b)
	// A busy machine can lose so short a link by itself.
	working := func() net.Conn {
		for range 100 {
			conn, err := a.Dial(t.Context(), w.Addr().String(), "watched")
			if err == nil && echoes(conn, "hello") {
				return conn
			}
			time.Sleep(100 * time.Millisecond)
		}
		panic("no link was made")
	}
	conn := working()
	defer conn.Close()
	conn.SetDeadline(time.Time{})
	w.cut.Store(true)
	if _, err := conn.Read(make([]byte, 1)); err == nil {
		t.Error("the stream outlived its link")
	}
	<-ended

	w.cut.Store(false)
	working().Close()
}
