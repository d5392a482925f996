package nats_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	client "github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluicemq/sluice/acquisition/sourcetest"
	"github.com/sluicemq/sluice/bridges/bridgetest"
	"github.com/sluicemq/sluice/core/flow"
)

func fill(queue bridgetest.Queue, n, size int) (bodies []string) {
	for i := range n {
		bodies = append(bodies, fmt.Sprint(i, strings.Repeat(" ", size)))
		queue.Add(bodies[i])
	}
	return bodies
}

func expectSmoothly(t *testing.T, in *sourcetest.Harness, bodies ...string) {
	t.Helper()
	in.Await("the messages", func(s flow.Status) bool { return s.Failures > 0 || in.Waiting() >= len(bodies) })
	if s := in.Flow.Status(); s.Failures > 0 {
		t.Fatalf("the flow is %+v", s)
	}
	bridgetest.Expect(t, in, bodies...)
}

func TestAConsumersLimitsNeedNoSetting(t *testing.T) {
	for name, c := range map[string]struct {
		consumer *jetstream.ConsumerConfig
		stream   jetstream.StreamConsumerLimits
		server   server.JSLimitOpts
	}{
		"max_batch":                       {consumer: &jetstream.ConsumerConfig{MaxRequestBatch: 3}},
		"max_expires":                     {consumer: &jetstream.ConsumerConfig{MaxRequestExpires: 200 * time.Millisecond}},
		"max_bytes of a few messages":     {consumer: &jetstream.ConsumerConfig{MaxRequestMaxBytes: 1000}},
		"max_bytes below one message":     {consumer: &jetstream.ConsumerConfig{MaxRequestMaxBytes: 10}},
		"max_ack_pending":                 {consumer: &jetstream.ConsumerConfig{MaxAckPending: 1}},
		"a priority group":                {consumer: &jetstream.ConsumerConfig{PriorityGroups: []string{"a"}, PriorityPolicy: jetstream.PriorityPolicyOverflow}},
		"the server's max_request_batch":  {server: server.JSLimitOpts{MaxRequestBatch: 2}},
		"the stream's and server's limit": {stream: jetstream.StreamConsumerLimits{MaxAckPending: 2}, server: server.JSLimitOpts{MaxAckPending: 5}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := start(t, func(o *server.Options) { o.JetStreamLimits = c.server })
			bodies := fill(f.queue(jetstream.StreamConfig{ConsumerLimits: c.stream}), 20, 200)
			if c.consumer != nil {
				c.consumer.Durable = "given"
				must(f.CreateConsumer(t.Context(), "FAR", *c.consumer))
			}
			expectSmoothly(t, bridge.StartSourceWithoutWaiting(t, streamKeys+", consumer: given", f.address), bodies...)
		})
	}
}

func TestABacklogOfLargeMessagesMakesNoSlowConsumer(t *testing.T) {
	f := start(t, func(o *server.Options) { o.MaxPending = 24 << 20 })
	bodies := fill(f.queue(jetstream.StreamConfig{}), 100, 1<<20-100)
	expectSmoothly(t, bridge.StartSourceWithoutWaiting(t, streamKeys, f.address), bodies...)
}

func TestAnEmptyMessageWithTheHeaderStatusIsAMessage(t *testing.T) {
	f := start(t)
	queue := f.queue(jetstream.StreamConfig{})
	must(f.PublishMsg(t.Context(), &client.Msg{Subject: "far.x", Header: client.Header{"Status": {"shipped"}}}))
	queue.Add("next")
	if got := bridge.StartSource(t, streamKeys, f.address).Receive(1)[0]; sourcetest.Property(got, "Status") != "shipped" {
		t.Errorf("the first is %q with %v", got.Body, got.Properties)
	}
}

func TestADeletedConsumerIsMadeAgain(t *testing.T) {
	f := start(t)
	queue := f.queue(jetstream.StreamConfig{})
	in := bridge.StartSource(t, streamKeys+", consumer: given", f.address)
	must(0, f.DeleteConsumer(t.Context(), "FAR", "given"))
	queue.Add("a")
	bridgetest.Expect(t, in, "a")
}

func TestOnlyOneHubAdoptsTheConsumerThatIsNamedAfterTheFlow(t *testing.T) {
	f := start(t)
	must(f.CreateStream(t.Context(), jetstream.StreamConfig{Name: "FAR", Subjects: []string{"far.>"}}))
	must(f.Publish(t.Context(), "far.x", []byte("old")))
	must(f.CreateConsumer(t.Context(), "FAR", jetstream.ConsumerConfig{Durable: "sluice-test", DeliverPolicy: jetstream.DeliverNewPolicy}))
	first, second := bridge.StartSource(t, streamKeys, f.address), bridge.StartSource(t, streamKeys, f.address)
	must(f.Publish(t.Context(), "far.x", []byte("new")))
	bridgetest.Expect(t, first, "new")
	bridgetest.Expect(t, second, "old", "new")
}
