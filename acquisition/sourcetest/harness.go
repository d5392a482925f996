// Package sourcetest is the conformance suite that every source passes, and the
// harness it runs on: the real loop and broker, on a journal in memory. It is not API.
package sourcetest

import (
	"log/slog"
	"testing"
	"time"

	"github.com/sluicemq/sluice/acquisition"
	"github.com/sluicemq/sluice/acquisition/inflow"
	"github.com/sluicemq/sluice/core/broker/brokertest"
	"github.com/sluicemq/sluice/core/flow"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/naming"
	"github.com/sluicemq/sluice/core/pipeline"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/core/step"
	"github.com/sluicemq/sluice/core/vhosts"
)

// MaxSize is the harness's limits.max_message_size.
const MaxSize = 1 << 20

// A Harness runs one flow into the queue Options.To.
type Harness struct {
	Hub *brokertest.Hub
	// Options are what Start builds the flow from.
	Options inflow.Options
	Flow    *flow.Flow

	t testing.TB
}

// NewHarness starts a hub, but not the flow.
func NewHarness(t testing.TB, scheme acquisition.Scheme, from acquisition.Config, config policy.Config) *Harness {
	t.Helper()
	quiet := slog.New(slog.DiscardHandler)
	config.Limits.MaxMessageSize = MaxSize
	return &Harness{
		t:       t,
		Hub:     brokertest.New(t, config, func(o *vhosts.Options) { o.Logger = quiet }),
		Options: inflow.Options{Name: "test", Scheme: scheme, From: from, To: message.Queue("taken"), Log: quiet},
	}
}

// SetSteps gives the flow one step, in place of the hub's configuration so far.
func (h *Harness) SetSteps(only step.Step) {
	h.t.Helper()
	chains := pipeline.Chains{In: pipeline.Chain{{Name: "check", Step: only, Timeout: time.Minute}}}
	config := policy.Config{Hosts: map[string]policy.HostConfig{naming.DefaultHost: {Flows: map[string]pipeline.Chains{h.Options.Name: chains}}}}
	config.Limits.MaxMessageSize = MaxSize
	if err := h.Hub.Configure(config); err != nil {
		h.t.Fatal(err)
	}
}

// Start builds the flow anew and starts it. It stops when the test ends.
func (h *Harness) Start() *Harness {
	h.t.Helper()
	hub := h.Hub
	h.Options.Broker = hub.Broker
	f, err := inflow.New(h.Options)
	if err != nil {
		h.t.Fatal(err)
	}
	h.t.Cleanup(func() {
		hub.Disk(naming.DefaultHost).Release()
		f.Stop()
	})
	h.Flow = f
	f.Start()
	return h
}

// Crash replaces the hub by one that has only what is on disk. The flow is left stopped.
func (h *Harness) Crash() {
	h.t.Helper()
	h.Hub = h.Hub.Crash()
	h.Flow.Stop()
}

// Await fails the test unless done comes true.
func (h *Harness) Await(what string, done func(flow.Status) bool) {
	h.t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(h.Flow.Status()); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			h.t.Fatalf("waited in vain for %s; the flow is %+v", what, h.Flow.Status())
		}
	}
}

// Poll returns once a good poll that began after the call has ended.
func (h *Harness) Poll() {
	h.t.Helper()
	for range 2 {
		before := h.Flow.Status().Polls
		if err := h.Flow.RunNow(); err != nil {
			h.t.Fatal(err)
		}
		h.Await("a poll", func(s flow.Status) bool { return s.Polls > before })
	}
}

// Waiting returns how many messages are in the target.
func (h *Harness) Waiting() int { return h.Hub.Destination(h.Options.To).Ready }

// Receive waits for n messages and takes them from the target.
func (h *Harness) Receive(n int) []*message.Message {
	h.t.Helper()
	h.Await("messages", func(flow.Status) bool { return h.Waiting() >= n })
	return h.Hub.Receive(h.Options.To, n)
}

// ExpectNoMore fails the test if the target has a message after one more poll.
func (h *Harness) ExpectNoMore() {
	h.t.Helper()
	h.Poll()
	if h.Waiting() > 0 {
		m := h.Receive(1)[0]
		h.t.Fatalf("a message too many: %v %.80q", m.Properties, m.Body)
	}
}

// Property returns a message's property as text.
func Property(m *message.Message, name string) string {
	value, _ := m.Properties.Get(name)
	return value.String()
}
