//go:build interop

package bridges_test

import (
	"crypto/rand"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	natsclient "github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	amqpclient "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/acquisition/sourcetest"
	"github.com/sluicemq/sluice/bridges/amqp"
	"github.com/sluicemq/sluice/bridges/amqp10"
	"github.com/sluicemq/sluice/bridges/bridgetest"
	"github.com/sluicemq/sluice/bridges/stomp"
	"github.com/sluicemq/sluice/core/flow"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/distribution/sinktest"
	"github.com/sluicemq/sluice/integration/hubtest"
)

var (
	amqpBridge   = bridgetest.Bridge{Source: amqp.Source(), Sink: amqp.Sink()}
	amqp10Bridge = bridgetest.Bridge{Source: amqp10.Source(), Sink: amqp10.Sink()}
	stompBridge  = bridgetest.Bridge{Source: stomp.Source(), Sink: stomp.Sink()}
)

func awaitError(t *testing.T, f *flow.Flow, text string) {
	t.Helper()
	bridgetest.AwaitStatus(t, f, text, func(s flow.Status) bool { return strings.Contains(s.Error, text) })
}

// overRabbitsLimit is larger than RabbitMQ's max_message_size.
func overRabbitsLimit() *message.Message { return sinktest.Message(strings.Repeat("x", 17<<20)) }

