package nats_test

import (
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	client "github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluicemq/sluice/acquisition/sourcetest"
	"github.com/sluicemq/sluice/bridges/bridgetest"
	"github.com/sluicemq/sluice/bridges/nats"
	"github.com/sluicemq/sluice/core/flow"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/distribution/sinktest"
	"github.com/sluicemq/sluice/integration/hubtest"
)

var bridge = bridgetest.Bridge{Source: nats.Source(), Sink: nats.Sink()}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type far struct {
	jetstream.JetStream
	t       *testing.T
	address string
}

func start(t *testing.T, adjust ...func(*server.Options)) far {
	options := &server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, NoLog: true, NoSigs: true, JetStream: true, StoreDir: t.TempDir(), MaxPayload: 4 << 20}
	for _, change := range adjust {
		change(options)
	}
	s := must(server.NewServer(options))
	s.Start()
	t.Cleanup(func() {
		s.Shutdown()
		s.WaitForShutdown()
	})
	if !s.ReadyForConnections(time.Minute) {
		t.Fatal("the server did not start")
	}
	if options.TLSConfig != nil {
		return far{address: s.Addr().String()}
	}
	conn := must(client.Connect(s.ClientURL(), client.Timeout(time.Minute)))
	t.Cleanup(conn.Close)
	return far{JetStream: must(jetstream.New(conn, jetstream.WithDefaultTimeout(time.Minute))), t: t, address: s.Addr().String()}
}

// queue makes the stream FAR, from which a message goes once it is acknowledged.
func (f far) queue(config jetstream.StreamConfig) bridgetest.Queue {
	ctx := f.t.Context()
	config.Name, config.Subjects, config.Retention, config.Storage = "FAR", []string{"far.>"}, jetstream.WorkQueuePolicy, jetstream.MemoryStorage
	stream := must(f.CreateStream(ctx, config))
	return bridgetest.Queue{
		Add:  func(body string) { must(f.Publish(ctx, "far.x", []byte(body))) },
		Left: func() int { return int(must(stream.Info(ctx)).State.Msgs) },
		Drain: func() (bodies []string) {
			state := must(stream.Info(ctx)).State
			for i := range state.Msgs {
				bodies = append(bodies, string(must(stream.GetMsg(ctx, state.FirstSeq+i)).Data))
				must(0, stream.DeleteMsg(ctx, state.FirstSeq+i))
			}
			return bodies
		},
	}
}

const streamKeys = `url: "nats://%s", stream: FAR, subject: far.x`

func TestConformance(t *testing.T) {
	bridge.Conform(t, func(t *testing.T) bridgetest.FarEnd {
		f := start(t, func(o *server.Options) { o.Users, o.NoAuthUser = []*server.User{{Username: "test"}}, "test" })
		must(f.CreateStream(t.Context(), jetstream.StreamConfig{Name: "FULL", Subjects: []string{"full"}, MaxMsgs: 1, Discard: jetstream.DiscardNew}))
		must(f.Publish(t.Context(), "full", nil))
		return bridgetest.FarEnd{
			Outages: map[string]string{"Authorization": `url: "nats://hub:wrong@%s", subject: a`, "maximum messages": `url: "nats://%s", stream: FULL, subject: full`},
			Queue:   f.queue(jetstream.StreamConfig{MaxMsgSize: 3 << 20}), Address: f.address, Keys: streamKeys, Once: true,
			Poison: sinktest.Message(strings.Repeat("x", 3<<20)), PoisonDetail: "10054",
		}
	})
}

func TestEveryHeaderCrosses(t *testing.T) {
	f := start(t)
	f.queue(jetstream.StreamConfig{})
	for _, keys := range []string{streamKeys, `url: "nats://%s", subject: core`} {
		in, sent := bridge.StartSource(t, keys, f.address), bridgetest.Sample(bridgetest.Texts())
		withOrders := sent.Clone()
		withOrders.Properties.Set("Nats-Rollup", message.String("all"))
		bridge.StartSink(t, keys, f.address).Deliver(withOrders)
		sent.Received = withOrders.Received
		bridgetest.ExpectSame(t, in.Receive(1)[0], sent)
	}
}

func TestARequestIsTakenAndNotAnswered(t *testing.T) {
	f := start(t)
	in := bridge.StartSource(t, `url: "nats://%s", subject: "ask.*", sent_to_property: subject`, f.address)
	answers := must(f.Conn().SubscribeSync("answers"))
	must(0, f.Conn().PublishRequest("ask.price", "answers", nil))
	if got := in.Receive(1)[0]; got.ReplyTo != "answers" || sourcetest.Property(got, "subject") != "ask.price" {
		t.Errorf("got %+v", got)
	}
	in.Flow.Stop()
	must(0, f.Conn().Flush())
	if _, err := answers.NextMsg(time.Millisecond); !errors.Is(err, client.ErrTimeout) {
		t.Errorf("the requester got an answer, or %v", err)
	}
}

