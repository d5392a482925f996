//go:build interop

package amqp

import (
	"fmt"
	"math"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const consistentHash, modulusHash = "x-consistent-hash", "x-modulus-hash"

// The brokers hash differently, so these cases note how keys are spread, and never which queue has one.
var hashCorners = []cornerCase{
	{name: "weights", play: func(c corner) {
		c.hashTo(consistentHash, nil, "1", "+1", "02")
		c.noteShares(byKey)
	}},
	{name: "a modulus with a queue that is bound twice", play: func(c corner) {
		c.hashTo(modulusHash, amqp.Table{"hash-header": "ignored", "hash-property": "too"}, "", "any", "7")
		c.bind(c.shard(0), "again", c.q)
		c.noteShares(byKey)
	}},
	{name: "a consistent hash with a queue that is bound twice", play: func(c corner) {
		c.hashTo(consistentHash, nil, "1", "1")
		c.bind(c.shard(0), "3", c.q)
		c.noteShares(byKey)
	}, sluice: "quarters[3 1 0]", rabbit: "quarters[2 2 0]"},
	{name: "a new binding takes keys only for itself", play: func(c corner) {
		c.hashTo(consistentHash, nil, "1", "2")
		before := c.shardsOf(200, byKey)
		c.bind(c.shard(2), "1", c.q)
		moves := map[int]bool{}
		for key, shard := range c.shardsOf(200, byKey) {
			if shard != before[key] {
				moves[shard] = true
			}
		}
		c.note("moved to %v", moves)
	}},
	{name: "hashing a header", play: hashing("hash-header", "customer", func(n int) amqp.Publishing { return headers(amqp.Table{"customer": n}) })},
	{name: "hashing an x- header", play: hashing("hash-header", "x-customer", func(n int) amqp.Publishing { return headers(amqp.Table{"x-customer": fmt.Sprint(n)}) })},
	{name: "hashing the id", play: hashing("hash-property", "message_id", func(n int) amqp.Publishing { return amqp.Publishing{MessageId: fmt.Sprint(n)} })},
	{name: "hashing the correlation id", play: hashing("hash-property", "correlation_id", func(n int) amqp.Publishing { return amqp.Publishing{CorrelationId: fmt.Sprint(n)} })},
	{name: "hashing the timestamp", play: hashing("hash-property", "timestamp", func(n int) amqp.Publishing { return amqp.Publishing{Timestamp: time.Unix(int64(1e9+n), 0)} })},
	{name: "a hash with CC", play: func(c corner) {
		c.hashTo(consistentHash, nil, "1", "1", "1")
		c.noteUsed(func(n int) (string, amqp.Publishing) { return "same", headers(amqp.Table{"CC": []any{fmt.Sprint(n)}}) })
	}},
	{name: "a hash with no binding", play: func(c corner) {
		c.declareExchange(c.q+".other", "fanout", nil)
		c.bind(c.dead, "", c.q+".other")
		for _, kind := range []string{consistentHash, modulusHash} {
			c.declareExchange(c.q+kind, kind, amqp.Table{"alternate-exchange": c.q + ".other"})
			c.sendTo(c.q+kind, "k", kind, amqp.Publishing{})
		}
		c.list(c.dead, 2)
	}},
	{name: "a redeclare with another header to hash", play: func(c corner) {
		c.hashTo(consistentHash, amqp.Table{"hash-header": "first"}, "1", "1", "1")
		c.declareExchange(c.q, consistentHash, amqp.Table{"hash-header": "second"})
		c.noteUsed(func(n int) (string, amqp.Publishing) { return "", headers(amqp.Table{"second": n}) })
	}},
	{name: "a weight that is text", play: weighing("heavy")},
	{name: "an empty weight", play: weighing("")},
	{name: "a weight of 0", play: weighing("0")},
	{name: "a negative weight", play: weighing("-1")},
	{name: "a weight with a fraction", play: weighing("1.5")},
	{name: "a header and a property to hash", play: declaringHash(amqp.Table{"hash-header": "a", "hash-property": "message_id"})},
	{name: "an unknown property to hash", play: declaringHash(amqp.Table{"hash-property": "app_id"})},
	{name: "an empty property to hash", play: declaringHash(amqp.Table{"hash-property": ""})},
	{name: "an empty header to hash", play: declaringHash(amqp.Table{"hash-header": ""}), sluice: "closed(406)"},
}

// A sample makes the routing key and the properties of the nth message.
type sample func(n int) (string, amqp.Publishing)

func byKey(n int) (string, amqp.Publishing) { return fmt.Sprint(n), amqp.Publishing{} }

func hashing(argument, name string, with func(n int) amqp.Publishing) func(corner) {
	return func(c corner) {
		c.hashTo(consistentHash, amqp.Table{argument: name}, "1", "1", "1")
		c.noteUsed(func(n int) (string, amqp.Publishing) { return "same", with(n) })
		c.noteUsed(func(n int) (string, amqp.Publishing) { return fmt.Sprint(n), with(7) })
		c.noteUsed(byKey)
	}
}

func weighing(key string) func(corner) {
	return func(c corner) {
		c.declareExchange(c.q, consistentHash, nil)
		_ = c.ch.QueueBind(c.dead, key, c.q, false, nil)
	}
}

func declaringHash(args amqp.Table) func(corner) {
	return func(c corner) { _ = c.ch.ExchangeDeclare(c.q, consistentHash, true, false, false, false, args) }
}

const shardCount = 3

func (c corner) shard(i int) string { return fmt.Sprint(c.q, ".", i) }

// hashTo declares the exchange q and the shards, and binds one of them for each key.
func (c corner) hashTo(kind string, args amqp.Table, keys ...string) {
	c.declareExchange(c.q, kind, args)
	for i := range shardCount {
		c.declareAs(c.shard(i), nil)
	}
	for i, key := range keys {
		c.bind(c.shard(i), key, c.q)
	}
}

// shardsOf sends count messages, and returns the one shard that each has reached, by its number.
func (c corner) shardsOf(count int, next sample) map[string]int {
	for n := range count {
		key, m := next(n)
		m.DeliveryMode = amqp.Transient
		c.sendTo(c.q, key, fmt.Sprint(n), m)
	}
	shards, copies := map[string]int{}, 0
	for i := range shardCount {
		for d, found, _ := c.ch.Get(c.shard(i), true); found; d, found, _ = c.ch.Get(c.shard(i), true) {
			shards[string(d.Body)] = i
			copies++
		}
	}
	if copies != count || len(shards) != count {
		c.t.Errorf("%d copies of %d messages arrived, of %d", copies, len(shards), count)
	}
	return shards
}

func (c corner) noteShares(next sample) {
	const count = 400
	var quarters [shardCount]float64
	for _, shard := range c.shardsOf(count, next) {
		quarters[shard] += 4.0 / count
	}
	for i := range quarters {
		quarters[i] = math.Round(quarters[i])
	}
	c.note("quarters%v", quarters)
}

func (c corner) noteUsed(next sample) {
	used := map[int]bool{}
	for _, shard := range c.shardsOf(40, next) {
		used[shard] = true
	}
	c.note("used(%d)", len(used))
}
