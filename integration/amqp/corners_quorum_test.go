//go:build interop

package amqp

import (
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/integration/hubtest"
)

func quorum(args amqp.Table) amqp.Table {
	args["x-queue-type"] = "quorum"
	return args
}

var quorumCorners = []cornerCase{
	{
		name: "delivery modes on a quorum queue",
		play: func(c corner) { c.declare(quorum(amqp.Table{})); c.sendEachMode() }, afterRestart: func(c corner) { c.list(c.q, 3) },
	},
	{name: "a quorum queue's two priorities", play: func(c corner) {
		c.declare(quorum(amqp.Table{}))
		c.fill("a b4 c5 d9")
		c.list(c.q, 4)
	}},
	{name: "a quorum queue's normal messages get every third turn", play: func(c corner) {
		c.declare(quorum(amqp.Table{}))
		c.fill("a b c5 d9 e5 f9 g5 h i j9 k9 l9 m9 n9 o9")
		c.list(c.q, 15)
	}},
	{name: "a quorum queue's consumer gets them so too", play: func(c corner) {
		c.declare(quorum(amqp.Table{}))
		c.fill("a5 b c d9 e5 f9 g5 h i9")
		_, deliveries := c.subscribe(2, nil)
		for range 9 {
			c.must(c.next(deliveries).Ack(false))
		}
	}},
	{name: "a requeue goes before a quorum queue's high priority", play: func(c corner) {
		c.declare(quorum(amqp.Table{}))
		_, deliveries := c.subscribe(1, nil)
		c.fill("a b c9 d9 e9")
		c.must(c.next(deliveries).Reject(true))
		for range 5 {
			c.must(c.next(deliveries).Ack(false))
		}
	}},
	{name: "a delivery limit", play: func(c corner) { c.declareDying(quorum(amqp.Table{"x-delivery-limit": 2})); c.requeueToDeath(3) }},
	{name: "a delivery limit of 0", play: func(c corner) { c.declareDying(quorum(amqp.Table{"x-delivery-limit": 0})); c.requeueToDeath(1) }},
	{name: "the default delivery limit", play: func(c corner) { c.declareDying(quorum(amqp.Table{})); c.requeueToDeath(21) }},
	{name: "a delivery limit, and channels that close", play: func(c corner) {
		c.declareDying(quorum(amqp.Table{"x-delivery-limit": 1}))
		c.fill("a")
		for range 2 {
			ch, deliveries := c.subscribe(0, nil)
			c.received(c.next(deliveries))
			c.must(ch.Close())
		}
		c.received(c.take(c.dead))
	}},
	{name: "a delivery limit, and basic.recover", play: func(c corner) {
		c.declareDying(quorum(amqp.Table{"x-delivery-limit": 1}))
		c.fill("a")
		ch, deliveries := c.subscribe(0, nil)
		c.next(deliveries)
		c.must(ch.Recover(true)) //nolint:staticcheck // Old programs still call it.
		c.received(c.next(deliveries))
	}},
	{name: "with no delivery limit a requeue goes to the back", play: func(c corner) {
		c.declare(quorum(amqp.Table{"x-delivery-limit": -1}))
		c.fill("a b c")
		_, deliveries := c.subscribe(1, nil)
		for range 4 {
			c.must(c.next(deliveries).Reject(true))
		}
		d := c.next(deliveries)
		c.received(d)
		c.fill("d")
		for c.must(d.Ack(false)); string(d.Body) != "d"; c.must(d.Ack(false)) {
			d = c.next(deliveries)
		}
	}},
	{name: "with no delivery limit a closed channel's messages stay in front", play: func(c corner) {
		c.declare(quorum(amqp.Table{"x-delivery-limit": -1}))
		c.fill("a b")
		ch, deliveries := c.subscribe(1, nil)
		c.next(deliveries)
		c.must(ch.Close())
		hubtest.Eventually(c.t, "the message to return", func() bool { return c.count(c.q) == "2/0" })
		c.list(c.q, 2)
	}},
	{name: "reject-publish-dlx on a quorum queue", play: func(c corner) {
		c.declareDying(quorum(amqp.Table{"x-max-length": 1, "x-overflow": "reject-publish-dlx"}))
		c.fill("a b")
		c.list(c.dead, 1)
		c.list(c.q, 1)
	}},
	{name: "x-consumer-timeout on a quorum queue", play: func(c corner) { c.declare(quorum(amqp.Table{"x-consumer-timeout": 100})); c.overstay(nil) }},
	{name: "a quorum queue's consumers' priorities", play: func(c corner) { c.declare(quorum(amqp.Table{})); c.preferTheOther() }},
	{name: "a quorum queue's single active consumer", play: func(c corner) {
		c.declare(quorum(amqp.Table{"x-single-active-consumer": true}))
		c.handOver()
	}},
	{name: "a quorum queue's length limit", play: func(c corner) {
		c.declareDying(quorum(amqp.Table{"x-max-length": 2}))
		c.fill("a b9 c d e9 f9 g")
		c.list(c.dead, 5)
		c.list(c.q, 2)
	}},
	{name: "a quorum queue's single active consumer, and one of a higher priority", play: func(c corner) {
		c.declare(quorum(amqp.Table{"x-single-active-consumer": true}))
		c.outrank()
	}},

	{name: "reject-publish on a quorum queue", sluice: "refused(b) [a]", rabbit: "[a b]", play: func(c corner) {
		c.declare(quorum(amqp.Table{"x-max-length": 1, "x-overflow": "reject-publish"}))
		c.fill("a b")
		c.list(c.q, 1)
	}},
	{name: "requeues out of order on a quorum queue", sluice: "[a b]", rabbit: "[b a]", play: func(c corner) {
		c.declare(quorum(amqp.Table{}))
		c.fill("a b")
		first, second := c.take(c.q), c.take(c.q)
		c.must(second.Reject(true))
		c.must(first.Reject(true))
		hubtest.Eventually(c.t, "the messages to return", func() bool { return c.count(c.q) == "2/0" })
		c.list(c.q, 2)
	}},
}

func (c corner) requeueToDeath(deliveries int) {
	c.fill("a")
	for range deliveries {
		d := c.take(c.q)
		c.note("again=%t count=%v", d.Redelivered, d.Headers["x-delivery-count"])
		c.must(d.Reject(true))
	}
	c.received(c.take(c.dead))
}
