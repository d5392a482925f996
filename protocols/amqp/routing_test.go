package amqp

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/core/policy"
)

func TestEachKindOfExchangeRoutesAndOutlivesACrash(t *testing.T) {
	r := newRig(t, policy.Config{})
	c := r.client()
	c.exchange("direct", "direct", amqp.Table{"alternate-exchange": "fanout"})
	c.exchange("fanout", "fanout", nil)
	c.exchange("topic", "topic", nil)
	c.exchange("headers", "headers", nil)
	c.bound("exact", "direct", "a", nil)
	c.bound("rest", "fanout", "ignored", nil)
	c.bound("wild", "topic", "a.*.#", nil)
	c.bound("wild", "headers", "", amqp.Table{"x-match": "any", "n": int32(1), "k": "v"})
	must(t, c.ExchangeBind("headers", "#", "topic", false, nil))
	must(t, c.ExchangeBind("topic", "", "headers", false, nil)) // a loop

	c = rigOn(t, r.Crash()).client()
	c.publish("direct", "a", text("matched"))
	c.publish("direct", "b", text("unmatched"))
	c.publish("topic", "a", text("too short"))
	c.publish("topic", "a.b.c", amqp.Publishing{Body: []byte("by both"), Headers: amqp.Table{"k": "v"}})
	c.publish("topic", "z", amqp.Publishing{Body: []byte("by header"), Headers: amqp.Table{"n": int64(1)}})
	c.drains("exact", "matched")
	c.drains("rest", "unmatched")
	c.drains("wild", "by both", "by header")

	must(t, c.QueueUnbind("exact", "a", "direct", nil))
	must(t, c.ExchangeUnbind("headers", "#", "topic", false, nil))
	c.publish("direct", "a", text("unbound"))
	c.publish("topic", "z", amqp.Publishing{Headers: amqp.Table{"k": "v"}})
	c.drains("rest", "unbound")
	c.drains("wild")
}

func TestAMistakeClosesTheChannelWithRabbitMQsCode(t *testing.T) {
	r := newRig(t, policy.Config{})
	c, owner := r.client(), r.client()
	c.declare("q", amqp.Table{"x-max-length": int32(5)})
	c.declare("q", amqp.Table{"x-max-length": int64(5), "x-queue-type": "classic", "x-unknown": true})
	c.send("q", "a")
	c.exchange("x", "direct", nil)
	c.bound("busy", "x", "", nil)
	_, err := owner.Consume("busy", "", false, true, false, false, nil)
	must(t, err)
	_, err = owner.QueueDeclare("private", false, false, true, false, nil)
	must(t, err)
	redeclare := func(name string, durable bool, arguments amqp.Table) func(*client) {
		return func(c *client) { _, _ = c.QueueDeclare(name, durable, false, false, false, arguments) }
	}
	consume := func(name string, arguments amqp.Table) func(*client) {
		return func(c *client) { _, _ = c.Consume(name, "", false, false, false, false, arguments) }
	}
	c.refuses(404, "NOT_FOUND - no queue 'none' in vhost '/'", consume("none", nil))
	c.refuses(404, "no queue", func(c *client) { _ = c.QueueBind("none", "", "x", false, nil) })
	c.refuses(404, "no exchange", func(c *client) { c.publish("none", "", text("")) })
	c.refuses(404, "no previously declared queue", consume("", nil))
	c.refuses(403, "reserved prefix", redeclare("amq.mine", true, nil))
	c.refuses(403, "default exchange", func(c *client) { _ = c.QueueBind("q", "", "", false, nil) })
	c.refuses(403, "exclusive", consume("busy", nil))
	c.refuses(405, "locked queue", consume("private", nil))
	c.refuses(406, "inequivalent arg 'durable'", redeclare("q", false, amqp.Table{"x-max-length": 5}))
	c.refuses(406, "inequivalent arg 'x-max-length'", redeclare("q", true, nil))
	c.refuses(406, "x-message-ttl", redeclare("new", true, amqp.Table{"x-message-ttl": "soon"}))
	c.refuses(406, "x-queue-type", redeclare("new", true, amqp.Table{"x-queue-type": "log"}))
	c.refuses(406, "inequivalent arg 'type'", func(c *client) { _ = c.ExchangeDeclare("x", "topic", true, false, false, false, nil) })
	c.refuses(406, "in use", func(c *client) { _ = c.ExchangeDelete("x", true, false) })
	c.refuses(406, "in use", func(c *client) { _, _ = c.QueueDelete("busy", true, false, false) })
	c.refuses(406, "not empty", func(c *client) { _, _ = c.QueueDelete("q", false, true, false) })
	c.refuses(406, "unknown delivery tag 7", func(c *client) { _ = c.Ack(7, false) })
	c.refuses(406, "invalid expiration", func(c *client) { c.publish("", "q", amqp.Publishing{Expiration: "1h"}) })
	c.refuses(406, "user_id", func(c *client) { c.publish("", "q", amqp.Publishing{UserId: "root"}) })
	c.refuses(406, "x-selector", consume("q", amqp.Table{"x-selector": "a >"}))
	c.refuses(406, "x-priority", consume("q", amqp.Table{"x-priority": "high"}))
	c.refuses(406, "not transactional", func(c *client) { _ = c.TxCommit() })
	c.refuses(406, "from tx to confirm", func(c *client) { _, _ = c.Tx(), c.Confirm(false) })
	c.refuses(406, "from confirm to tx", func(c *client) { _, _ = c.Confirm(false), c.Tx() })
	c.refuses(406, "cannot acknowledge", consume(directReplyTo, nil))
	c.refuses(406, "reply consumer does not exist", func(c *client) { c.publish("", "q", amqp.Publishing{ReplyTo: directReplyTo}) })
	c.drains("q", "a")
}

