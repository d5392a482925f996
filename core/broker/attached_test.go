package broker_test

import (
	"fmt"
	"testing"

	"github.com/sluicemq/sluice/core/broker/brokertest"
	"github.com/sluicemq/sluice/core/declare"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/policy"
)

func TestOneDestinationsBindingsAndClientsAreFoundWithoutTheOthers(t *testing.T) {
	run(t, queues(map[string]policy.Settings{"jobs": {}, "other": {}}), func(t *testing.T, hub *brokertest.Hub) {
		c, idle := guest(t, hub), guest(t, hub)
		for _, key := range []string{"a.#", "a.*", "a.b", "#", "#.#"} {
			must(t, c.Bind(declare.BindingSpec{Exchange: message.TopicExchange, Key: key, To: "jobs"}))
			must(t, c.Bind(declare.BindingSpec{Exchange: "amq.direct", Key: key, To: "other"}))
		}
		c.from(jobs).from(message.Topic("a.b")).from(message.Queue("other")).send(text(jobs, "x"), text(message.Queue("other"), "y"))
		idle.from(message.Queue("other"))
		for d, want := range map[message.Destination]string{
			jobs: "5 1 1 1", message.Topic("a.b"): "2 1 1 0", message.Topic("a.#"): "1 0 0 0", message.Topic("#.#"): "1 0 0 0", message.Queue("absent"): "0 0 0 0",
		} {
			bindings, err := hub.BindingsOf("/", d)
			must(t, err)
			clients, consumers, producers := hub.ClientsOf("/", d), 0, 0
			for _, each := range clients {
				consumers, producers = consumers+len(each.Consumers), producers+len(each.Producers)
			}
			equal(t, d.String(), fmt.Sprint(len(bindings), len(clients), consumers, producers), want)
		}
	})
}