func withRabbitMQ(t *testing.T, rabbit *hubtest.Peer) {
	type way struct {
		bridgetest.Bridge
		keys, address string
		properties    message.Properties
	}
	for name, w := range map[string]way{
		"amqp":   {amqpBridge, `url: "amqp://%s", queue: %s`, rabbit.Addr("amqp"), bridgetest.Scalars()},
		"amqp10": {amqp10Bridge, `url: "amqp10://guest:guest@%s", destination: /queues/%s`, rabbit.Addr("amqp"), bridgetest.Scalars()},
		"stomp":  {stompBridge, `url: "stomp://guest:guest@%s", destination: /amq/queue/%s`, rabbit.Addr("stomp"), bridgetest.Texts()},
	} {
		t.Run(name+" carries every header", func(t *testing.T) {
			far, queue, sent := connect(t, rabbit.AMQPURL()), rand.Text(), bridgetest.Sample(w.properties)
			far.declare(queue)
			w.StartSink(t, w.keys, w.address, queue).Deliver(sent)
			got := w.StartSource(t, w.keys, w.address, queue).Receive(1)[0]
			got.Properties.Delete("type")
			slices.SortFunc(got.Properties, func(a, b message.Property) int { return strings.Compare(a.Name, b.Name) })
			bridgetest.ExpectSame(t, got, sent)
		})
		t.Run(name+" dead-letters what is too large", func(t *testing.T) {
			far, queue := connect(t, rabbit.AMQPURL()), rand.Text()
			far.declare(queue)
			out := w.StartSink(t, w.keys, w.address, queue)
			large := strings.Repeat("x", 4<<20-1000)
			out.Deliver(overRabbitsLimit(), sinktest.Message(large))
			if _, detail := out.DeadLetter(); !strings.Contains(detail, "16777216") && !strings.Contains(detail, "4194304") {
				t.Errorf("the detail is %q", detail)
			}
			far.expect(queue, large)
		})
		t.Run(name+" waits for room", func(t *testing.T) {
			far, queue := connect(t, rabbit.AMQPURL()), rand.Text()
			must(far.QueueDeclare(queue, true, false, false, false, amqpclient.Table{"x-max-length": 1, "x-overflow": "reject-publish"}))
			out := w.StartSink(t, w.keys+", timeout: 3s", w.address, queue)
			out.Deliver(sinktest.Message("a"))
			out.Send(sinktest.Message("b"))
			bridgetest.AwaitStatus(t, out.Flow, "a refusal", func(s flow.Status) bool { return s.Failures > 1 || s.DeadLetters > 0 })
			must(far.QueuePurge(queue, false))
			out.Deliver()
			if out.Flow.Status().DeadLetters > 0 {
				t.Errorf("the flow is %+v", out.Flow.Status())
			}
		})
		if name != "amqp" {
			t.Run(name+" refuses a selector that would be ignored", func(t *testing.T) {
				connect(t, rabbit.AMQPURL()).declare("selected")
				awaitError(t, w.StartSourceWithoutWaiting(t, w.keys+", selector: a = 1", w.address, "selected").Flow, "selector")
			})
		}
	}

	t.Run("amqp10 conforms", func(t *testing.T) {
		amqp10Bridge.Conform(t, func(t *testing.T) bridgetest.FarEnd {
			far, queue := connect(t, rabbit.AMQPURL()), rand.Text()
			far.declare(queue)
			return bridgetest.FarEnd{
				Address: rabbit.Addr("amqp"), Keys: `url: "amqp10://guest:guest@%s", destination: /queues/` + queue,
				Poison: overRabbitsLimit(), PoisonDetail: "message-size-exceeded",
				Outages: map[string]string{"logging in": `url: "amqp10://guest:wrong@%s", destination: /queues/` + queue},
				Queue: bridgetest.Queue{
					Add: func(body string) { far.send(queue, body) },
					Drain: func() (bodies []string) {
						for range far.declare(queue).Messages {
							bodies = append(bodies, string(far.receive(queue).Body))
						}
						return bodies
					},
				},
			}
		})
	})

	t.Run("a durable STOMP subscription collects while the flow is away", func(t *testing.T) {
		in := stompBridge.StartSource(t, `url: "stomp://guest:guest@%s", destination: /topic/news, subscription: mine`, rabbit.Addr("stomp"))
		in.Flow.Stop()
		amqpBridge.StartSink(t, `url: "amqp://%s", exchange: amq.topic, routing_key: news`, rabbit.Addr("amqp")).Deliver(sinktest.Message("kept"))
		in.Flow.Start()
		in.Receive(1)
	})

	t.Run("only what is returned is dead-lettered", func(t *testing.T) {
		far := connect(t, rabbit.AMQPURL())
		must(0, far.QueueBind(far.declare("routed").Name, "known", "amq.direct", false, nil))
		out := amqpBridge.StartSink(t, `url: "amqp://%s", exchange: amq.direct, routing_key: "{{.key}}"`, rabbit.Addr("amqp"))
		out.Deliver(sinktest.Message("a", "key", "known"), sinktest.Message("lost", "key", "unknown"), sinktest.Message("b", "key", "known"))
		if body, detail := out.DeadLetter(); body != "lost" || !strings.Contains(detail, "312 NO_ROUTE") {
			t.Errorf("the dead letter is %q: %s", body, detail)
		}
		far.expect("routed", "a", "b")
	})

	t.Run("a deleted queue is made again", func(t *testing.T) {
		far, keys := connect(t, rabbit.AMQPURL()), `url: "amqp://%s", queue: deleted, arguments: {x-queue-type: quorum}`
		in, out := amqpBridge.StartSource(t, keys, rabbit.Addr("amqp")), amqpBridge.StartSink(t, keys, rabbit.Addr("amqp"))
		for range 2 {
			out.Deliver(sinktest.Message("a"))
			in.Receive(1)
			must(far.QueueDelete("deleted", false, false, false))
		}
	})

	t.Run("the example for leaving RabbitMQ", func(t *testing.T) {
		example := string(must(os.ReadFile(filepath.Join(hubtest.Root(t), "examples", "leaving-rabbitmq.yaml"))))
		hub := hubtest.New(t, strings.Replace(example, "127.0.0.1:5673", `"${ADDR_AMQP}"`, 1))
		hub.Env = []string{"RABBITMQ_URL=" + rabbit.AMQPURL()}
		hub.Start()
		near, far := connect(t, hub.AMQPURL()), connect(t, rabbit.AMQPURL())
		far.send("orders", "from an old producer")
		near.expect("orders", "from an old producer")
		near.send("invoices", "to an old consumer")
		far.expect("invoices", "to an old consumer")

		must(0, near.QueueBind(near.declare("stock").Name, "stock", "amq.topic", false, nil))
		hubtest.Eventually(t, "the hub's consumer", func() bool { return far.declare("hub.stock-events").Consumers == 1 })
		far.publish("amq.topic", "stock.low", amqpclient.Publishing{Body: []byte("bolts")})
		if got := near.receive("stock"); got.Headers["event"] != "stock.low" {
			t.Errorf("the event has %v", got.Headers)
		}
	})
}

