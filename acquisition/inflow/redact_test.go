package inflow_test

import (
	"strings"
	"testing"

	"github.com/sluicemq/sluice/acquisition/sourcetest"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/core/seal"
)

func TestOnlyTheDeadLetterSaysWhatWasWrongWithAnEncryptedMessage(t *testing.T) {
	key, err := seal.Parse(seal.Generate())
	if err != nil {
		t.Fatal(err)
	}
	config := policy.Config{Keys: map[string]*seal.Key{"a": key}, Defaults: policy.Settings{Encrypt: "a"}}
	for quote, provoke := range map[string]func(*fixture){
		"is no invoice": func(f *fixture) {
			f.change(func(s *fakeServer) { s.items["bad"] = "garbage" })
			f.request()
		},
		"classified": func(f *fixture) { f.request("every=classified") },
	} {
		withFixture(t, config, func(f *fixture) {
			f.settings.Trigger, f.settings.Overridable = &trigger, []string{"every"}
			f.Start()
			f.advance(0)
			provoke(f)
			detail, shown := sourcetest.Property(f.drain(message.Queue("dead"))[0], message.DeadDetailProperty), f.Flow.Status().LastError
			if !strings.Contains(detail, quote) || strings.Contains(shown, quote) || !strings.Contains(shown, "withheld") {
				f.t.Errorf("the dead letter says %q, and the status %q", detail, shown)
			}
		})
	}
}
