package broker_test

import (
	"testing"

	"github.com/sluicemq/sluice/core/broker/brokertest"
	"github.com/sluicemq/sluice/core/declare"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/policy"
)

func TestAPolicyHoldsForLaterQueuesAndExchangesUntilItGoes(t *testing.T) {
	run(t, policy.Config{Hosts: map[string]policy.HostConfig{"/": {Policies: map[string]policy.Policy{
		"all": {Definition: message.Properties{number("max-length", 1), word("alternate-exchange", "amq.fanout")}},
	}}}}, func(t *testing.T, hub *brokertest.Hub) {
		c, work := guest(t, hub), message.Destination{Exchange: "work"}
		c.declare("jobs", number("x-max-length", 3))
		must(t, c.Bind(declare.BindingSpec{Exchange: "amq.fanout", To: "jobs"}))
		must(t, c.DeclareExchange(declare.ExchangeSpec{Name: "work", Type: "direct"}))
		c.send(text(work, "1"), text(work, "2"), text(dead, "a"), text(dead, "b"))
		must(t, hub.Configure(policy.Config{}))
		c.send(text(work, "unrouted"), text(jobs, "3"))
		guest(t, hub).from(jobs).expect("2", "3")
		guest(t, hub).from(dead).expect("a", "b")
	})
}
