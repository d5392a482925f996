package peer

import (
	"context"
	"io"
	"log/slog"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluicemq/sluice/gateway/internal/listen"
)

// A logbook passes each line on.
type logbook chan string

func (l logbook) Write(line []byte) (int, error) { l <- string(line); return len(line), nil }

func TestStrangersAreLimitedAndNodesAreNot(t *testing.T) {
	t.Parallel()
	const limit = 3
	log := make(logbook, 100)
	p := must(bind("127.0.0.1:0", "s", slog.New(slog.NewTextHandler(log, nil)), time.Minute, limit))
	defer p.Close()
	p.Handle("echo", echo)
	var streams []net.Conn
	for range 2 * limit {
		streams = append(streams, must(p.Dial(t.Context(), p.Addr().String(), "echo")))
	}

	// These start as routes do, for then the port sets no deadline that a slow machine could miss.
	routes := must(net.Listen("tcp", "127.0.0.1:0"))
	defer routes.Close()
	p.PassRoutesTo(routes.Addr().String())
	var strangers []net.Conn
	for range limit {
		conn := must(net.Dial("tcp", p.Addr().String()))
		defer conn.Close()
		must(conn.Write([]byte{routeMark}))
		defer must(routes.Accept()).Close()
		strangers = append(strangers, conn)
	}
	if len(log) > 0 {
		t.Errorf("at the limit, the log has %s", <-log)
	}

	if _, err := p.Dial(t.Context(), p.Addr().String(), "echo"); err == nil {
		t.Fatal("a connection past the limit was served")
	}
	if line := <-log; !strings.Contains(line, "have not authenticated") || !strings.Contains(line, "limit=3") {
		t.Errorf("the log has %s", line)
	}
	for _, stream := range streams {
		if !echoes(stream, "still here") {
			t.Error("a node's stream was broken")
		}
	}

	strangers[0].Close()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(time.Millisecond) {
		if _, err := p.Dial(t.Context(), p.Addr().String(), "echo"); err == nil {
			break
		} else if time.Now().After(deadline) {
			t.Fatal("a stranger left, and made no room:", err)
		}
	}
}

func TestTheLimitOnStrangersFitsTheOpenFileLimit(t *testing.T) {
	t.Parallel()
	p := must(Listen("127.0.0.1:0", "s", slog.New(slog.DiscardHandler)))
	defer p.Close()
	if got, want := int64(cap(p.unauthenticated)), min(1024, listen.DescriptorLimit()/16); got != want {
		t.Errorf("the limit is %d, and the manual says %d", got, want)
	}
}

func TestAStrangerHasThreeSeconds(t *testing.T) {
	t.Parallel()
	config := must(secure("s"))
	for opening, want := range map[string]time.Duration{"": 3 * time.Second, "S": 3 * time.Second, "G": 0, "Sand then no TLS": 0} {
		synctest.Test(t, func(t *testing.T) {
			p := &Port{tls: config, log: slog.New(slog.DiscardHandler), open: t.Context(), unauthenticated: make(chan struct{}, 1)}
			near, far := net.Pipe()
			start := time.Now()
			p.acceptOne(far)
			if opening != "" {
				must(io.WriteString(near, opening))
			}
			must(io.Copy(io.Discard, near))
			p.running.Wait()
			if time.Since(start) != want || len(p.unauthenticated) > 0 {
				t.Errorf("after %q it was closed in %v, and %d places are taken", opening, time.Since(start), len(p.unauthenticated))
			}
		})
	}
}

func TestANodeOpensItsStreamsInTurn(t *testing.T) {
	t.Parallel()
	p := open(t, "s", time.Minute)
	address := p.Addr().String()
	l := must(p.linkTo(t.Context(), address))
	for range maxOpening {
		l.opening <- struct{}{}
	}
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if _, err := p.Dial(ctx, address, "echo"); err == nil {
		t.Error("a stream was opened out of turn")
	}
	<-l.opening
	for range 2 {
		must(p.Dial(t.Context(), address, "echo")).Close()
	}
}