func TestQueuesEndAsTheyWereDeclared(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *rig) {
		c, owner := r.client(), r.client()
		gone := func(name string) {
			t.Helper()
			c.refuses(404, name, func(c *client) { _, _ = c.QueueDeclarePassive(name, false, false, false, false, nil) })
		}
		named, err := owner.QueueDeclare("", false, false, true, false, nil)
		must(t, err)
		if !strings.HasPrefix(named.Name, "amq.gen-") {
			t.Errorf("the hub named a queue %q", named.Name)
		}
		must(t, owner.conn.Close())
		gone(named.Name)

		_, err = c.QueueDeclare("auto", false, true, false, false, nil)
		must(t, err)
		for range 3 {
			c.declare("idle", amqp.Table{"x-expires": 3000})
			c.send("idle", "kept by each redeclare")
			time.Sleep(2 * time.Second)
		}
		c.ready("idle", 3)
		time.Sleep(5 * time.Second)
		gone("idle")
		c.consume("auto", nil)
		must(t, c.Cancel("auto", false))
		gone("auto")

		cancels := c.NotifyCancel(make(chan string, 1))
		for range 2 { // the tag is free again
			c.declare("q", nil)
			c.consume("q", nil)
			_, err = c.another().QueueDelete("q", false, false, false)
			must(t, err)
			if await(t, cancels) != "q" {
				t.Error("basic.cancel names another consumer")
			}
		}
	})
}

func TestARetryLoopCountsItsDeaths(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *rig) {
		c := r.client()
		c.declare("work", amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "wait"})
		c.declare("wait", amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "work", "x-message-ttl": 5000})
		deliveries, start := c.consume("work", nil), time.Now()
		c.send("work", "job")
		for range 3 {
			must(t, c.next(deliveries, "job").Reject(false))
		}
		d := c.next(deliveries, "job")
		death := func(queue, reason string) amqp.Table {
			return amqp.Table{"queue": queue, "reason": reason, "count": int64(3), "exchange": "", "routing-keys": []any{queue}}
		}
		anyTime := cmpopts.IgnoreMapEntries(func(name string, _ any) bool { return name == "time" })
		if diff := cmp.Diff([]any{death("wait", "expired"), death("work", "rejected")}, d.Headers["x-death"], anyTime); diff != "" {
			t.Error(diff)
		}
		if waited := time.Since(start); waited.Round(time.Second) != 15*time.Second || d.Headers["x-first-death-queue"] != "work" {
			t.Errorf("got %v after %v", d.Headers, waited)
		}
	})
}

