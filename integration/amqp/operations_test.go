//go:build interop

package amqp

import (
	"fmt"
	"slices"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"
)

// Only a dead-letters, and only to dead: RabbitMQ would race two queues' dead letters.
var queueNames = []string{"a", "b", "c", "dead"}

var exchangeNames = []string{"x", "y", "z"}

type queueShape struct {
	durable, autoDelete, exclusive bool
	args                           amqp.Table
}

type exchangeShape struct {
	kind              string
	durable, internal bool
	args              amqp.Table
}

type binding struct {
	from, to, key string
	toExchange    bool
	args          amqp.Table
}

func (p *player) operate() {
	operations := []struct {
		weight int
		run    func()
	}{
		{4 + 10*(len(queueNames)-len(p.queues)), p.declareQueue}, {2 + 6*(3-len(p.exchanges)), p.declareExchange},
		{12, p.bind}, {2, p.unbind}, {45, p.publish}, {12, p.republish}, {14, p.get}, {14, p.settle}, {10, p.committed(p.consume)}, {6, p.finish},
		{2, p.committed(p.remove)}, {1, p.intrude}, {1, p.recover},
	}
	total := 0
	for _, each := range operations {
		total += each.weight
	}
	n := p.random.IntN(total)
	for _, each := range operations {
		n -= each.weight
		if n < 0 {
			each.run()
			return
		}
	}
}

// committed keeps out of a transaction what may delete a queue. RabbitMQ would fail a commit that has a message for that.
func (p *player) committed(change func()) func() {
	return func() {
		if p.inTx {
			p.note("commit=%d", code(p.ch.TxCommit()))
			p.survey()
		}
		change()
	}
}

func (p *player) queue() string    { return likely(p, p.queues, queueNames) }
func (p *player) exchange() string { return likely(p, p.exchanges, exchangeNames) }

// likely favours names that exist, since a missing one closes the channel and undoes its state.
func likely[T any](p *player, existing map[string]T, names []string) string {
	for {
		name := p.prefix + pick(p, names...)
		if _, exists := existing[name]; exists || p.chance(10) {
			return name
		}
	}
}

func (p *player) declareQueue() {
	name := p.prefix + pick(p, queueNames...)
	shape, exists := p.queues[name]
	if !exists && p.read[name] {
		p.note("close") // RabbitMQ would apply a settlement for the deleted queue to the new one
		p.must(p.ch.Close())
		return
	}
	if !exists || p.chance(10) {
		shape = queueShape{p.chance(70), p.chance(10), p.chance(15), amqp.Table{}}
		if strings.HasSuffix(name, ".a") && p.chance(80) {
			shape.args["x-dead-letter-exchange"], shape.args["x-dead-letter-routing-key"] = "", p.prefix+"dead"
		}
		switch p.random.IntN(6) {
		case 0, 1:
			shape.args["x-max-length"] = pick[any](p, int32(2), int64(2), int16(4))
			if !p.transacts {
				shape.args["x-overflow"] = pick(p, "drop-head", "reject-publish")
			}
		case 2:
			shape.args["x-max-priority"] = int32(3)
		case 3:
			shape.args[pick(p, "x-message-ttl", "x-expires", "x-unknown")] = pick[any](p, int32(3600000), int32(3600000), "soon", int32(-1))
		}
	}
	q, err := p.ch.QueueDeclare(name, shape.durable, shape.autoDelete, shape.exclusive, false, shape.args)
	if err == nil && !exists {
		p.queues[name] = shape
	}
	p.note("declare(%s %+v)=%v", name, shape, q)
}

func (p *player) declareExchange() {
	name := p.prefix + pick(p, exchangeNames...)
	shape, exists := p.exchanges[name]
	if !exists || p.chance(15) {
		shape = exchangeShape{pick(p, "direct", "fanout", "topic", "headers"), p.chance(50), p.chance(5), nil}
		if p.chance(25) {
			shape.args = amqp.Table{"alternate-exchange": p.exchange()}
		}
	}
	if p.ch.ExchangeDeclare(name, shape.kind, shape.durable, false, shape.internal, false, shape.args) == nil {
		p.exchanges[name] = shape
	}
	p.note("exchange(%s %+v)", name, shape)
}

func (p *player) headers() amqp.Table {
	return pick(p, amqp.Table{}, amqp.Table{"k": "v"}, amqp.Table{"n": int32(1)}, amqp.Table{"k": "v", "n": int32(2)})
}

func (p *player) bind() {
	b := binding{p.exchange(), p.queue(), pick(p, "", "a", "a.b", "a.*", "#", "*.b.#"), p.chance(20), p.headers()}
	if p.chance(50) {
		b.args["x-match"] = pick(p, "all", "any")
	}
	if b.toExchange {
		b.to = p.exchange()
		_ = p.ch.ExchangeBind(b.to, b.key, b.from, false, b.args)
	} else {
		_ = p.ch.QueueBind(b.to, b.key, b.from, false, b.args)
	}
	p.bindings = append(p.bindings, b)
	p.note("bind(%v)", b)
}

func (p *player) unbind() {
	if len(p.bindings) == 0 {
		return
	}
	b := pick(p, p.bindings...)
	if b.toExchange {
		_ = p.ch.ExchangeUnbind(b.to, b.key, b.from, false, b.args)
	} else {
		_ = p.ch.QueueUnbind(b.to, b.key, b.from, b.args)
	}
	p.note("unbind(%v)", b)
}