func withActiveMQ(t *testing.T, active *hubtest.Peer) {
	keys := `url: "stomp://` + active.Addr("stomp") + `", destination: %s`
	t.Run("every header crosses", func(t *testing.T) {
		for _, kind := range []message.BodyKind{message.BytesBody, message.TextBody} {
			queue, sent := "/queue/"+rand.Text(), bridgetest.Sample(bridgetest.Texts())
			sent.BodyKind = kind
			if kind == message.TextBody {
				sent.Body = []byte("Zoë\n")
			}
			stompBridge.StartSink(t, keys, queue).Deliver(sent)
			got := stompBridge.StartSource(t, keys, queue).Receive(1)[0]
			got.Properties.Delete("type")
			got.Timestamp = sent.Timestamp // ActiveMQ puts its own
			slices.SortFunc(got.Properties, func(a, b message.Property) int { return strings.Compare(a.Name, b.Name) })
			bridgetest.ExpectSame(t, got, sent)
		}
	})
	t.Run("a durable subscription collects what its selector picks", func(t *testing.T) {
		in := stompBridge.StartSource(t, keys+`, subscription: mine, selector: "colour = 'red'"`, "/topic/news")
		in.Flow.Stop()
		stompBridge.StartSink(t, keys, "/topic/news").Deliver(sinktest.Message("no", "colour", "blue"), sinktest.Message("yes", "colour", "red"))
		in.Flow.Start()
		if got := in.Receive(1)[0]; string(got.Body) != "yes" {
			t.Errorf("got %q", got.Body)
		}
	})
	t.Run("a bad selector shows", func(t *testing.T) {
		awaitError(t, stompBridge.StartSourceWithoutWaiting(t, keys+`, selector: "= ="`, "/queue/any").Flow, "InvalidSelector")
	})
	t.Run("properties named like its own headers do not break the link", func(t *testing.T) {
		names := []string{"priority", "expires", "timestamp", "JMSXGroupSeq", "JMSPriority", "JMSExpiration", "transformation"}
		m := sinktest.Message("odd")
		for _, name := range names {
			m.Properties.Set(name, message.String("soon"))
		}
		stompBridge.StartSink(t, keys, "/queue/odd").Deliver(m)
		got := stompBridge.StartSource(t, keys, "/queue/odd").Receive(1)[0]
		for _, name := range names {
			if sourcetest.Property(got, "property-"+name) != "soon" {
				t.Errorf("%s is not among %v", name, got.Properties)
			}
		}
	})
}

func TestNATSServer(t *testing.T) {
	address, dir := hubtest.FreeAddr(t), t.TempDir()
	host, port, _ := strings.Cut(address, ":")
	var server *hubtest.Process
	start := func() {
		server = hubtest.Spawn(t, exec.Command("/usr/sbin/nats-server", "-js", "-sd", dir, "-a", host, "-p", port))
		server.AwaitLog("Server is ready")
	}
	start()
	conn := must(natsclient.Connect(address, natsclient.Timeout(time.Minute)))
	must(must(jetstream.New(conn)).CreateStream(t.Context(), jetstream.StreamConfig{Name: "FAR", Subjects: []string{"far"}}))
	conn.Close()
	survive(t, map[string]end{"nats": {`url: "nats://%s", stream: FAR, subject: far`, address}}, func() {
		server.Terminate()
		start()
	})
}

func TestProton(t *testing.T) {
	address := hubtest.FreeAddr(t)
	peer := hubtest.Spawn(t, exec.Command("/usr/bin/python3", "-u", "testdata/topic.py", address))
	peer.AwaitLog("listening")
	keys := `url: "amqp10://` + address + `", destination: news`
	in := amqp10Bridge.StartSource(t, keys+`, subscription: mine, selector: "colour = 'red'"`)
	peer.AwaitLog("durable subscription sluice-test/mine to news with colour = 'red'")
	in.Flow.Stop()

	text := bridgetest.Sample(append(bridgetest.Scalars()[:2:2], message.Property{Name: "colour", Value: message.String("red")}))
	text.BodyKind, text.Body = message.TextBody, []byte("Zoë")
	out := amqp10Bridge.StartSink(t, keys+", capabilities: [topic]")
	out.Deliver(sinktest.Message("no", "colour", "blue"), sinktest.Message("poison", "refuse", "amqp:not-allowed"), text)
	peer.AwaitLog("got 'Zoë' subject=order priority=7 durable=True correlation=request 7")
	if body, detail := out.DeadLetter(); body != "poison" || !strings.Contains(detail, "amqp:not-allowed: as asked") {
		t.Errorf("the dead letter is %q: %s", body, detail)
	}

	in.Flow.Start()
	got := in.Receive(1)[0]
	bridgetest.ExpectSame(t, got, text)
	peer.AwaitLog("accepted")
	if sourcetest.Property(got, "colour") != "red" || strings.Contains(peer.Log(), "unsubscribed") {
		t.Errorf("got %v; the peer says:\n%s", got.Properties, peer.Log())
	}

	out.Send(sinktest.Message("later", "refuse", "amqp:resource-limit-exceeded"))
	awaitError(t, out.Flow, "resource-limit-exceeded")
}
