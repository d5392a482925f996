package bridgetest

import (
	"strings"
	"testing"

	"github.com/sluicemq/sluice/core/broker/brokertest"
	"github.com/sluicemq/sluice/core/flow"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/core/seal"
	"github.com/sluicemq/sluice/distribution/sinktest"
)

// ExpectCode sends a message that the far broker refuses from an encrypted queue,
// whose flow must show the refusal's code while it withholds the words.
func (b Bridge) ExpectCode(t testing.TB, m *message.Message, code, format string, args ...any) {
	t.Helper()
	key, err := seal.Parse(seal.Generate())
	if err != nil {
		t.Fatal(err)
	}
	harness := sinktest.NewHarness(t, b.Sink, b.To(t, format, args...))
	harness.Hub = brokertest.New(t, policy.Config{Keys: map[string]*seal.Key{"key": key}, Defaults: policy.Settings{Encrypt: "key"}})
	out := harness.Start()
	harness.Send(m)
	AwaitStatus(t, out, "the code "+code, func(s flow.Status) bool {
		return strings.Contains(s.LastError, "answered "+code) && strings.Contains(s.LastError, flow.Withheld)
	})
}

// ExpectOutage sends a message that the far broker refuses with those words, and that must wait and not die.
func (b Bridge) ExpectOutage(t testing.TB, words, format string, args ...any) {
	t.Helper()
	out := b.StartSink(t, format, args...)
	out.Send(sinktest.Message("kept", "key", "a"))
	AwaitStatus(t, out.Flow, "refusals", func(s flow.Status) bool { return s.Failures > 3 || s.DeadLetters > 0 || s.Messages > 0 })
	out.Flow.Stop()
	if s := out.Flow.Status(); Left(out.Hub, sinktest.Outbox) != 1 || !strings.Contains(s.LastError, words) {
		t.Errorf("the flow is %+v", s)
	}
}
