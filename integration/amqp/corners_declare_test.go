//go:build interop

package amqp

import (
	"bufio"
	"fmt"
	"net"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"
)

var declareCorners = []cornerCase{
	{name: "a key with no dead-letter exchange", play: declaring(amqp.Table{"x-dead-letter-routing-key": "k"})},
	{name: "x-expires of 0", play: declaring(amqp.Table{"x-expires": 0})},
	{name: "a negative length", play: declaring(amqp.Table{"x-max-length": -1})},
	{name: "a priority of 256", play: declaring(amqp.Table{"x-max-priority": 256})},
	{name: "a fractional time to live", play: declaring(amqp.Table{"x-message-ttl": 1.5})},
	{name: "an unknown overflow", play: declaring(amqp.Table{"x-overflow": "spill"})},
	{name: "an unknown queue type", play: declaring(amqp.Table{"x-queue-type": "round"})},
	{name: "a lazy queue", play: declaring(amqp.Table{"x-queue-mode": "lazy", "x-ha-policy": "all"})},
	{name: "an exclusive quorum queue", play: func(c corner) {
		_, _ = c.ch.QueueDeclare(c.q, true, false, true, false, amqp.Table{"x-queue-type": "quorum"})
	}},
	{name: "an unknown exchange type", play: func(c corner) { _ = c.ch.ExchangeDeclare(c.q, "round", true, false, false, false, nil) }},
	{name: "a built-in exchange declared", play: func(c corner) { _ = c.ch.ExchangeDeclare("amq.topic", "topic", true, false, false, false, nil) }},
	{name: "a built-in exchange deleted", play: func(c corner) { _ = c.ch.ExchangeDelete("amq.topic", false, false) }},
	{name: "a reserved exchange", play: func(c corner) { _ = c.ch.ExchangeDeclare("amq.mine", "topic", true, false, false, false, nil) }},
	{name: "the default exchange declared", play: func(c corner) { _ = c.ch.ExchangeDeclare("", "direct", true, false, false, false, nil) }},
	{name: "the default exchange looked for", play: func(c corner) { _ = c.ch.ExchangeDeclarePassive("", "direct", true, false, false, false, nil) }},
	{name: "a bad x-match", play: func(c corner) {
		_ = c.ch.QueueBind(c.dead, "", "amq.headers", false, amqp.Table{"x-match": "some"})
	}},
	{name: "an auto-delete exchange", play: func(c corner) {
		c.must(c.ch.ExchangeDeclare(c.q, "direct", false, true, false, false, nil))
		c.must(c.ch.QueueBind(c.dead, "", c.q, false, nil))
		c.must(c.ch.QueueUnbind(c.dead, "", c.q, nil))
		_ = c.ch.ExchangeDeclarePassive(c.q, "direct", false, true, false, false, nil)
	}},
	{name: "line breaks in names", play: func(c corner) {
		q, _ := c.ch.QueueDeclare(c.q+"\r\n.a", true, false, false, false, nil)
		c.note("%q", q.Name)
		c.declareExchange(c.q+"\n", "direct", nil)
		c.bind(c.q+".\na", "k\n", "\r"+c.q)
		c.sendTo(c.q, "k\n", "kept in a key", amqp.Publishing{})
		c.sendTo(c.q, "k", "no such key", amqp.Publishing{})
		c.sendTo("", c.q+"\r\n.a", "no such queue", amqp.Publishing{})
		c.list(q.Name, 1)
		_, _ = c.ch.QueueDelete(c.q+".a\n", false, false, false)
		_, _ = c.ch.QueueDeclarePassive(q.Name, true, false, false, false, nil)
	}},
	{name: "a line break in the name of a get", play: func(c corner) { c.declare(nil); _, _, _ = c.ch.Get(c.q+"\n", true) }},
	{name: "x-consumer-timeout changed by a redeclare", play: func(c corner) {
		c.declare(amqp.Table{"x-consumer-timeout": 60000})
		c.declare(amqp.Table{"x-consumer-timeout": 70000})
		c.declare(nil)
	}},
	{name: "a queue that STOMP made, declared with no arguments", play: func(c corner) {
		c.sendOverSTOMP("a")
		c.declare(nil)
		c.fill("b c9")
		c.list(c.q, 3)
	}},
	{name: "an exclusive queue redeclared as durable", play: func(c corner) {
		for _, durable := range []bool{false, true} {
			_, _ = c.ch.QueueDeclare(c.q, durable, false, true, false, nil)
		}
	}},
	{
		name: "an exchange that is not durable",
		play: func(c corner) {
			c.must(c.ch.ExchangeDeclare(c.q, "fanout", false, false, false, false, nil))
			c.bind(c.dead, "", c.q)
		},
		afterRestart: func(c corner) {
			c.must(c.ch.ExchangeDeclare(c.q, "fanout", false, false, false, false, nil))
			c.sendTo(c.q, "", "a", amqp.Publishing{})
			c.list(c.dead, 0)
		},
	},

	{name: "a queue that STOMP made, declared with arguments", sluice: "[a] [b] closed(406)", rabbit: "closed(406)", play: func(c corner) {
		c.sendOverSTOMP("a")
		c.declareDying(amqp.Table{"x-max-length": 1})
		if !c.ch.IsClosed() {
			c.fill("b")
			c.list(c.dead, 1)
			c.list(c.q, 1)
			c.declare(nil)
		}
	}},
	{name: "an argument of the other queue type", rabbit: "closed(406)", play: declaring(amqp.Table{"x-delivery-limit": 2})},
	{name: "x-consumer-timeout of 0", sluice: "closed(406)", play: declaring(amqp.Table{"x-consumer-timeout": 0})},
	{name: "the hub's own prefix", sluice: "closed(403)", play: func(c corner) { c.q = "sluice.mine"; c.declare(nil) }},
	{
		name:         "a queue that is not durable",
		play:         func(c corner) { _, _ = c.ch.QueueDeclare(c.q, false, false, false, false, nil); c.fill("a") },
		afterRestart: func(c corner) { c.list(c.q, 0) },
	},
	{
		name: "delivery modes on a classic queue", sluice: "[0 2]", rabbit: "[2]",
		play: func(c corner) { c.declare(nil); c.sendEachMode() }, afterRestart: func(c corner) { c.list(c.q, 1) },
	},
}

func (c corner) sendEachMode() {
	for mode := range uint8(3) {
		c.send(fmt.Sprint(mode), amqp.Publishing{DeliveryMode: mode})
	}
}

func (c corner) sendOverSTOMP(body string) {
	conn, err := net.Dial("tcp", c.broker.Addr("stomp"))
	c.must(err)
	defer conn.Close()
	_, err = fmt.Fprintf(conn, "CONNECT\nlogin:guest\npasscode:guest\n\n\x00SEND\ndestination:/queue/%s\nreceipt:1\n\n%s\x00", c.q, body)
	c.must(err)
	for answers, frame := bufio.NewReader(conn), ""; !strings.Contains(frame, "RECEIPT"); c.must(err) {
		frame, err = answers.ReadString(0)
	}
}
