//go:build interop

package amqp

import (
	"fmt"

	amqp "github.com/rabbitmq/amqp091-go"
)

var deadLetterCorners = []cornerCase{
	{name: "an expiration of 0", play: func(c corner) {
		c.declareDying(amqp.Table{})
		c.send("a", amqp.Publishing{Expiration: "0"})
		c.received(c.take(c.dead))
	}},
	{name: "a limit in bytes", play: func(c corner) {
		c.declareDying(amqp.Table{"x-max-length-bytes": 5})
		c.send("aaa", amqp.Publishing{})
		c.send("bbb", amqp.Publishing{})
		c.received(c.take(c.dead))
	}},
	{name: "reject-publish-dlx", play: func(c corner) {
		c.declareDying(amqp.Table{"x-max-length": 1, "x-overflow": "reject-publish-dlx"})
		c.send("a", amqp.Publishing{})
		c.send("b", amqp.Publishing{})
		c.received(c.take(c.dead))
	}},
	{name: "a dead letter that keeps its keys", play: func(c corner) { c.dieTwiceWithCopies(amqp.Table{}) }},
	{name: "a dead letter that gets a new key", play: func(c corner) { c.dieTwiceWithCopies(amqp.Table{"x-dead-letter-routing-key": "new"}) }},
	{name: "a dead letter for a full queue and another", play: func(c corner) {
		c.declareExchange(c.q, "fanout", nil)
		c.declareAs(c.q+".full", amqp.Table{"x-max-length": 0, "x-overflow": "reject-publish"})
		c.bind(c.q+".full", "", c.q)
		c.bind(c.dead, "", c.q)
		c.declare(amqp.Table{"x-dead-letter-exchange": c.q, "x-message-ttl": 0})
		c.fill("a")
		c.list(c.dead, 1)
		c.list(c.q+".full", 0)
	}},
	{name: "dead letters routed by their reason", play: func(c corner) {
		c.declareExchange(c.q, "headers", nil)
		c.must(c.ch.QueueBind(c.dead, "", c.q, false, amqp.Table{"x-match": "all-with-x", "x-last-death-reason": "rejected"}))
		c.declare(amqp.Table{"x-dead-letter-exchange": c.q})
		c.send("a", amqp.Publishing{Expiration: "0"})
		c.fill("b")
		c.must(c.take(c.q).Reject(false))
		c.list(c.dead, 1)
	}},
	{name: "a retry loop of rejections", play: func(c corner) {
		c.declareAs(c.q+".wait", dyingTo(c.q, amqp.Table{"x-message-ttl": 1}))
		c.declare(dyingTo(c.q+".wait", amqp.Table{}))
		c.send("a", amqp.Publishing{Expiration: "3600000"})
		for range 4 {
			d := c.take(c.q)
			c.received(d)
			c.must(d.Reject(false))
		}
	}},
	{name: "a loop that nobody handles", play: func(c corner) {
		c.declareExchange(c.q, "fanout", nil)
		c.declare(amqp.Table{"x-dead-letter-exchange": c.q, "x-message-ttl": 1})
		c.bind(c.q, "", c.q)
		c.bind(c.dead, "", c.q)
		c.fill("a")
		c.take(c.dead)
		c.fill("b")
		c.list(c.dead, 1)
	}},
	{name: "a retry loop of republishing, by a queue's time to live", play: func(c corner) {
		c.republish(amqp.Table{"x-message-ttl": 1}, "")
	}},
	{name: "a retry loop of republishing, by expiration", play: func(c corner) { c.republish(amqp.Table{}, "1") }},
	{name: "a retry loop of republishing, through quorum queues", play: func(c corner) {
		c.republish(quorum(amqp.Table{"x-message-ttl": 1, "x-overflow": "reject-publish", "x-dead-letter-strategy": "at-least-once"}), "")
	}},
	{name: "an x-death that is no history", play: func(c corner) {
		c.declareDying(amqp.Table{"x-message-ttl": 0})
		for _, junk := range []any{"text", 7, amqp.Table{"queue": c.q}} {
			c.send("a", headers(amqp.Table{"x-death": junk}))
			c.received(c.take(c.dead))
		}
	}},
	{name: "a length limit with priorities", play: func(c corner) {
		c.declareDying(amqp.Table{"x-max-length": 2, "x-max-priority": 5})
		c.fill("a b5 c d3")
		c.list(c.dead, 2)
		c.list(c.q, 2)
	}},

	{name: "x-death from a client", sluice: "2", rabbit: "1", play: func(c corner) {
		c.declareDying(amqp.Table{})
		var d amqp.Delivery
		for range 2 {
			c.send("a", headers(d.Headers))
			c.must(c.take(c.q).Reject(false))
			d = c.take(c.dead)
		}
		c.note("%v", d.Headers["x-death"].([]any)[0].(amqp.Table)["count"])
	}},
	{name: "an expiration behind a longer one", sluice: "[b] [a]", rabbit: "[c] [a]", play: func(c corner) {
		c.declareDying(amqp.Table{})
		c.fill("a")
		c.send("b", amqp.Publishing{Expiration: "1"})
		c.declareAs(c.q+".clock", dyingTo(c.dead, amqp.Table{"x-message-ttl": 100}))
		c.sendTo("", c.q+".clock", "c", amqp.Publishing{})
		c.note("[%s]", c.take(c.dead).Body)
		c.note("[%s]", c.take(c.q).Body)
	}},
	{name: "a requeue to a queue that is full", sluice: "a a", rabbit: "a b", play: func(c corner) {
		c.declare(amqp.Table{"x-max-length": 1})
		_, deliveries := c.subscribe(1, nil)
		c.fill("a b")
		c.must(c.next(deliveries).Reject(true))
		c.next(deliveries)
	}},
}

// dieTwiceWithCopies has a message with further keys rejected from q, whose dead-letter exchange has a
// queue for each key, and then from each of those.
func (c corner) dieTwiceWithCopies(args amqp.Table) {
	in, out := c.q+".in", c.q+".out"
	c.declareExchange(in, "direct", nil)
	c.declareExchange(out, "direct", nil)
	args["x-dead-letter-exchange"] = out
	c.declare(args)
	c.bind(c.q, "cc", in)
	keys := []string{"own", "cc", "bcc", "new"}
	for _, key := range keys {
		c.declareAs(c.q+"."+key, dyingTo(c.dead, amqp.Table{}))
		c.bind(c.q+"."+key, key, out)
	}
	c.sendTo(in, "own", "a", headers(amqp.Table{"CC": []any{"cc", 7}, "BCC": []any{"bcc"}}))
	c.must(c.take(c.q).Reject(false))
	c.count(c.q) // which has passed the message on once it answers
	for _, key := range keys {
		if d, found, _ := c.ch.Get(c.q+"."+key, false); found {
			c.note("\n%s:", key)
			c.received(d)
			c.must(d.Reject(false))
			c.received(c.take(c.dead))
		}
	}
}

// republish is a worker that sends a message back through two delay queues with the headers that it came with.
func (c corner) republish(args amqp.Table, expiration string) {
	c.declareAs(c.q+".wait", dyingTo(c.q+".wait2", args))
	c.declareAs(c.q+".wait2", dyingTo(c.q, amqp.Table{"x-message-ttl": 1}))
	c.declare(nil)
	var d amqp.Delivery
	for attempt := range 4 {
		c.sendTo("", c.q+".wait", fmt.Sprint(attempt), amqp.Publishing{Headers: markResent(d.Headers), Expiration: expiration})
		d = c.take(c.q)
		c.received(d)
		c.must(d.Ack(false))
	}
}
