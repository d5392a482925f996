package stomp_test

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/sluicemq/sluice/bridges/bridgetest"
	"github.com/sluicemq/sluice/core/flow"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/distribution/sinktest"
	wire "github.com/sluicemq/sluice/internal/wire/stomp"
)

// An artemis follows the STOMP handler of ActiveMQ Artemis 2 with its default settings. An address
// gains whichever routing type a frame asks for, MULTICAST if none, and with ANYCAST a queue of its
// name. A message that finds no queue is confirmed. A subscriber gets a queue of its own only at an
// address that is MULTICAST alone; a durable one keeps the address that it was made with.
type artemis struct {
	address string

	mu        sync.Mutex
	addresses map[string]map[string]bool
	queues    map[string]*artemisQueue
	serial    int
	// refusal, if set, is why every SEND fails.
	refusal string
}

type artemisQueue struct {
	address, routing string
	ready, unacked   []*wire.Frame
	consumer         *bridgetest.STOMPConn
	window           int // in bytes
}

func startArtemis(t *testing.T) *artemis {
	a := &artemis{addresses: map[string]map[string]bool{}, queues: map[string]*artemisQueue{}}
	a.address = bridgetest.Serve(t, func(socket net.Conn) {
		c, clientID := &bridgetest.STOMPConn{Conn: socket}, ""
		defer a.handle(c, "", &wire.Frame{Command: wire.Disconnect})
		for f, err := c.ReadFrame(); err == nil; f, err = c.ReadFrame() {
			clientID = cmp.Or(clientID, f.Get("client-id"))
			a.handle(c, clientID, f)
		}
	})
	return a
}

func (a *artemis) handle(c *bridgetest.STOMPConn, clientID string, f *wire.Frame) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.serial++
	switch f.Command {
	case wire.Connect:
		c.WriteFrame(wire.Connected, nil, "version", "1.2", "server", "ActiveMQ-Artemis/2.40.0 ActiveMQ Artemis Messaging Engine")
	case wire.Send:
		if a.refusal != "" {
			quoted := fmt.Sprintf("AMQ339011 Error sending message CoreMessage[messageID=%d, properties=TypedProperties%v]", a.serial, f.Headers)
			c.WriteFrame(wire.Error, []byte(a.refusal), "message", quoted, "receipt-id", f.Get("receipt"))
			return
		}
		a.send(f)
	case wire.Subscribe:
		a.subscribe(c, clientID, f)
	case wire.Unsubscribe:
		delete(a.queues, clientID+"."+f.Get("durable-subscription-name"))
	case wire.Ack, wire.Disconnect:
		for name, q := range a.queues {
			switch {
			case q.consumer != c:
			case f.Command == wire.Ack:
				q.unacked = slices.DeleteFunc(q.unacked, func(m *wire.Frame) bool { return m.Get("ack") == f.Get("id") })
			case strings.HasPrefix(name, "temporary"):
				delete(a.queues, name)
			default:
				q.consumer, q.ready, q.unacked = nil, append(q.unacked, q.ready...), nil
			}
		}
	}
	if receipt := f.Get("receipt"); receipt != "" {
		c.WriteFrame(wire.Receipt, nil, "receipt-id", receipt)
	}
	for _, q := range a.queues {
		q.dispatch()
	}
}

func (a *artemis) create(address, routing string) {
	if a.addresses[address] == nil {
		a.addresses[address] = map[string]bool{}
	}
	a.addresses[address][cmp.Or(routing, "MULTICAST")] = true
	if routing == "ANYCAST" && a.queues[address] == nil {
		a.queues[address] = &artemisQueue{address: address, routing: routing}
	}
}

func (a *artemis) send(f *wire.Frame) {
	address, routing := f.Get("destination"), f.Get("destination-type")
	a.create(address, routing)
	f.Headers = append(f.Headers, wire.Header{Name: "ack", Value: strconv.Itoa(a.serial)})
	for _, q := range a.queues {
		if q.address == address && cmp.Or(routing, q.routing) == q.routing {
			q.ready = append(q.ready, f)
		}
	}
}

func (a *artemis) subscribe(c *bridgetest.STOMPConn, clientID string, f *wire.Frame) {
	address := f.Get("destination")
	a.create(address, f.Get("subscription-type"))
	name := address
	if !a.addresses[address]["ANYCAST"] {
		name = fmt.Sprint("temporary", a.serial)
		if durable := f.Get("durable-subscription-name"); durable != "" && clientID != "" {
			name = clientID + "." + durable
		}
		a.queues[name] = cmp.Or(a.queues[name], &artemisQueue{address: address, routing: "MULTICAST"})
	}
	q := a.queues[name]
	q.consumer = c
	q.window, _ = strconv.Atoi(cmp.Or(f.Get("consumer-window-size"), f.Get("activemq.prefetchSize"), "-1"))
}