func TestWhatALostConnectionHeldComesFirst(t *testing.T) {
	f := start(t)
	queue := f.queue(jetstream.StreamConfig{})
	var want []string
	for i := range 20 {
		want = append(want, fmt.Sprint(i))
		queue.Add(want[i])
	}
	consumer := must(f.CreateConsumer(t.Context(), "FAR", jetstream.ConsumerConfig{Durable: "sluice-test", AckWait: time.Hour}))
	for range must(consumer.Fetch(5)).Messages() {
	}
	if got := bridgetest.Bodies(bridge.StartSource(t, streamKeys, f.address).Receive(20)); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestAMissingOrFullStreamHoldsTheFlowBack(t *testing.T) {
	f := start(t)
	out := bridge.StartSink(t, streamKeys, f.address)
	out.Send(sinktest.Message("a"), sinktest.Message("b"), sinktest.Message("c"))
	bridgetest.AwaitStatus(t, out.Flow, "the stream to be missed", func(s flow.Status) bool { return strings.Contains(s.Error, "no stream") })
	queue := f.queue(jetstream.StreamConfig{MaxMsgs: 1, Discard: jetstream.DiscardNew})
	bridgetest.AwaitStatus(t, out.Flow, "the stream to be full", func(s flow.Status) bool { return strings.Contains(s.Error, "maximum messages") })
	var got []string
	sinktest.Eventually(t, "all have come", func() bool {
		got = append(got, queue.Drain()...)
		return len(got) == 3
	})
	if !slices.Equal(got, []string{"a", "b", "c"}) {
		t.Errorf("got %q", got)
	}
}

func TestCoreNATSDeadLettersWhatItWouldDrop(t *testing.T) {
	f := start(t, func(o *server.Options) {
		rights := &server.Permissions{Publish: &server.SubjectPermission{Deny: []string{"secret"}}}
		o.Users, o.NoAuthUser, o.MaxPayload = []*server.User{{Username: "test"}, {Username: "hub", Password: "word", Permissions: rights}}, "test", 1000
	})
	in := bridge.StartSource(t, `url: "nats://%s", subject: open`, f.address)
	out := bridge.StartSink(t, `url: "nats://hub:word@%s", subject: "{{.to}}"`, f.address)
	for want, m := range map[string]*message.Message{
		"Permissions Violation": sinktest.Message("", "to", "secret"),
		"max_payload":           sinktest.Message(strings.Repeat("x", 1001), "to", "open"),
		"joined by dots":        sinktest.Message("", "to", "a..b"),
		"header":                sinktest.Message("", "to", "open", "a:b\r\n", "c"),
	} {
		out.Deliver(m, sinktest.Message("next", "to", "open"))
		if _, detail := out.DeadLetter(); !strings.Contains(detail, want) {
			t.Errorf("the detail is %q, want %q", detail, want)
		}
		in.Receive(1)
	}
}

func TestTLSIsVerifiedAndCanBeInsistedOn(t *testing.T) {
	ca := hubtest.NewCA(t)
	secure := start(t, func(o *server.Options) {
		o.TLSConfig, o.TLSTimeout, o.AllowNonTLS = &tls.Config{Certificates: []tls.Certificate{ca.Server().TLS}}, 60, true
	})
	bridge.StartSource(t, `url: "nats://%s", subject: a, ca_file: %q`, secure.address, ca.CertFile)
	for address, want := range map[string]string{secure.address: "certificate", start(t).address: "does not offer TLS"} {
		in := bridge.StartSourceWithoutWaiting(t, `url: "nats://%s", subject: a, tls: true`, address)
		in.Await(want, func(s flow.Status) bool { return strings.Contains(s.Error, want) })
	}
}

func TestARefusedSubscriptionShows(t *testing.T) {
	f := start(t, func(o *server.Options) {
		o.Users, o.NoAuthUser = []*server.User{{Username: "test", Permissions: &server.Permissions{Subscribe: &server.SubjectPermission{Deny: []string{"secret"}}}}}, "test"
	})
	in := bridge.StartSourceWithoutWaiting(t, `url: "nats://%s", subject: secret`, f.address)
	in.Await("the refusal", func(s flow.Status) bool { return strings.Contains(s.Error, "Permissions Violation") })
}

func TestTopicConformance(t *testing.T) {
	for name, stream := range map[string]string{"core": "", "JetStream": ", stream: FAR"} {
		t.Run(name, func(t *testing.T) {
			bridge.ConformTopic(t, func(t *testing.T) bridgetest.Topic {
				f := start(t)
				must(f.CreateStream(t.Context(), jetstream.StreamConfig{Name: "FAR", Subjects: []string{"news"}}))
				application, keys := must(f.Conn().SubscribeSync("news")), `url: "nats://`+f.address+`", subject: news`+stream
				must(0, f.Conn().Flush())
				return bridgetest.Topic{
					From: keys, To: keys, NeverDurable: stream == "", AlwaysDurable: stream != "",
					Publish: func(m *message.Message) {
						out := &client.Msg{Subject: "news", Data: m.Body, Header: client.Header{}}
						for _, p := range m.Properties {
							if !strings.HasPrefix(p.Name, "Nats-") { // JetStream would take it for a repeat
								out.Header.Set(p.Name, p.Value.String())
							}
						}
						must(f.PublishMsg(t.Context(), out))
					},
					Next: func() *message.Message {
						in := must(application.NextMsg(time.Minute))
						m := &message.Message{Body: in.Data}
						for name := range in.Header {
							m.Properties.Set(name, message.Text(in.Header.Get(name)))
						}
						return m
					},
				}
			})
		})
	}
}

func TestAnEncryptedMessagesRefusalShowsItsCode(t *testing.T) {
	f := start(t)
	f.queue(jetstream.StreamConfig{MaxMsgSize: 1000})
	bridge.ExpectCode(t, sinktest.Message(strings.Repeat("x", 2000)), "10054", streamKeys, f.address)
}
