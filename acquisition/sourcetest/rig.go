// Package sourcetest is the conformance suite that every source passes, and the
// rig it runs on: the real loop and broker, on a journal in memory. It is not API.
package sourcetest

import (
	"log/slog"
	"testing"
	"time"

	"github.com/sluicemq/sluice/acquisition"
	"github.com/sluicemq/sluice/acquisition/inflow"
	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/broker/brokertest"
	"github.com/sluicemq/sluice/core/flow"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/step"
)

// MaxSize is the rig's limits.max_message_size.
const MaxSize = 1 << 20

// A Rig runs one flow into the queue Options.To.
type Rig struct {
	Hub *brokertest.Hub
	// Options are what Start builds the flow from.
	Options inflow.Options
	Flow    *flow.Flow

	t testing.TB
}

// NewRig starts a hub, but not the flow.
func NewRig(t testing.TB, scheme acquisition.Scheme, from acquisition.Config, config broker.Config) *Rig {
	t.Helper()
	quiet := slog.New(slog.DiscardHandler)
	config.Limits.MaxMessageSize = MaxSize
	return &Rig{
		t:       t,
		Hub:     brokertest.New(t, config, func(o *broker.Options) { o.Logger = quiet }),
		Options: inflow.Options{Name: "test", Scheme: scheme, From: from, To: message.Queue("taken"), Log: quiet},
	}
}

// SetSteps gives the flow one step, in place of the hub's configuration so far.
func (r *Rig) SetSteps(only step.Step) {
	r.t.Helper()
	chains := broker.Chains{In: broker.Chain{{Name: "check", Step: only, Timeout: time.Minute}}}
	config := broker.Config{Hosts: map[string]broker.HostConfig{broker.DefaultHost: {Flows: map[string]broker.Chains{r.Options.Name: chains}}}}
	config.Limits.MaxMessageSize = MaxSize
	if err := r.Hub.Configure(config); err != nil {
		r.t.Fatal(err)
	}
}

// Start builds the flow anew and starts it. It stops when the test ends.
func (r *Rig) Start() *Rig {
	r.t.Helper()
	hub := r.Hub
	r.Options.Broker = hub.Broker
	f, err := inflow.New(r.Options)
	if err != nil {
		r.t.Fatal(err)
	}
	r.t.Cleanup(func() {
		hub.Disk(broker.DefaultHost).Release()
		f.Stop()
	})
	r.Flow = f
	f.Start()
	return r
}

// Crash replaces the hub by one that has only what is on disk. The flow is left stopped.
func (r *Rig) Crash() {
	r.t.Helper()
	r.Hub = r.Hub.Crash()
	r.Flow.Stop()
}

// Await fails the test unless done comes true.
func (r *Rig) Await(what string, done func(flow.Status) bool) {
	r.t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(r.Flow.Status()); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatalf("waited in vain for %s; the flow is %+v", what, r.Flow.Status())
		}
	}
}

// Poll returns once a good poll that began after the call has ended.
func (r *Rig) Poll() {
	r.t.Helper()
	for range 2 {
		before := r.Flow.Status().Polls
		if err := r.Flow.RunNow(); err != nil {
			r.t.Fatal(err)
		}
		r.Await("a poll", func(s flow.Status) bool { return s.Polls > before })
	}
}

// Waiting returns how many messages are in the target.
func (r *Rig) Waiting() int { return r.Hub.Destination(r.Options.To).Ready }

// Receive waits for n messages and takes them from the target.
func (r *Rig) Receive(n int) []*message.Message {
	r.t.Helper()
	r.Await("messages", func(flow.Status) bool { return r.Waiting() >= n })
	return r.Hub.Receive(r.Options.To, n)
}

// ExpectNoMore fails the test if the target has a message after one more poll.
func (r *Rig) ExpectNoMore() {
	r.t.Helper()
	r.Poll()
	if r.Waiting() > 0 {
		m := r.Receive(1)[0]
		r.t.Fatalf("a message too many: %v %.80q", m.Properties, m.Body)
	}
}

// Property returns a message's property as text.
func Property(m *message.Message, name string) string {
	value, _ := m.Properties.Get(name)
	return value.String()
}