func (q *artemisQueue) dispatch() {
	for q.consumer != nil && len(q.ready) > 0 {
		used := 0
		for _, m := range q.unacked {
			used += len(m.Body)
		}
		if q.window >= 0 && used >= q.window {
			return
		}
		var headers []string
		for _, h := range q.ready[0].Headers {
			headers = append(headers, h.Name, h.Value)
		}
		q.consumer.WriteFrame(wire.Message, q.ready[0].Body, headers...)
		q.ready, q.unacked = q.ready[1:], append(q.unacked, q.ready[0])
	}
}

func (a *artemis) refuse(why string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.refusal = why
}

const artemisKeys = `url: "stomp://%s", destination: %s`

func TestArtemisKeepsAQueuesMessagesUntilTheyAreTaken(t *testing.T) {
	for _, queue := range []string{"orders", "/queue/orders"} {
		far := startArtemis(t)
		bridge.StartSink(t, artemisKeys, far.address, queue).Deliver(sinktest.Message("kept", "destination-type", "MULTICAST"))
		got := bridge.StartSource(t, artemisKeys, far.address, queue).Receive(1)[0]
		if _, has := got.Properties.Get("destination-type"); has {
			t.Errorf("it has %v", got.Properties)
		}
	}
}

func TestASourceThatComesFirstMakesAQueueAtArtemis(t *testing.T) {
	far := startArtemis(t)
	in := bridge.StartSource(t, artemisKeys, far.address, "orders")
	asFromJMS := []wire.Header{{Name: "destination", Value: "orders"}, {Name: "destination-type", Value: "ANYCAST"}}
	far.handle(nil, "", &wire.Frame{Command: wire.Send, Headers: asFromJMS, Body: []byte("a")})
	bridgetest.Expect(t, in, "a")
}

func TestArtemisTopics(t *testing.T) {
	for destination, more := range map[string]string{"/topic/news": "", "news": ", destination_type: topic"} {
		bridge.ConformTopic(t, func(t *testing.T) bridgetest.Topic {
			topic := bridgetest.STOMPTopic(t, startArtemis(t).address, destination, "destination-type", "MULTICAST")
			topic.From, topic.To = topic.From+more, topic.To+more
			return topic
		})
	}
}

func TestAnEditedTopicIsFollowedAtArtemis(t *testing.T) {
	far := startArtemis(t)
	in := bridge.StartSource(t, artemisKeys, far.address, "/topic/old")
	bridge.Edit(t, in, artemisKeys, far.address, "/topic/new")
	bridge.StartSink(t, artemisKeys, far.address, `"/topic/{{.to}}"`).Deliver(sinktest.Message("old", "to", "old"), sinktest.Message("new", "to", "new"))
	bridgetest.Expect(t, in, "new")
}

func TestArtemisIsGivenItsWindowInBytes(t *testing.T) {
	far := startArtemis(t)
	bridge.StartSink(t, artemisKeys, far.address, "orders").Deliver(sinktest.Message(strings.Repeat("x", 2<<20)), sinktest.Message("behind one that stays"))
	bridgetest.Expect(t, bridge.StartSourceWithoutWaiting(t, artemisKeys, far.address, "orders"), "behind one that stays")
}

func TestArtemisIsJudgedByItsCauseAndNotByTheMessageThatItQuotes(t *testing.T) {
	far := startArtemis(t)
	out := bridge.StartSink(t, artemisKeys, far.address, "orders")
	long := func() *message.Message { return sinktest.Message("a", "note", strings.Repeat("n", 600)) }
	for _, why := range []string{`AMQ229102: Address "orders" is full.`, "AMQ229032: User: hub does not have permission='SEND' on address orders"} {
		far.refuse(why)
		before := out.Flow.Status().Failures
		out.Send(long())
		bridgetest.AwaitStatus(t, out.Flow, why, func(s flow.Status) bool { return s.Failures > before+3 || s.DeadLetters > 0 })
		if s := out.Flow.Status(); s.DeadLetters > 0 || !strings.Contains(s.Error, why) {
			t.Fatalf("the flow is %+v", s)
		}
		bridge.ExpectCode(t, long(), why[:9], artemisKeys, far.address, "orders")
		far.refuse("")
		out.Deliver()
	}
	far.refuse("AMQ339028: Message header too big, increase minLargeMessageSize please.")
	out.Deliver(sinktest.Message("poison", "alarm", "disk full"))
	if body, _ := out.DeadLetter(); body != "poison" {
		t.Errorf("the dead letter is %q", body)
	}
}
