package sinktest

import (
	"log/slog"
	"testing"
	"time"

	"github.com/sluicemq/sluice/core/broker/brokertest"
	"github.com/sluicemq/sluice/core/flow"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/naming"
	"github.com/sluicemq/sluice/core/pipeline"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/core/step"
	"github.com/sluicemq/sluice/core/vhosts"
	"github.com/sluicemq/sluice/distribution"
	"github.com/sluicemq/sluice/distribution/outflow"
)

// The queue that a Harness's flow reads, and where its dead letters go.
var (
	Outbox      = message.Queue("outbox")
	DeadLetters = message.Queue("dead")
)

// A Harness is a broker with a flow to one sink. Its queues allow a single delivery,
// so an attempt that wrongly counts loses the message.
type Harness struct {
	Hub *brokertest.Hub
	// Options may be changed before Start.
	Options outflow.Options

	t testing.TB
}

// NewHarness starts the broker.
func NewHarness(t testing.TB, scheme distribution.Scheme, config distribution.Config) *Harness {
	log := slog.New(slog.DiscardHandler)
	return &Harness{
		t:   t,
		Hub: brokertest.New(t, singleDelivery(), func(o *vhosts.Options) { o.Logger = log }),
		Options: outflow.Options{
			Name: "test", Scheme: scheme, From: Outbox, To: config, Log: log,
			Settings: outflow.Settings{Retry: 10 * time.Millisecond},
		},
	}
}

func singleDelivery() policy.Config {
	return policy.Config{Defaults: policy.Settings{FailurePolicy: policy.FailurePolicy{MaxDeliveries: new(1)}}}
}

// SetSteps gives the flow one step, in place of any other change to the hub's configuration.
func (h *Harness) SetSteps(only step.Step) {
	h.t.Helper()
	config, chains := singleDelivery(), pipeline.Chains{Out: pipeline.Chain{{Name: "check", Step: only, Timeout: time.Minute}}}
	config.Hosts = map[string]policy.HostConfig{naming.DefaultHost: {Flows: map[string]pipeline.Chains{h.Options.Name: chains}}}
	if err := h.Hub.Configure(config); err != nil {
		h.t.Fatal(err)
	}
}

// Flow returns a stopped flow on the present Hub, which stops with the test.
func (h *Harness) Flow() *flow.Flow {
	h.t.Helper()
	h.Options.Broker, h.Options.Users = h.Hub.Broker, h.Hub.Users
	f, err := outflow.New(h.Options)
	if err != nil {
		h.t.Fatal(err)
	}
	f.Claim(h.Options.Name)
	h.t.Cleanup(f.Stop)
	return f
}

// Start returns a running Flow.
func (h *Harness) Start() *flow.Flow {
	h.t.Helper()
	f := h.Flow()
	f.Start()
	return f
}

// Send sends messages to where the flow reads.
func (h *Harness) Send(messages ...*message.Message) {
	h.t.Helper()
	for _, m := range messages {
		m.Destination = h.Options.From
	}
	h.Hub.Send(messages...)
}

// AwaitEmpty waits until every message in Outbox is settled.
func (h *Harness) AwaitEmpty() {
	h.t.Helper()
	Eventually(h.t, "the queue is empty", func() bool {
		status := h.Hub.Destination(Outbox)
		return status.Ready+status.Delayed+status.Pending == 0
	})
}
