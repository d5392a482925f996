//go:build interop

package amqp

import (
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

var deliveryCorners = []cornerCase{
	{name: "a tag acknowledged twice", play: func(c corner) {
		c.declare(nil)
		c.send("a", amqp.Publishing{})
		d := c.take(c.q)
		_, _ = d.Ack(false), d.Ack(true)
	}},
	{name: "all acknowledged by tag 0", play: func(c corner) { _ = c.ch.Ack(0, true) }},
	{name: "a negative expiration", play: func(c corner) { c.declare(nil); c.send("a", amqp.Publishing{Expiration: "-1"}) }},
	{name: "another's user id", play: func(c corner) { c.declare(nil); c.send("a", amqp.Publishing{UserId: "root"}) }},
	{name: "direct reply-to with no consumer", play: func(c corner) {
		c.declare(nil)
		c.send("a", amqp.Publishing{ReplyTo: "amq.rabbitmq.reply-to"})
	}},
	{name: "priority without x-max-priority", play: func(c corner) { c.declare(nil); c.fill("a b9 c1 d5"); c.list(c.q, 4) }},
	{name: "priority above the highest", play: func(c corner) { c.declare(amqp.Table{"x-max-priority": 2}); c.fill("a b1 c2 d9 e1"); c.list(c.q, 5) }},
	{name: "a highest priority of 0", play: func(c corner) { c.declare(amqp.Table{"x-max-priority": 0}); c.fill("a b1 c2"); c.list(c.q, 3) }},
	{name: "JMS headers", play: func(c corner) {
		c.declare(nil)
		c.send("a", headers(amqp.Table{"AMQ_SCHEDULED_DELAY": 3600000, "x-delay": 3600000}))
		c.send("b", headers(amqp.Table{"scheduleDate": "next week", "AMQ_SCHEDULED_CRON": "* * * * *", "AMQ_SCHEDULED_REPEAT": 3}))
		c.received(c.take(c.q))
		c.received(c.take(c.q))
		c.list(c.q, 0)
	}},
	{name: "JMSXGroupID", play: func(c corner) {
		c.declare(nil)
		_, one := c.subscribe(0, nil)
		_, other := c.subscribe(0, nil)
		for range 3 {
			c.send("a", headers(amqp.Table{"JMSXGroupID": "g"}))
			c.first(one, other)
		}
	}},
	{name: "consumers' priorities", play: func(c corner) { c.declare(nil); c.preferTheOther() }},
	{name: "a single active consumer", play: func(c corner) { c.declare(amqp.Table{"x-single-active-consumer": true}); c.handOver() }},
	{name: "a single active consumer, and one of a higher priority", play: func(c corner) {
		c.declare(amqp.Table{"x-single-active-consumer": true})
		c.outrank()
	}},
	{name: "x-consumer-timeout", play: func(c corner) { c.declare(amqp.Table{"x-consumer-timeout": 100}); c.overstay(nil) }},
	{name: "x-consumer-timeout of the queue and of the consumer", play: func(c corner) {
		c.declare(amqp.Table{"x-consumer-timeout": 100})
		c.overstay(amqp.Table{"x-consumer-timeout": 3600000})
	}},
	{name: "x-consumer-timeout of the consumer alone", play: func(c corner) {
		c.declare(nil)
		c.fill("a")
		ch, deliveries := c.subscribe(0, amqp.Table{"x-consumer-timeout": 1})
		c.next(deliveries)
		c.q += ".clock" // its time-out shows that the broker has looked for them since
		c.declare(amqp.Table{"x-consumer-timeout": 500})
		c.overstay(nil)
		c.note("closed=%t", ch.IsClosed())
	}},
	{name: "an expiration of 0, and a consumer", play: func(c corner) { c.declareDying(amqp.Table{}); c.sendNowOrNever(func() {}) }},
	{name: "a message that expires while it is held", play: func(c corner) {
		c.declareDying(amqp.Table{"x-message-ttl": 50})
		_, deliveries := c.subscribe(0, nil)
		c.fill("a")
		d := c.next(deliveries)
		c.declareAs(c.q+".clock", dyingTo(c.dead, amqp.Table{"x-message-ttl": 100}))
		c.sendTo("", c.q+".clock", "later", amqp.Publishing{})
		c.list(c.dead, 1)
		c.must(d.Reject(true))
		c.list(c.dead, 1)
	}},
	{name: "an expiration of 0 in a transaction", play: func(c corner) {
		c.declareDying(amqp.Table{})
		c.transact()
		c.sendNowOrNever(func() { c.must(c.ch.TxCommit()) })
	}},
	{name: "a JMS header on a message with no route", play: func(c corner) { c.send("a", headers(amqp.Table{"scheduleDate": "next week"})) }},

	{name: "qos after consume", sluice: "1", rabbit: "2", play: func(c corner) {
		c.declare(nil)
		ch, _ := c.subscribe(1, nil)
		c.must(ch.Qos(2, 0, false))
		c.fill("a b c")
		q, err := c.ch.QueueDeclarePassive(c.q, true, false, false, false, nil)
		c.must(err)
		c.note("%d", q.Messages)
	}},
	{name: "dedup-key", sluice: "map[original-dedup-key:k] []", rabbit: "map[dedup-key:k] [b]", play: func(c corner) {
		c.declare(nil)
		c.send("a", headers(amqp.Table{"dedup-key": "k"}))
		c.send("b", headers(amqp.Table{"dedup-key": "k"}))
		c.note("%v", c.take(c.q).Headers)
		c.list(c.q, 0)
	}},
}

// preferTheOther has a later consumer, of a higher priority and with room for one message.
func (c corner) preferTheOther() {
	_, one := c.subscribe(0, nil)
	_, other := c.subscribe(1, amqp.Table{"x-priority": 5})
	for _, body := range []string{"a", "b"} {
		c.fill(body)
		c.first(one, other)
	}
}

// handOver cancels the first of two consumers while it holds a message.
func (c corner) handOver() {
	ch, one := c.subscribe(1, nil)
	_, other := c.subscribe(1, nil)
	c.fill("a b")
	held := c.first(one, other)
	c.must(ch.Cancel("worker", false))
	c.must(c.first(nil, other).Ack(false))
	c.must(held.Reject(true))
	c.first(nil, other)
}

// outrank has a consumer of a higher priority join one that holds a message.
func (c corner) outrank() {
	_, one := c.subscribe(1, nil)
	c.fill("a")
	held := c.next(one)
	_, other := c.subscribe(1, amqp.Table{"x-priority": 5})
	c.fill("b")
	c.must(held.Ack(false))
	c.first(one, other)
}

// overstay holds a message until the broker closes the channel.
func (c corner) overstay(args amqp.Table) {
	ch, deliveries := c.subscribe(0, args)
	closed := ch.NotifyClose(make(chan *amqp.Error, 1))
	c.fill("a")
	c.next(deliveries)
	select {
	case cause := <-closed:
		c.note("closed(%d)", code(cause))
	case <-time.After(time.Minute):
		c.t.Fatal("the channel stays open")
	}
	c.received(c.take(c.q))
}

// sendNowOrNever notes how many messages with no time to live a waiting consumer misses.
func (c corner) sendNowOrNever(finish func()) {
	_, deliveries := c.subscribe(0, nil)
	const count = 300
	for n := range count {
		c.send(fmt.Sprint(n), amqp.Publishing{Expiration: "0"})
		finish()
	}
	c.fill("end")
	finish()
	missed := count
	for d := range deliveries {
		if string(d.Body) == "end" {
			break
		}
		missed--
	}
	c.note("missed=%d", missed)
}
