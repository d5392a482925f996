//go:build interop

package amqp

import (
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

var routingCorners = []cornerCase{
	{name: "bindings that change during a transaction", play: func(c corner) {
		c.declare(nil)
		c.declareExchange(c.q, "direct", nil)
		c.bind(c.q, "k", c.q)
		c.transact()
		c.sendTo(c.q, "k", "a", amqp.Publishing{})
		c.must(c.ch.QueueUnbind(c.q, "k", c.q, nil))
		c.sendTo(c.q, "k", "b", amqp.Publishing{})
		c.bind(c.dead, "k", c.q)
		c.sendTo(c.q, "k", "c", amqp.Publishing{})
		c.must(c.ch.ExchangeDelete(c.q, false, false))
		c.must(c.ch.TxCommit())
		c.list(c.q, 1)
		c.list(c.dead, 1)
	}},
	{name: "a queue that is made during a transaction", play: func(c corner) {
		c.transact()
		c.fill("a")
		c.declare(nil)
		c.fill("b")
		c.must(c.ch.TxCommit())
		c.list(c.q, 1)
	}},
	{name: "CC and BCC with a full queue", play: func(c corner) {
		c.declare(amqp.Table{"x-max-length": 1, "x-overflow": "reject-publish"})
		c.fill("a")
		c.send("b", headers(amqp.Table{"CC": []any{c.dead}}))
		c.sendTo("", c.dead, "c", headers(amqp.Table{"BCC": []any{c.q}}))
		c.list(c.q, 1)
		c.list(c.dead, 2)
	}},
	{name: "a full queue, with no confirms", play: func(c corner) {
		c.declare(amqp.Table{"x-max-length": 1, "x-overflow": "reject-publish"})
		var err error
		c.ch, err = c.conn.Channel()
		c.must(err)
		c.fill("a b")
		c.list(c.q, 1)
	}},
	{name: "odd topics", play: func(c corner) {
		keys := []string{"", ".", "a", "a.", ".a", "a..b", "a.b", "a.b.c", "*", "#", "a.*", ">", "a.>", "a*", "A"}
		for _, exchange := range []string{"amq.topic", c.q} {
			c.declareExchange(exchange, "topic", nil)
			for _, pattern := range append(keys, "*.*", "#.#", "#.*", "*.#", "a.#", "#.b", "a.#.b", "a.*.b", "#.", ".#", "a#") {
				c.bind(c.dead, pattern, exchange)
				for _, key := range keys {
					c.sendTo(exchange, key, fmt.Sprintf("%q", key), amqp.Publishing{})
				}
				c.note("\n%q:", pattern)
				c.list(c.dead, 0)
				c.must(c.ch.QueueUnbind(c.dead, pattern, exchange, nil))
			}
		}
	}},
	{name: "odd headers", play: func(c corner) {
		values := []any{nil, "", "1", []byte("1"), int8(1), int64(1), 1.0, float32(1), true, "true", []any{"1"}, amqp.Table{"a": "1"}}
		c.declareExchange(c.q, "headers", nil)
		for _, wanted := range values {
			args := amqp.Table{"h": wanted}
			c.must(c.ch.QueueBind(c.dead, "", c.q, false, args))
			for _, value := range values {
				c.sendTo(c.q, "", fmt.Sprintf("%T(%[1]v)", value), headers(amqp.Table{"h": value}))
			}
			c.note("\n%T(%[1]v):", wanted)
			c.list(c.dead, 0)
			c.must(c.ch.QueueUnbind(c.dead, "", c.q, args))
		}
	}},
	{name: "a missing alternate exchange", play: func(c corner) {
		c.declareExchange(c.q, "direct", amqp.Table{"alternate-exchange": c.q + ".other"})
		c.sendTo(c.q, "k", "a", amqp.Publishing{})
		c.declareExchange(c.q+".other", "fanout", nil)
		c.bind(c.dead, "", c.q+".other")
		c.sendTo(c.q, "k", "b", amqp.Publishing{})
		c.list(c.dead, 1)
	}},
	{name: "the default exchange as the alternate", play: func(c corner) {
		c.declareExchange(c.q, "direct", amqp.Table{"alternate-exchange": ""})
		c.sendTo(c.q, c.dead, "a", amqp.Publishing{})
		c.list(c.dead, 0)
	}},

	{name: "a transaction with a message that a full queue refuses", sluice: "commit=406 []", rabbit: "commit=406 [c]", play: func(c corner) {
		c.declare(amqp.Table{"x-max-length": 1, "x-overflow": "reject-publish"})
		c.fill("a")
		c.transact()
		c.fill("b")
		c.sendTo("", c.dead, "c", amqp.Publishing{})
		c.note("commit=%d", code(c.ch.TxCommit()))
		c.transact()
		c.list(c.dead, 0)
	}},
	{name: "a transaction with a message for a queue that is then deleted", sluice: "commit=0", rabbit: "commit=506 closed(506)", play: func(c corner) {
		c.declare(nil)
		c.transact()
		c.fill("a")
		_, _ = c.ch.QueueDelete(c.q, false, false, false)
		c.note("commit=%d", code(c.ch.TxCommit()))
	}},
	{name: "a timestamp in a binding", sluice: "[time]", rabbit: "[number]", play: func(c corner) {
		c.declareExchange(c.q, "headers", nil)
		c.must(c.ch.QueueBind(c.dead, "", c.q, false, amqp.Table{"h": time.Unix(1, 0)}))
		c.sendTo(c.q, "", "time", headers(amqp.Table{"h": time.Unix(1, 0)}))
		c.sendTo(c.q, "", "number", headers(amqp.Table{"h": 1}))
		c.list(c.dead, 1)
	}},
	{name: "a routing key that is a destination", sluice: "[a]", rabbit: "[]", play: func(c corner) {
		c.sendTo("", "/queue/"+c.dead, "a", amqp.Publishing{})
		c.list(c.dead, 0)
	}},
}
