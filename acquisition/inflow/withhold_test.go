package inflow_test

import (
	"strings"
	"testing"

	"github.com/sluicemq/sluice/acquisition/sourcetest"
	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/seal"
)

func TestOnlyTheDeadLetterSaysWhatWasWrongWithAnEncryptedMessage(t *testing.T) {
	key, err := seal.Parse(seal.Generate())
	if err != nil {
		t.Fatal(err)
	}
	config := broker.Config{Keys: map[string]*seal.Key{"a": key}, Defaults: broker.Settings{Encrypt: "a"}}
	for quote, provoke := range map[string]func(*bench){
		"is no invoice": func(b *bench) {
			b.change(func(f *shelf) { f.items["bad"] = "garbage" })
			b.request()
		},
		"classified": func(b *bench) { b.request("every=classified") },
	} {
		onBench(t, config, func(b *bench) {
			b.settings.Trigger, b.settings.Overridable = &trigger, []string{"every"}
			b.Start()
			b.pass(0)
			provoke(b)
			detail, shown := sourcetest.Property(b.drain(message.Queue("dead"))[0], message.DeadDetailProperty), b.Flow.Status().LastError
			if !strings.Contains(detail, quote) || strings.Contains(shown, quote) || !strings.Contains(shown, "withheld") {
				b.t.Errorf("the dead letter says %q, and the status %q", detail, shown)
			}
		})
	}
}
