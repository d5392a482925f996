package client_test

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/core/broker/brokertest"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/protocols/listener"
	"github.com/sluicemq/sluice/protocols/native"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const patience = time.Minute

// A hub is a real broker and listener on loopback, whose connections a test can break.
type hub struct {
	t    *testing.T
	ctx  context.Context
	url  string
	core atomic.Pointer[brokertest.Hub]
	down atomic.Bool

	mu    sync.Mutex
	conns []*socket
}

// A socket is the hub's end of a connection.
type socket struct {
	*net.TCPConn
	mute atomic.Bool
}

func (s *socket) Write(b []byte) (int, error) {
	if s.mute.Load() {
		return len(b), nil
	}
	return s.TCPConn.Write(b)
}

func start(t *testing.T, queues map[string]policy.Settings) *hub {
	tcp, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(t, err)
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	h := &hub{t: t, ctx: ctx, url: "sluice://guest:guest@" + tcp.Addr().String()}
	h.core.Store(brokertest.New(t, policy.Config{
		Limits: policy.Limits{MaxMessageSize: 4 << 20}, Hosts: map[string]policy.HostConfig{"/": {Queues: queues}, "other": {}},
	}))
	var serving sync.WaitGroup
	serving.Go(func() {
		for {
			conn, err := tcp.AcceptTCP()
			if err != nil {
				return
			}
			if h.down.Load() {
				conn.Close()
				continue
			}
			s, core := &socket{TCPConn: conn}, h.core.Load()
			h.mu.Lock()
			h.conns = append(h.conns, s)
			h.mu.Unlock()
			server := &native.Server{Env: listener.Env{Broker: core.Broker, Users: core.Users, Log: slog.New(slog.DiscardHandler)}}
			serving.Go(func() { server.ServeConn(ctx, s) })
		}
	})
	t.Cleanup(func() {
		tcp.Close()
		cancel()
		h.cut()
		serving.Wait()
	})
	return h
}

func (h *hub) each(do func(*socket)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, s := range h.conns {
		do(s)
	}
}

// mute loses what the hub writes on the connections that it has now.
func (h *hub) mute() { h.each(func(s *socket) { s.mute.Store(true) }) }

func (h *hub) cut() { h.each(func(s *socket) { s.Close() }) }

func (h *hub) crash() {
	h.down.Store(true)
	h.cut()
	h.core.Store(h.core.Load().Crash())
	h.down.Store(false)
}

func (h *hub) dial(options *client.Options) *client.Client {
	h.t.Helper()
	c, err := client.Dial(h.ctx, h.url, options)
	must(h.t, err)
	h.t.Cleanup(func() { c.Close() })
	return c
}

func (h *hub) subscribe(c *client.Client, from string, options *client.SubscribeOptions) *client.Subscription {
	h.t.Helper()
	s, err := c.Subscribe(h.ctx, from, options)
	must(h.t, err)
	return s
}

func (h *hub) send(c *client.Client, to string, bodies ...string) {
	h.t.Helper()
	for _, body := range bodies {
		must(h.t, c.Post(h.ctx, to, client.Text(body), nil))
	}
	must(h.t, c.Flush(h.ctx))
}

func (h *hub) next(s *client.Subscription, body string) *client.Delivery {
	h.t.Helper()
	d, err := s.Next(h.ctx)
	must(h.t, err)
	equal(h.t, "the body", string(d.Body), body)
	return d
}

// holds checks all that is waiting in a queue.
func (h *hub) holds(c *client.Client, queue string, bodies ...string) {
	h.t.Helper()
	n := 0
	for m, err := range c.Browse(h.ctx, queue, "") {
		must(h.t, err)
		if n >= len(bodies) || string(m.Body) != bodies[n] {
			h.t.Fatalf("message %d of %s is %q, which is not that of the %d wanted", n, queue, m.Body, len(bodies))
		}
		n++
	}
	equal(h.t, "the length of "+queue, n, len(bodies))
}

// await waits until a queue has that many messages ready and unacknowledged.
func (h *hub) await(queue string, ready, pending int) {
	h.t.Helper()
	for ; ; time.Sleep(time.Millisecond) {
		got := h.core.Load().Destination(message.Queue(queue))
		if got.Ready == ready && got.Pending == pending {
			return
		}
		if h.ctx.Err() != nil {
			h.t.Fatalf("%s has %d ready and %d pending, want %d and %d", queue, got.Ready, got.Pending, ready, pending)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func fails(t *testing.T, err error, kinds ...error) {
	t.Helper()
	for _, kind := range kinds {
		if !errors.Is(err, kind) {
			t.Fatalf("got error %v, want %v", err, kind)
		}
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s is %v, want %v", what, got, want)
	}
}