func TestTheDelayedExchangeHoldsAMessageBack(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *rig) {
		c := r.client()
		c.exchange("later", "x-delayed-message", amqp.Table{"x-delayed-type": "direct"})
		c.bound("q", "later", "k", nil)
		c.publish("later", "k", amqp.Publishing{Body: []byte("delayed"), Headers: amqp.Table{"x-delay": 9000}})
		c.publish("later", "k", text("prompt"))
		time.Sleep(8900 * time.Millisecond)
		c.drains("q", "prompt")
		time.Sleep(200 * time.Millisecond)
		c.drains("q", "delayed")
	})
}

func TestLengthLimitsAndPriorities(t *testing.T) {
	c := newRig(t, policy.Config{}).client()
	c.declare("dropped", nil)
	c.declare("ring", amqp.Table{"x-max-length": 2, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dropped"})
	c.send("ring", "a", "b", "c")
	c.drains("ring", "b", "c")
	c.drains("dropped", "a")

	c.declare("ranked", amqp.Table{"x-max-priority": 2})
	c.send("ranked", "none")
	for _, level := range []uint8{1, 2, 9} {
		c.publish("", "ranked", amqp.Publishing{Body: []byte{'0' + level}, Priority: level})
	}
	c.drains("ranked", "2", "9", "1", "none")
}

func TestALengthLimitCountsOnlyWhatNoConsumerTakes(t *testing.T) {
	c := newRig(t, policy.Config{}).client()
	c.declare("dropped", nil)
	c.declare("ring", amqp.Table{"x-max-length": 2, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dropped"})
	consumer := c.another()
	must(t, consumer.Qos(2, 0, false))
	deliveries := consumer.consume("ring", nil)
	must(t, c.Tx())
	c.send("ring", "a", "b", "c", "d", "e")
	must(t, c.TxCommit())
	c.next(deliveries, "a")
	c.next(deliveries, "b")
	c.drains("dropped", "c")

	must(t, consumer.Close()) // what comes back counts again
	c.drains("dropped", "a", "b")
	c.drains("ring", "d", "e")
}

func TestDirectReplyTo(t *testing.T) {
	r := newRig(t, policy.Config{})
	caller, server := r.client(), r.client()
	server.declare("calls", nil)
	answers, err := caller.Consume(directReplyTo, "c", true, false, false, false, nil)
	must(t, err)
	caller.publish("", "calls", amqp.Publishing{Body: []byte("ping"), ReplyTo: directReplyTo})
	address := server.next(server.consume("calls", nil), "ping").ReplyTo
	server.ready(address, 0) // the caller is still there
	server.send(address, "pong")
	caller.next(answers, "pong")
	must(t, caller.Cancel("c", false))
	server.send(address, "too late, and dropped")
	server.ready("calls", 0)
	server.refuses(404, directReplyTo, func(c *client) { _, _ = c.QueueDeclarePassive(address, false, false, false, false, nil) })
}

func TestADedupKeyMakesARepeatHarmless(t *testing.T) {
	c := newRig(t, policy.Config{}).client()
	c.declare("q", nil)
	for _, body := range []string{"once", "twice"} {
		c.publish("", "q", amqp.Publishing{Headers: amqp.Table{"dedup-key": "k"}, Body: []byte(body)})
	}
	c.send("q", "next")
	deliveries := c.consume("q", nil)
	if d := c.next(deliveries, "once"); d.Headers["original-dedup-key"] != "k" || d.Headers["dedup-key"] != nil {
		t.Errorf("the headers came back as %v", d.Headers)
	}
	c.next(deliveries, "next")
}
