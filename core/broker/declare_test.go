package broker_test

import (
	"testing"
	"time"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/broker/brokertest"
	"github.com/sluicemq/sluice/core/declare"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/core/refusal"
)

func withPriority(level uint8, m *message.Message) *message.Message {
	m.Priority = message.PriorityOf(level)
	return m
}

func TestPriorityCountsAsItDoesOnTheBrokerWhoseClientMadeTheQueue(t *testing.T) {
	for name, each := range map[string]struct {
		make func(client)
		want []string
	}{
		"on first use": {func(client) {}, []string{"9", "none", "2", "0"}},
		"classic":      {func(c client) { c.declare("jobs") }, []string{"0", "none", "9", "2"}},
		"quorum":       {func(c client) { c.declare("jobs", word("x-queue-type", "quorum")) }, []string{"9", "0", "none", "2"}},
		"with a limit": {func(c client) { c.declare("jobs", number("x-max-priority", 5)) }, []string{"9", "2", "0", "none"}},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, policy.Config{}, func(t *testing.T, hub *brokertest.Hub) {
				each.make(guest(t, hub))
				hub.Send(withPriority(0, text(jobs, "0")), text(jobs, "none"), withPriority(9, text(jobs, "9")), withPriority(2, text(jobs, "2")))
				guest(t, hub.Crash()).from(jobs).expect(each.want...)
			})
		})
	}
}

func TestAQuorumQueueStoresTransientMessages(t *testing.T) {
	run(t, policy.Config{}, func(t *testing.T, hub *brokertest.Hub) {
		c := guest(t, hub)
		c.declare("jobs", word("x-queue-type", "quorum"))
		c.send(&message.Message{Destination: jobs, Persistence: message.Transient, Body: []byte("kept")})
		got := guest(t, hub.Crash()).from(jobs).expect("kept")
		equal(t, "its persistence", got[0].Persistence, message.Transient)
	})
}

func TestAQueueMadeOnUseTakesTheArgumentsOfItsFirstDeclare(t *testing.T) {
	run(t, policy.Config{}, func(t *testing.T, hub *brokertest.Hub) {
		c := guest(t, hub)
		c.send(text(jobs, "1"))
		spec := declare.QueueSpec{Name: "jobs", Arguments: message.Properties{number("x-max-length", 2)}}
		_, err := c.DeclareQueue(spec)
		must(t, err)
		c.send(text(jobs, "2"))

		c = guest(t, hub.Crash())
		_, err = c.DeclareQueue(spec)
		must(t, err)
		_, err = c.DeclareQueue(declare.QueueSpec{Name: "jobs", Durable: true})
		refused(t, err, refusal.Invalid)
		c.send(text(jobs, "3"))
		c.from(jobs).expect("2", "3")
	})
}

func TestAReloadDoesNotPutOffAnUnusedQueuesEnd(t *testing.T) {
	run(t, policy.Config{}, func(t *testing.T, hub *brokertest.Hub) {
		guest(t, hub).declare("jobs", number("x-expires", 60_000))
		time.Sleep(50 * time.Second)
		must(t, hub.Configure(policy.Config{}))
		equal(t, "the queue, before its time", hub.Destination(jobs).Destination, jobs)
		time.Sleep(11 * time.Second)
		equal(t, "the queue, after its time", hub.Destination(jobs).Destination, message.Destination{})
	})
}

func TestConfiguredArgumentsMakeARetryLoopWithNoClientsDeclare(t *testing.T) {
	run(t, queues(map[string]policy.Settings{
		"jobs": {Arguments: message.Properties{word("x-dead-letter-exchange", ""), word("x-dead-letter-routing-key", "wait")}},
		"wait": {Arguments: message.Properties{number("x-message-ttl", 200)}},
		"w*":   {Arguments: message.Properties{word("x-dead-letter-exchange", ""), word("x-dead-letter-routing-key", "jobs")}},
	}), func(t *testing.T, hub *brokertest.Hub) {
		hub.Send(text(jobs, "again"))
		c := guest(t, hub).from(jobs)
		c.answer(broker.Reject, c.expect("again")...)
		c.expect()
		time.Sleep(time.Second)
		deaths, _ := c.expect("again")[0].Properties.Get("x-death")
		equal(t, "its deaths", len(deaths.Array()), 2)
	})
}

func TestALastingQueueWithNoTypeGetsTheVirtualHostsDefault(t *testing.T) {
	run(t, policy.Config{Hosts: map[string]policy.HostConfig{"/": {DefaultQueueType: "quorum"}}}, func(t *testing.T, hub *brokertest.Hub) {
		c := guest(t, hub)
		c.send(text(message.Queue("used"), "1"))
		for range 2 {
			must(t, declaring(declare.QueueSpec{Name: "declared", Durable: true})(c))
			must(t, declaring(declare.QueueSpec{Name: "brief", AutoDelete: true})(c))
		}
		for name, want := range map[string]bool{"used": true, "declared": true, "brief": false} {
			_, got := hub.Destination(message.Queue(name)).Arguments.Get("x-queue-type")
			equal(t, name+" being a quorum queue", got, want)
		}
	})
}

func TestAClientCannotUnbindWhatTheConfigurationBinds(t *testing.T) {
	run(t, encrypted("old"), func(t *testing.T, hub *brokertest.Hub) {
		refusedWith(t, guest(t, hub).Unbind(declare.BindingSpec{Exchange: "both", To: "lobby"}), refusal.Forbidden, "in that exchange's definition")
	})
}
