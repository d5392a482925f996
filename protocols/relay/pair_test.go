package relay_test

import (
	"bufio"
	"context"
	"io"
	"log/slog"
	"math"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/broker/brokertest"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/protocols/amqp"
	"github.com/sluicemq/sluice/protocols/listener"
	"github.com/sluicemq/sluice/protocols/native"
	"github.com/sluicemq/sluice/protocols/relay"
	"github.com/sluicemq/sluice/protocols/smtp"
	"github.com/sluicemq/sluice/protocols/stomp"
)

var jobs = message.Queue("jobs")

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for limit := time.Now().Add(time.Minute); !done(); time.Sleep(time.Millisecond) {
		if time.Now().After(limit) {
			t.Fatal("gave up waiting for", what)
		}
	}
}

// A pair is two nodes, of which far serves once it is elected.
type pair struct {
	near, far *node
	elected   chan struct{}
	asked     atomic.Int64 // how often a node has looked for the serving one
	// left is how many more bytes far can send before its streams break.
	left atomic.Int64
}

type node struct {
	*brokertest.Hub
	pair  *pair
	name  string
	addrs map[string]string // by protocol, and "relay" for the other node
	stop  context.CancelFunc
}

func newPair(t *testing.T, jobSettings policy.Settings) *pair {
	p := &pair{elected: make(chan struct{})}
	p.left.Store(math.MaxInt64)
	config := policy.Config{Hosts: map[string]policy.HostConfig{"/": {Queues: map[string]policy.Settings{"jobs": jobSettings}}}}
	p.near, p.far = p.start(t, "near", config), p.start(t, "far", config)
	return p
}

func elected(t *testing.T, jobSettings policy.Settings) *pair {
	p := newPair(t, jobSettings)
	close(p.elected)
	return p
}

func (p *pair) start(t *testing.T, name string, config policy.Config) *node {
	n := &node{Hub: brokertest.New(t, config), pair: p, name: name, addrs: map[string]string{}}
	var ctx context.Context
	ctx, n.stop = context.WithCancel(t.Context())
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	listen := func(protocol string, serve func(context.Context, net.Conn)) {
		l := must(net.Listen("tcp", "127.0.0.1:0"))
		context.AfterFunc(ctx, func() { l.Close() })
		n.addrs[protocol] = l.Addr().String()
		running.Go(func() {
			for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
				running.Go(func() { serve(ctx, conn) })
			}
		})
	}
	log, resumers := slog.New(slog.DiscardHandler), map[string]relay.Resumer{}
	for protocol, server := range map[string]listener.Server{
		"amqp":   &amqp.Server{Env: listener.Env{Broker: n.Broker, Users: n.Users, Log: log, Cluster: n}},
		"stomp":  &stomp.Server{Env: listener.Env{Broker: n.Broker, Users: n.Users, Log: log, Cluster: n}},
		"native": &native.Server{Env: listener.Env{Broker: n.Broker, Users: n.Users, Log: log, Cluster: n}},
		"smtp": &smtp.Server{Env: listener.Env{Broker: n.Broker, Users: n.Users, Log: log, Cluster: n}, Mailboxes: map[string]smtp.Mailbox{
			"jobs@*": {To: jobs, Emit: "raw"}, "files@*": {To: jobs, Emit: "attachments"},
		}},
	} {
		resumers[protocol] = server
		listen(protocol, server.ServeConn)
	}
	listen("embedded", (&native.Server{Env: listener.Env{Broker: n.Broker, Users: n.Users, Log: log, Cluster: n, DefaultUser: access.System("embedded")}}).ServeConn)
	listen("relay", func(ctx context.Context, conn net.Conn) {
		if err := relay.Serve(ctx, fragile{conn, &p.left}, n.Broker, n.Users, func(protocol string) relay.Resumer { return resumers[protocol] }); err != nil {
			t.Error(err)
		}
	})
	return n
}

func (n *node) Name() string { return n.name }

func (n *node) Serving(string) (string, <-chan struct{}) {
	n.pair.asked.Add(1)
	select {
	case <-n.pair.elected:
		return "far", nil
	default:
		return "", n.pair.elected
	}
}

func (n *node) Dial(context.Context, string, string) (net.Conn, error) {
	return net.Dial("tcp", n.pair.far.addrs["relay"])
}

// A fragile connection breaks after exactly so many bytes.
type fragile struct {
	net.Conn
	left *atomic.Int64
}

func (f fragile) Write(b []byte) (int, error) {
	left := f.left.Add(-int64(len(b)))
	if left >= 0 {
		return f.Conn.Write(b)
	}
	n, _ := f.Conn.Write(b[:max(int64(len(b))+left, 0)])
	f.Close()
	return n, net.ErrClosed
}

func (n *node) dial(t *testing.T, options client.Options) *client.Client {
	options.NoReconnect = true
	c := must(client.Dial(t.Context(), "sluice://"+n.addrs["native"], &options))
	t.Cleanup(func() { c.Close() })
	return c
}

// A stomper speaks STOMP by hand, with bodies that hold no NUL.
type stomper struct {
	net.Conn
	in *bufio.Reader
}

// stomp sends the frames together with CONNECT, and waits for nothing.
func (n *node) stomp(t *testing.T, frames string) stomper {
	conn := must(net.Dial("tcp", n.addrs["stomp"]))
	t.Cleanup(func() { conn.Close() })
	conn.SetDeadline(time.Now().Add(time.Minute))
	must(io.WriteString(conn, "CONNECT\naccept-version:1.2\n\n\x00"+frames))
	return stomper{conn, bufio.NewReader(conn)}
}

func (s stomper) expect(t *testing.T, command, part string) string {
	t.Helper()
	frame, err := s.in.ReadString(0)
	frame = strings.TrimLeft(frame, "\n")
	if err != nil || !strings.HasPrefix(frame, command+"\n") || !strings.Contains(frame, part) {
		t.Fatalf("got %.300q (%v), want %s with %q", frame, err, command, part)
	}
	return frame
}
