// Package bridgetest runs bridges on the real loops, for tests: the conformance
// suites, a far hub, and a message with every header. It is not API.
package bridgetest

import (
	"fmt"
	"log/slog"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/sluicemq/sluice/acquisition"
	"github.com/sluicemq/sluice/acquisition/sourcetest"
	"github.com/sluicemq/sluice/core/broker/brokertest"
	"github.com/sluicemq/sluice/core/flow"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/core/vhosts"
	"github.com/sluicemq/sluice/distribution"
	"github.com/sluicemq/sluice/distribution/sinktest"
	"github.com/sluicemq/sluice/gateway/config"
	"github.com/sluicemq/sluice/protocols/amqp"
	"github.com/sluicemq/sluice/protocols/listener"
	"github.com/sluicemq/sluice/protocols/stomp"
)

// A Bridge is the two schemes of one protocol.
type Bridge struct {
	Source acquisition.Scheme
	Sink   distribution.Scheme
}

func decode[C any](t testing.TB, into C, format string, args []any) C {
	t.Helper()
	if err := config.Decode("test.yaml", fmt.Appendf(nil, "{"+format+"}", args...), into); err != nil {
		t.Fatal(err)
	}
	return into
}

// From reads the keys of a from mapping, written as inside braces.
func (b Bridge) From(t testing.TB, format string, args ...any) acquisition.Config {
	t.Helper()
	return decode(t, b.Source.New(), format, args)
}

// To reads the keys of a to mapping likewise.
func (b Bridge) To(t testing.TB, format string, args ...any) distribution.Config {
	t.Helper()
	return decode(t, b.Sink.New(), format, args)
}

// StartSource starts a flow from the far broker, and returns once it has subscribed.
func (b Bridge) StartSource(t testing.TB, format string, args ...any) *sourcetest.Harness {
	t.Helper()
	harness := b.StartSourceWithoutWaiting(t, format, args...)
	harness.Poll()
	return harness
}

// StartSourceWithoutWaiting is Take without the wait.
func (b Bridge) StartSourceWithoutWaiting(t testing.TB, format string, args ...any) *sourcetest.Harness {
	t.Helper()
	return sourcetest.NewHarness(t, b.Source, b.From(t, format, args...), policy.Config{}).Start()
}

// A Sender is a running flow to the far broker.
type Sender struct {
	*sinktest.Harness
	Flow *flow.Flow
	t    testing.TB
}

// StartSink starts a flow to the far broker.
func (b Bridge) StartSink(t testing.TB, format string, args ...any) *Sender {
	t.Helper()
	harness := sinktest.NewHarness(t, b.Sink, b.To(t, format, args...))
	return &Sender{Harness: harness, Flow: harness.Start(), t: t}
}

// Deliver sends messages, and waits until the flow has settled them.
func (s *Sender) Deliver(messages ...*message.Message) {
	s.t.Helper()
	s.Send(messages...)
	AwaitStatus(s.t, s.Flow, "the queue to empty", func(flow.Status) bool { return Left(s.Hub, sinktest.Outbox) == 0 })
}

// DeadLetter returns the body and the dead_detail of the next dead letter.
func (s *Sender) DeadLetter() (body, detail string) {
	s.t.Helper()
	AwaitStatus(s.t, s.Flow, "a dead letter", func(flow.Status) bool { return Left(s.Hub, sinktest.DeadLetters) > 0 })
	letter := s.Hub.Receive(sinktest.DeadLetters, 1)[0]
	return string(letter.Body), sourcetest.Property(letter, message.DeadDetailProperty)
}

// AwaitStatus fails the test unless done comes true within a minute.
func AwaitStatus(t testing.TB, f *flow.Flow, what string, done func(flow.Status) bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(f.Status()); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain for %s; the flow is %+v", what, f.Status())
		}
	}
}

// Left counts the messages of a queue, unacknowledged ones included.
func Left(hub *brokertest.Hub, queue message.Destination) int {
	status := hub.Destination(queue)
	return status.Ready + status.Delayed + status.Pending
}

// A FarHub is a second broker, with listeners on loopback that admit guest.
type FarHub struct {
	*brokertest.Hub
	AMQP, STOMP string
}

// NewFarHub starts one that lasts until the test ends.
func NewFarHub(t testing.TB, config policy.Config) *FarHub {
	log := slog.New(slog.DiscardHandler)
	hub := brokertest.New(t, config, func(o *vhosts.Options) { o.Logger = log })
	amqpServer := &amqp.Server{Env: listener.Env{Broker: hub.Broker, Users: hub.Users, Log: log}}
	stompServer := &stomp.Server{Env: listener.Env{Broker: hub.Broker, Users: hub.Users, Log: log}}
	return &FarHub{
		Hub:   hub,
		AMQP:  Serve(t, func(conn net.Conn) { amqpServer.ServeConn(t.Context(), conn) }),
		STOMP: Serve(t, func(conn net.Conn) { stompServer.ServeConn(t.Context(), conn) }),
	}
}

// Serve listens on loopback until the test ends, and returns the address.
func Serve(t testing.TB, serve func(net.Conn)) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var running sync.WaitGroup
	running.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			running.Go(func() {
				defer conn.Close()
				serve(conn)
			})
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		running.Wait()
	})
	return listener.Addr().String()
}

// Queue makes a queue, and returns it as the conformance suites see it.
func (h *FarHub) Queue(t testing.TB, name string) Queue {
	queue := message.Queue(name)
	if err := h.Session().Ensure(queue); err != nil {
		t.Fatal(err)
	}
	return Queue{
		Add:   func(body string) { h.Send(&message.Message{Destination: queue, Body: []byte(body)}) },
		Left:  func() int { return Left(h.Hub, queue) },
		Drain: func() []string { return Bodies(h.Receive(queue, Left(h.Hub, queue))) },
	}
}

// Bodies returns the messages' bodies.
func Bodies(messages []*message.Message) (bodies []string) {
	for _, m := range messages {
		bodies = append(bodies, string(m.Body))
	}
	return bodies
}
