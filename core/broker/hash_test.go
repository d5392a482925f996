package broker_test

import (
	"fmt"
	"testing"

	"github.com/sluicemq/sluice/core/broker/brokertest"
	"github.com/sluicemq/sluice/core/declare"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/core/refusal"
)

var shards = []string{"a", "b", "c"}

func emptyShard(hub *brokertest.Hub, shard string) (bodies []string) {
	if ready := hub.Destination(message.Queue(shard)).Ready; ready > 0 {
		for _, m := range hub.Receive(message.Queue(shard), ready) {
			bodies = append(bodies, string(m.Body))
		}
	}
	return bodies
}

// spread sends a message for each of 30 customers, and returns the customers that each shard gets.
func spread(t *testing.T, hub *brokertest.Hub, exchange string) string {
	for customer := range 30 {
		name := fmt.Sprint(customer)
		hub.Send(text(message.Destination{Exchange: exchange, Key: name}, name, "customer", name))
	}
	var all [][]string
	for _, shard := range shards {
		got := emptyShard(hub, shard)
		if len(got) == 0 {
			t.Errorf("%s gave %s nothing", exchange, shard)
		}
		all = append(all, got)
	}
	return fmt.Sprint(all)
}

func TestAKeyKeepsItsQueueAcrossACrashAndHoweverTheExchangeWasMade(t *testing.T) {
	settings := policy.ExchangeSettings{Type: "x-consistent-hash", HashHeader: "customer"}
	for _, shard := range shards {
		settings.Bindings = append(settings.Bindings, policy.BindingSettings{To: message.Queue(shard), Key: "1"})
	}
	config := policy.Config{Hosts: map[string]policy.HostConfig{"/": {Exchanges: map[string]policy.ExchangeSettings{"configured": settings}}}}
	run(t, config, func(t *testing.T, hub *brokertest.Hub) {
		c := guest(t, hub)
		for _, x := range []declare.ExchangeSpec{
			{Name: "by-key", Type: "x-consistent-hash"},
			{Name: "by-header", Type: "x-consistent-hash", Arguments: message.Properties{{Name: "hash-header", Value: message.String("customer")}}},
			{Name: "modulus", Type: "x-modulus-hash"},
		} {
			must(t, c.DeclareExchange(x))
			for _, shard := range shards {
				must(t, c.Bind(declare.BindingSpec{Exchange: x.Name, To: shard, Key: "1"}))
			}
		}
		refused(t, c.Bind(declare.BindingSpec{Exchange: "by-key", To: "a", Key: "heavy"}), refusal.Invalid)
		consistent, modulus := spread(t, hub, "configured"), spread(t, hub, "modulus")

		hub = hub.Crash()
		for _, exchange := range []string{"configured", "by-key", "by-header"} {
			equal(t, exchange, spread(t, hub, exchange), consistent)
		}
		equal(t, "modulus", spread(t, hub, "modulus"), modulus)

		for key := range 30 {
			hub.Send(text(message.Destination{Exchange: "by-header", Key: fmt.Sprint(key)}, "m", "customer", "one"))
		}
		used := 0
		for _, shard := range shards {
			used += min(len(emptyShard(hub, shard)), 1)
		}
		equal(t, "queues of one customer", used, 1)
	})
}
