package policy_test

import (
	"testing"
	"time"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/policy"
)

func TestWhereADeadLetterGoesAndWhetherItIsKept(t *testing.T) {
	host := policy.NewHost(&policy.Config{Hosts: map[string]policy.HostConfig{"/": {}}}, "/", nil)
	standard := policy.DeadLetterTarget{To: host.DeadLetterQueue(), MustKeep: true}
	durable := policy.Definition{Name: "jobs", Durable: true}
	morgue := &policy.DeadLetter{To: message.Queue("morgue")}
	toMorgue := policy.DeadLetterTarget{To: morgue.To, MustKeep: true}
	exchange := &policy.DeadLetterExchange{Name: "retry"}
	const lifetime = 1000
	for name, c := range map[string]struct {
		queue    policy.Definition
		rules    policy.Rules
		setting  *policy.DeadLetter
		reason   policy.Reason
		want     policy.DeadLetterTarget
		discards bool
	}{
		"no setting":              {queue: durable, reason: policy.Rejected, want: standard},
		"not durable":             {reason: policy.Rejected, queue: policy.Definition{Name: "jobs"}, discards: true},
		"AMQP":                    {queue: durable, rules: policy.Rules{AMQP: true}, reason: policy.Rejected, discards: true},
		"AMQP, out of deliveries": {queue: durable, rules: policy.Rules{AMQP: true}, reason: policy.Undeliverable, want: standard},
		"AMQP, the hub's ttl":     {queue: durable, rules: policy.Rules{AMQP: true, TTLIsConfigured: true, TTL: time.Second}, reason: policy.Expired},
		"AMQP, a shorter ttl":     {queue: durable, rules: policy.Rules{AMQP: true, TTLIsConfigured: true, TTL: time.Minute}, reason: policy.Expired, discards: true},
		"off":                     {queue: durable, setting: &policy.DeadLetter{}, reason: policy.Undeliverable, discards: true},
		"a named queue":           {queue: durable, setting: morgue, reason: policy.Rejected, want: toMorgue},
		"rejected in its target":  {queue: policy.Definition{Name: "morgue", Durable: true}, setting: morgue, reason: policy.Rejected, want: toMorgue, discards: true},
		"the oldest is dropped":   {queue: durable, rules: policy.Rules{WhenFull: policy.DropOldest}, reason: policy.Overflow, want: standard, discards: true},
		"a client's exchange": {
			queue: policy.Definition{Name: "jobs", User: "ann"}, rules: policy.Rules{Exchange: exchange, DeclaredExchange: true},
			setting: morgue, reason: policy.Expired, want: policy.DeadLetterTarget{Exchange: exchange, User: "ann"},
		},
	} {
		onFailure := policy.FailurePolicy{DeadLetter: c.setting}
		if got := host.DeadLetterTargetOf(&c.queue, &c.rules, onFailure, c.reason, false); got != c.want {
			t.Errorf("%s: the target is %+v, want %+v", name, got, c.want)
		}
		if got := host.Discards(&c.queue, &c.rules, onFailure, c.reason, lifetime); got != c.discards {
			t.Errorf("%s: Discards is %v", name, got)
		}
	}
}