func (p *player) publish() {
	exchange, key, mandatory := "", p.queue(), p.chance(40)
	if p.chance(50) {
		exchange, key = p.exchange(), pick(p, "", "a", "a.b", "c.b.d")
	}
	p.sent++
	m := amqp.Publishing{
		Body: fmt.Append(nil, "m", p.sent), Headers: p.headers(), DeliveryMode: pick[uint8](p, 0, 1, 2),
		Priority: pick[uint8](p, 0, 0, 1, 3, 7), Expiration: pick(p, "", "", "3600000"),
	}
	if p.chance(15) {
		m.Headers[pick(p, "CC", "BCC")] = []any{p.prefix + pick(p, "b", "c"), pick(p, "a", "a.b")}
	}
	p.send(exchange, key, mandatory, m)
}

// republish sends an earlier delivery on with its headers, mostly by way of wait and wait2, from which it expires into a.
func (p *player) republish() {
	if len(p.seen) == 0 {
		return
	}
	d, to := pick(p, p.seen[max(len(p.seen)-3, 0):]...), p.prefix+"wait"
	// In a transaction RabbitMQ would race the dead letter with the other messages for a.
	if p.inTx || p.chance(25) {
		to = p.queue()
	}
	p.send("", to, false, amqp.Publishing{Body: append(slices.Clip(d.Body), '+'), Headers: markResent(d.Headers), DeliveryMode: d.DeliveryMode, Priority: d.Priority})
}

func (p *player) send(exchange, key string, mandatory bool, m amqp.Publishing) {
	confirmation, err := p.ch.PublishWithDeferredConfirm(exchange, key, mandatory, false, m)
	p.must(err)
	p.note("publish(%s %q %q mandatory=%t priority=%d %v)", m.Body, exchange, key, mandatory, m.Priority, sharedHeaders(m.Headers))
	if !p.inTx {
		p.note("acked=%t", confirmation.Wait())
	}
}

func (p *player) get() {
	name, noAck := p.queue(), p.chance(20)
	p.read[name] = true
	p.note("get(%s noAck=%t)", name, noAck)
	if d, ok, _ := p.ch.Get(name, noAck); ok {
		p.received(d)
		if noAck {
			p.held = p.held[:len(p.held)-1]
		}
	}
}

func (p *player) settle() {
	tag, multiple, requeue := uint64(1000), p.chance(25), p.chance(50)
	switch {
	case len(p.held) > 0:
		tag = pick(p, p.held...)
	case p.chance(90):
		return
	}
	if p.deliveries != nil && (p.bounded || p.inTx) {
		requeue = false // RabbitMQ would drop the message, or deliver the transaction's new ones, before offering it to the consumer
	}
	verb := pick(p, "ack", "nack", "reject")
	switch verb {
	case "ack":
		p.must(p.ch.Ack(tag, multiple))
	case "nack":
		p.must(p.ch.Nack(tag, multiple, requeue))
	default:
		multiple = false
		p.must(p.ch.Reject(tag, requeue))
	}
	p.held = slices.DeleteFunc(p.held, func(each uint64) bool { return each == tag || multiple && each < tag })
	p.note("%s(%d multiple=%t requeue=%t)", verb, tag, multiple, requeue)
}

// consume starts the consumer or ends it, which is when its deliveries are compared.
func (p *player) consume() {
	if p.deliveries != nil {
		p.must(p.ch.Cancel(p.tag, false))
		p.note("cancel")
		p.drain()
		return
	}
	name, prefetch := p.queue(), pick(p, 0, 1, 3)
	p.must(p.ch.Qos(prefetch, 0, false))
	p.read[name] = true
	p.tag = fmt.Sprint("c", p.random.Uint32())
	_, p.bounded = p.queues[name].args["x-max-length"]
	p.deliveries, _ = p.ch.Consume(name, p.tag, false, p.chance(20), false, false, nil)
	p.note("consume(%s prefetch=%d)", name, prefetch)
}

// finish ends the transaction or, now and then, the channel.
func (p *player) finish() {
	switch {
	case p.chance(15):
		p.note("close")
		p.must(p.ch.Close())
	case p.inTx && p.chance(70):
		p.note("commit=%d", code(p.ch.TxCommit()))
	case p.inTx || p.chance(10):
		p.note("rollback=%d", code(p.ch.TxRollback()))
	}
}

func (p *player) remove() {
	ifUnused, ifEmpty := p.chance(30), p.chance(30)
	switch name := p.queue(); p.random.IntN(3) {
	case 0:
		n, _ := p.ch.QueuePurge(name, false)
		p.note("purge(%s)=%d", name, n)
	case 1:
		n, err := p.ch.QueueDelete(name, ifUnused, ifEmpty, false)
		if err == nil {
			delete(p.queues, name)
		}
		p.note("delete(%s unused=%t empty=%t)=%d", name, ifUnused, ifEmpty, n)
	default:
		name = p.exchange()
		if p.ch.ExchangeDelete(name, ifUnused, false) == nil {
			delete(p.exchanges, name)
		}
		p.note("delete(%s unused=%t)", name, ifUnused)
	}
}

// intrude tries a queue from another connection, which an exclusive queue refuses.
func (p *player) intrude() {
	ch, err := p.other.Channel()
	p.must(err)
	name := p.queue()
	_, err = ch.QueueDeclarePassive(name, false, false, false, false, nil)
	p.note("intrude(%s)=%d", name, code(err))
	_ = ch.Close()
}

func (p *player) recover() {
	if p.deliveries == nil {
		p.note("recover=%d", code(p.ch.Recover(true))) //nolint:staticcheck // Old programs still call it.
		p.held = nil
	}
}
