package sinktest

import (
	"log/slog"
	"testing"
	"time"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/broker/brokertest"
	"github.com/sluicemq/sluice/core/flow"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/step"
	"github.com/sluicemq/sluice/distribution"
	"github.com/sluicemq/sluice/distribution/outflow"
)

// The queue that a Rig's flow reads, and where its dead letters go.
var (
	Outbox      = message.Queue("outbox")
	DeadLetters = message.Queue("dead")
)

// A Rig is a broker with a flow to one sink. Its queues allow a single delivery,
// so an attempt that wrongly counts loses the message.
type Rig struct {
	Hub *brokertest.Hub
	// Options may be changed before Start.
	Options outflow.Options

	t testing.TB
}

// NewRig starts the broker.
func NewRig(t testing.TB, scheme distribution.Scheme, config distribution.Config) *Rig {
	log := slog.New(slog.DiscardHandler)
	return &Rig{
		t:   t,
		Hub: brokertest.New(t, once(), func(o *broker.Options) { o.Logger = log }),
		Options: outflow.Options{
			Name: "test", Scheme: scheme, From: Outbox, To: config, Log: log,
			Settings: outflow.Settings{Retry: 10 * time.Millisecond},
		},
	}
}

func once() broker.Config {
	return broker.Config{Defaults: broker.Settings{FailurePolicy: broker.Policy{MaxDeliveries: new(1)}}}
}

// SetSteps gives the flow one step, in place of any other change to the hub's configuration.
func (r *Rig) SetSteps(only step.Step) {
	r.t.Helper()
	config, chains := once(), broker.Chains{Out: broker.Chain{{Name: "check", Step: only, Timeout: time.Minute}}}
	config.Hosts = map[string]broker.HostConfig{broker.DefaultHost: {Flows: map[string]broker.Chains{r.Options.Name: chains}}}
	if err := r.Hub.Configure(config); err != nil {
		r.t.Fatal(err)
	}
}

// Flow returns a stopped flow on the present Hub, which stops with the test.
func (r *Rig) Flow() *flow.Flow {
	r.t.Helper()
	r.Options.Broker, r.Options.Users = r.Hub.Broker, r.Hub.Users
	f, err := outflow.New(r.Options)
	if err != nil {
		r.t.Fatal(err)
	}
	f.Claim(r.Options.Name)
	r.t.Cleanup(f.Stop)
	return f
}

// Start returns a running Flow.
func (r *Rig) Start() *flow.Flow {
	r.t.Helper()
	f := r.Flow()
	f.Start()
	return f
}

// Send sends messages to where the flow reads.
func (r *Rig) Send(messages ...*message.Message) {
	r.t.Helper()
	for _, m := range messages {
		m.Destination = r.Options.From
	}
	r.Hub.Send(messages...)
}

// AwaitEmpty waits until every message in Outbox is settled.
func (r *Rig) AwaitEmpty() {
	r.t.Helper()
	Eventually(r.t, "the queue is empty", func() bool {
		status := r.Hub.Destination(Outbox)
		return status.Ready+status.Delayed+status.Pending == 0
	})
}
