package policy_test

import (
	"strings"
	"testing"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/policy"
)

func TestALimitComesFromTheNameThenTheClientThenPatternsThenDefaults(t *testing.T) {
	limit := func(n int64) policy.Settings { return policy.Settings{MaxMessages: &n} }
	config := policy.Config{Defaults: limit(5), Hosts: map[string]policy.HostConfig{"/": {
		Queues:           map[string]policy.Settings{"jobs.named": limit(1), "jobs.*": limit(3), "j*": limit(4), "free": limit(0)},
		OperatorPolicies: map[string]policy.Policy{"cap": {Pattern: "^capped$", ApplyTo: "all", Definition: message.Properties{{Name: "max-length", Value: message.Int(1)}}}},
	}}}
	host := policy.NewHost(&config, "/", nil)
	for _, c := range []struct {
		queue          string
		declared, want int64 // -1 for none
	}{
		{"jobs.named", 2, 1}, {"jobs.other", 2, 2}, {"jobs.other", -1, 3}, {"junk", -1, 4}, {"other", -1, 5},
		{"free", 2, -1}, {"other", 0, 0}, {"capped", 2, 1},
	} {
		q := policy.Definition{Name: c.queue, Durable: true}
		if c.declared >= 0 {
			q.Declared, q.Arguments = true, message.Properties{{Name: "x-max-length", Value: message.Int(c.declared)}}
		}
		if got := host.RulesOf(&q).MaxMessages; got != c.want {
			t.Errorf("%s with x-max-length %d: got %d, want %d", c.queue, c.declared, got, c.want)
		}
	}
}

func TestAUsersFailurePolicyComesBetweenAQueuesAndTheDefaults(t *testing.T) {
	deliveries := func(n int) policy.FailurePolicy { return policy.FailurePolicy{MaxDeliveries: &n} }
	host := policy.NewHost(&policy.Config{
		Defaults: policy.Settings{FailurePolicy: deliveries(3)}, Users: map[string]policy.FailurePolicy{"ann": deliveries(2)},
		Hosts: map[string]policy.HostConfig{"/": {Queues: map[string]policy.Settings{"named": {FailurePolicy: deliveries(1)}}}},
	}, "/", nil)
	for asked, want := range map[[2]string]int{{"named", "ann"}: 1, {"other", "ann"}: 2, {"other", "bob"}: 3} {
		q := policy.Definition{Name: asked[0], Durable: true}
		if got := *host.OnFailure(&q, new(host.RulesOf(&q)), asked[1]).MaxDeliveries; got != want {
			t.Errorf("%v: got %d, want %d", asked, got, want)
		}
	}
}

func TestARefusedBatchChangesNothing(t *testing.T) {
	config := policy.Config{Hosts: map[string]policy.HostConfig{"/": {Exchanges: map[string]policy.ExchangeSettings{
		"in": {Bindings: []policy.BindingSettings{{To: message.Destination{Exchange: "out"}}}}, "out": {},
	}}}}.Clone()
	for cause, last := range map[string]policy.Change{
		"not among the exchanges": {Kind: policy.ExchangeKind, Name: "out", Remove: true},
		"its own ancestor":        {Kind: policy.TopicKind, Name: "a", Topic: policy.TopicSettings{Parent: new(message.Topic("a"))}},
		"there is no key":         {Kind: policy.QueueKind, Name: "a", Queue: policy.Settings{Encrypt: "absent"}},
		"no virtual host":         {Kind: policy.QueueKind, Host: "other", Name: "a"},
	} {
		_, err := config.Apply([]policy.Change{{Kind: policy.QueueKind, Name: "new"}, last})
		if host := config.Hosts["/"]; err == nil || !strings.Contains(err.Error(), cause) || len(host.Queues)+len(host.Topics) != 0 || len(host.Exchanges) != 2 {
			t.Errorf("%s: got %v, and %+v", cause, err, host)
		}
	}
}
