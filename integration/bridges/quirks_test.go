//go:build interop

package bridges_test

import (
	"crypto/rand"
	"strings"
	"testing"

	amqpclient "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/acquisition/inflow"
	"github.com/sluicemq/sluice/acquisition/sourcetest"
	"github.com/sluicemq/sluice/bridges/bridgetest"
	"github.com/sluicemq/sluice/core/flow"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/distribution/sinktest"
	"github.com/sluicemq/sluice/integration/hubtest"
)

func withRabbitRefusals(t *testing.T, rabbit *hubtest.Peer) {
	rabbit.Tool("rabbitmqctl", "eval", `
		rabbit_vhost:add(<<"full">>, <<"test">>),
		rabbit_runtime_parameters:set(<<"full">>, <<"vhost-limits">>, <<"limits">>, [{<<"max-queues">>, 0}], none),
		rabbit_auth_backend_internal:set_permissions(<<"guest">>, <<"full">>, <<".*">>, <<".*">>, <<".*">>, <<"test">>),
		rabbit_auth_backend_internal:add_user(<<"reader">>, <<"word">>, <<"test">>),
		rabbit_auth_backend_internal:set_permissions(<<"reader">>, <<"/">>, <<"^amq.gen">>, <<"^amq.gen">>, <<".*">>, <<"test">>).`)
	amqp, stomp := rabbit.Addr("amqp"), rabbit.Addr("stomp")
	for name, c := range map[string]struct {
		bridgetest.Bridge
		keys, words, code string
	}{
		"amqp without the right":     {amqpBridge, `url: "amqp://reader:word@` + amqp + `", exchange: amq.topic, routing_key: "{{.key}}"`, "ACCESS_REFUSED", "403"},
		"amqp10 without the right":   {amqp10Bridge, `url: "amqp10://reader:word@` + amqp + `", destination: /exchanges/amq.topic/a`, "refused", ""},
		"stomp without the right":    {stompBridge, `url: "stomp://reader:word@` + stomp + `", destination: "/topic/{{.key}}"`, "ACCESS_REFUSED", "ACCESS_REFUSED"},
		"stomp without the exchange": {stompBridge, `url: "stomp://guest:guest@` + stomp + `", destination: "/exchange/missing/{{.key}}"`, "no exchange", "NOT_FOUND"},
		"amqp at the queue limit":    {amqpBridge, `url: "amqp://` + amqp + `/full", queue: a`, "queue limit", ""},
		"stomp at the queue limit":   {stompBridge, `url: "stomp://guest:guest@` + stomp + `/full", destination: /queue/a`, "queue limit", "PRECONDITION_FAILED"},
	} {
		t.Run(name, func(t *testing.T) {
			c.ExpectOutage(t, c.words, "%s", c.keys)
			if c.code != "" { // or it comes before any message, and nothing is withheld
				c.ExpectCode(t, sinktest.Message("", "key", "a"), c.code, "%s", c.keys)
			}
		})
	}
	t.Run("a user who may have only temporary queues is told the way out", func(t *testing.T) {
		const keys = `url: "amqp://reader:word@%s", exchange: amq.topic, routing_key: news`
		awaitError(t, amqpBridge.StartSourceWithoutWaiting(t, keys, amqp).Flow, "durable: false")
		amqpBridge.StartSource(t, keys+", durable: false", amqp)
	})
}

func withRabbitQuirks(t *testing.T, rabbit *hubtest.Peer) {
	readers := readersOf(rabbit)
	for name, r := range readers {
		t.Run(name+" carries null and empty headers and a forwarded direct reply-to", func(t *testing.T) {
			far := newFarQueue(t, rabbit, "classic")
			m := sinktest.Message("odd", "empty", "")
			m.Properties.Set("null", message.Value{})
			m.ReplyTo = "amq.rabbitmq.reply-to.g1h2AA5yZXBseUAxMjM0.c2lnbmF0dXJl"
			r.StartSink(t, r.keys, far.name).Deliver(m, sinktest.Message(""))
			got := r.StartSource(t, r.keys, far.name).Receive(2)[0]
			_, hasNull := got.Properties.Get("null")
			if _, hasEmpty := got.Properties.Get("empty"); !hasNull || !hasEmpty || !strings.HasSuffix(got.ReplyTo, m.ReplyTo) {
				t.Errorf("got %+v", got)
			}
		})
	}

	t.Run("stomp sends nothing that would cut off the queue's consumers", func(t *testing.T) {
		far, r := newFarQueue(t, rabbit, "classic"), readers["stomp"]
		long := sinktest.Message("long id")
		long.CorrelationID = strings.Repeat("c", 256)
		out := r.StartSink(t, r.keys, far.name)
		out.Deliver(long, sinktest.Message("long name", long.CorrelationID, "value"), sinktest.Message("fine"))
		if n := out.Flow.Status().DeadLetters; n != 2 {
			t.Fatalf("%d of 2 are dead letters", n)
		}
		bridgetest.Expect(t, r.StartSource(t, r.keys, far.name), "fine")
	})

	t.Run("a flow that is held past consumer_timeout loses nothing to a delivery limit", func(t *testing.T) {
		settings := func(tick, timeout string) {
			rabbit.Tool("rabbitmqctl", "eval", "application:set_env(rabbit, channel_tick_interval, "+tick+"), application:set_env(rabbit, consumer_timeout, "+timeout+").")
		}
		far, r := farQueue{connect(t, rabbit.AMQPURL()), rand.Text(), amqpclient.Table{"x-queue-type": "quorum", "x-delivery-limit": 1}}, readers["amqp"]
		far.create()
		far.add("a", "b", "c")
		settings("100", "1000")
		in := sourcetest.NewHarness(t, r.Source, r.From(t, r.keys, far.name), policy.Config{})
		in.Options.Settings.Backlog = inflow.Thresholds{High: 1}
		in.Start().Await("the first", func(flow.Status) bool { return in.Waiting() > 0 })
		rabbit.AwaitLog("delivery acknowledgement on channel")
		settings("60000", "1800000")
		for seen := map[string]bool{}; len(seen) < 3; {
			seen[string(in.Receive(1)[0].Body)] = true
		}
		far.add("later")
		for string(in.Receive(1)[0].Body) != "later" { // the others may come again
		}
	})
}

func withActiveMQQuirks(t *testing.T, active *hubtest.Peer) {
	keys := `url: "stomp://` + active.Addr("stomp") + `", destination: /queue/%s`
	t.Run("a high priority stays high", func(t *testing.T) {
		m := sinktest.Message("urgent")
		m.Priority = message.PriorityOf(200)
		stompBridge.StartSink(t, keys, "urgent").Deliver(m)
		if got := stompBridge.StartSource(t, keys, "urgent").Receive(1)[0]; got.Priority != message.PriorityOf(9) {
			t.Errorf("its priority is %v", got.Priority)
		}
	})
}
