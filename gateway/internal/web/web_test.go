package web_test

import (
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/gateway/internal/manage/managetest"
	"github.com/sluicemq/sluice/gateway/internal/peer/peertest"
	"github.com/sluicemq/sluice/gateway/internal/web"
)

// A loopbackPipe lets the guest log in.
type loopbackPipe struct{ net.Conn }

func (loopbackPipe) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 1} }

func serve(t *testing.T, node *managetest.Node) *web.Server {
	s := web.New(node.Manager, node.Broker.Users, managetest.Quiet)
	t.Cleanup(func() {
		node.Drain()
		s.Shutdown(t.Context())
	})
	return s
}

// beginSend writes the head of a request that sends a message of this size.
func beginSend(s *web.Server, size int) net.Conn {
	return beginPost(s, "/messages?destination=/queue/jobs", size)
}

func beginPost(s *web.Server, route string, size int) net.Conn {
	near, far := net.Pipe()
	s.Accept(loopbackPipe{far})
	fmt.Fprintf(near, "POST /api/v1%s HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n"+
		"Authorization: Basic Z3Vlc3Q6Z3Vlc3Q=\r\nContent-Length: %d\r\n\r\n", route, size)
	return near
}

func TestABodyMayPauseForFiveMinutesAtATime(t *testing.T) {
	for _, c := range []struct {
		pause  time.Duration
		answer string
		queued int
	}{
		{5*time.Minute - time.Millisecond, `"routed":`, 1},
		{5*time.Minute + time.Millisecond, "did not arrive whole", 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			node := managetest.New(t, policy.Config{})
			conn := beginSend(serve(t, node), 3)
			var sending sync.WaitGroup
			sending.Go(func() {
				var err error
				for n := 0; n < 3 && err == nil; n++ {
					time.Sleep(c.pause)
					_, err = fmt.Fprint(conn, n)
				}
			})
			answer, err := io.ReadAll(conn)
			sending.Wait()
			if queued := node.Broker.Destination(message.Queue("jobs")).Ready; err != nil || queued != c.queued || !strings.Contains(string(answer), c.answer) {
				t.Errorf("after pauses of %v, %d are queued, and the answer is %q, %v", c.pause, queued, answer, err)
			}
		})
	}
}

func TestABatchOfDefinitionsMayArriveSlowly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const batch = `[{"kind": "queues"}]`
		conn := beginPost(serve(t, managetest.New(t, policy.Config{})), "/definitions", len(batch))
		var sending sync.WaitGroup
		sending.Go(func() {
			var err error
			for n := 0; n < len(batch) && err == nil; n++ {
				time.Sleep(time.Second)
				_, err = io.WriteString(conn, batch[n:n+1])
			}
		})
		answer, err := io.ReadAll(conn)
		sending.Wait()
		// Only a hub that has read all of it can find the item's fault.
		if err != nil || !strings.Contains(string(answer), "item 1: name: ") {
			t.Errorf("the answer is %q, %v", answer, err)
		}
	})
}

func TestARequestWaitsTenSecondsForAnElection(t *testing.T) {
	const limit = 10 * time.Second
	for _, c := range []struct {
		election       time.Duration
		winner         string
		status, detail string
	}{
		{limit - time.Millisecond, "a", "HTTP/1.1 20", `"routed":`},
		{limit - time.Millisecond, "b", "HTTP/1.1 20", `"routed":`},
		{limit + time.Millisecond, "a", "HTTP/1.1 503", "electing"},
	} {
		synctest.Test(t, func(t *testing.T) {
			places, nodes, servers := peertest.New(), map[string]*managetest.Node{}, map[string]*web.Server{}
			for _, name := range []string{"a", "b"} {
				nodes[name] = managetest.New(t, policy.Config{})
				nodes[name].Join(places.Add(name))
				servers[name] = serve(t, nodes[name])
				servers[name].Join()
			}
			defer time.AfterFunc(c.election, func() { places.Place("/", c.winner) }).Stop()
			start := time.Now()
			answer, err := io.ReadAll(beginSend(servers["a"], 0))
			if waited := time.Since(start); err != nil || waited < min(c.election, limit) || !strings.HasPrefix(string(answer), c.status) || !strings.Contains(string(answer), c.detail) {
				t.Errorf("with an election of %v, the answer after %v is %q, %v", c.election, waited, answer, err)
			}
			if queued := nodes[c.winner].Broker.Destination(message.Queue("jobs")).Ready; (queued == 1) != (c.election < limit) {
				t.Errorf("with an election of %v, node %s holds %d messages", c.election, c.winner, queued)
			}
		})
	}
}
