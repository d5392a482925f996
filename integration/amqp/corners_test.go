//go:build interop

package amqp

import (
	"fmt"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// A corner is a case that random operations do not reach. It plays on a queue q,
// and on a queue q.dead that already exists.
type corner struct {
	*player
	q string
}

func (c corner) declare(args amqp.Table) {
	_, _ = c.ch.QueueDeclare(c.q, true, false, false, false, args)
}

func (c corner) declareDying(args amqp.Table) {
	args["x-dead-letter-exchange"], args["x-dead-letter-routing-key"] = "", c.q+".dead"
	c.declare(args)
}

func (c corner) send(body string, m amqp.Publishing) {
	m.Body = []byte(body)
	if confirmation, err := c.ch.PublishWithDeferredConfirm("", c.q, false, false, m); err == nil && !confirmation.Wait() {
		c.note("refused(%s)", body)
	}
}

// take waits for a message, unless the channel closes.
func (c corner) take(queue string) amqp.Delivery {
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if d, found, err := c.ch.Get(queue, false); found || err != nil {
			return d
		}
	}
	c.t.Fatalf("nothing came to %s", queue)
	return amqp.Delivery{}
}

func declaring(args amqp.Table) func(corner) { return func(c corner) { c.declare(args) } }

// corners must look the same on both brokers, unless they say what each does.
// Those that do are the differences in docs/amqp.md.
var corners = []struct {
	name           string
	play           func(corner)
	sluice, rabbit string
}{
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
		_ = c.ch.QueueBind(c.q+".dead", "", "amq.headers", false, amqp.Table{"x-match": "some"})
	}},
	{name: "an auto-delete exchange", play: func(c corner) {
		c.must(c.ch.ExchangeDeclare(c.q, "direct", false, true, false, false, nil))
		c.must(c.ch.QueueBind(c.q+".dead", "", c.q, false, nil))
		c.must(c.ch.QueueUnbind(c.q+".dead", "", c.q, nil))
		_ = c.ch.ExchangeDeclarePassive(c.q, "direct", false, true, false, false, nil)
	}},
	{name: "a tag acknowledged twice", play: func(c corner) {
		c.declare(nil)
		c.send("a", amqp.Publishing{})
		d := c.take(c.q)
		_, _ = d.Ack(false), d.Ack(true)
	}},
	{name: "all acknowledged by tag 0", play: func(c corner) { _ = c.ch.Ack(0, true) }},
	{name: "a negative expiration", play: func(c corner) { c.declare(nil); c.send("a", amqp.Publishing{Expiration: "-1"}) }},
	{name: "another's user id", play: func(c corner) { c.declare(nil); c.send("a", amqp.Publishing{UserId: "root"}) }},
	{name: "an expiration of 0", play: func(c corner) {
		c.declareDying(amqp.Table{})
		c.send("a", amqp.Publishing{Expiration: "0"})
		c.received(c.take(c.q + ".dead"))
	}},
	{name: "a limit in bytes", play: func(c corner) {
		c.declareDying(amqp.Table{"x-max-length-bytes": 5})
		c.send("aaa", amqp.Publishing{})
		c.send("bbb", amqp.Publishing{})
		c.received(c.take(c.q + ".dead"))
	}},
	{name: "reject-publish-dlx", play: func(c corner) {
		c.declareDying(amqp.Table{"x-max-length": 1, "x-overflow": "reject-publish-dlx"})
		c.send("a", amqp.Publishing{})
		c.send("b", amqp.Publishing{})
		c.received(c.take(c.q + ".dead"))
	}},
	{name: "a delivery limit", play: func(c corner) {
		c.declareDying(amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": 2})
		c.send("a", amqp.Publishing{})
		for range 3 {
			d := c.take(c.q)
			c.note("again=%t count=%v", d.Redelivered, d.Headers["x-delivery-count"])
			c.must(d.Reject(true))
		}
		c.note("%v", c.take(c.q + ".dead").Headers["x-first-death-reason"])
	}},
	{name: "direct reply-to with no consumer", play: func(c corner) {
		c.declare(nil)
		c.send("a", amqp.Publishing{ReplyTo: "amq.rabbitmq.reply-to"})
	}},

	{name: "priority without x-max-priority", sluice: "high", rabbit: "low", play: func(c corner) {
		c.declare(nil)
		c.send("low", amqp.Publishing{})
		c.send("high", amqp.Publishing{Priority: 5})
		c.note("%s", c.take(c.q).Body)
	}},
	{name: "qos after consume", sluice: "1", rabbit: "2", play: func(c corner) {
		c.declare(nil)
		c.must(c.ch.Qos(1, 0, false))
		_, err := c.ch.Consume(c.q, "", false, false, false, false, nil)
		c.must(err)
		c.must(c.ch.Qos(2, 0, false))
		for range 3 {
			c.send("a", amqp.Publishing{})
		}
		q, err := c.ch.QueueDeclarePassive(c.q, true, false, false, false, nil)
		c.must(err)
		c.note("%d", q.Messages)
	}},
	{name: "an argument of the other queue type", rabbit: "closed(406)", play: declaring(amqp.Table{"x-delivery-limit": 2})},
	{name: "a stream", sluice: "closed(406)", play: declaring(amqp.Table{"x-queue-type": "stream"})},
	{name: "the hub's own prefix", sluice: "closed(403)", play: func(c corner) { c.q = "sluice.mine"; c.declare(nil) }},
	{name: "a line break in a name", sluice: `"a\nb"`, rabbit: `"ab"`, play: func(c corner) {
		q, _ := c.ch.QueueDeclare("a\nb", true, false, false, false, nil)
		c.note("%q", q.Name)
	}},
	{name: "x-death from a client", sluice: "2", rabbit: "1", play: func(c corner) {
		c.declareDying(amqp.Table{})
		var d amqp.Delivery
		for range 2 {
			c.send("a", amqp.Publishing{Headers: d.Headers})
			c.must(c.take(c.q).Reject(false))
			d = c.take(c.q + ".dead")
		}
		c.note("%v", d.Headers["x-death"].([]any)[0].(amqp.Table)["count"])
	}},
}

func compareCorners(t *testing.T, hub, rabbit string) {
	for i, each := range corners {
		t.Run(each.name, func(t *testing.T) {
			play := func(url string) string {
				c := corner{newPlayer(t, url, 1), fmt.Sprint("corner", i)} // an odd seed has confirms
				_, err := c.ch.QueueDeclare(c.q+".dead", true, false, false, false, nil)
				c.must(err)
				c.notes = nil
				each.play(c)
				c.stillOpen()
				return c.story()
			}
			got, theirs := play(hub), play(rabbit)
			if each.sluice == each.rabbit && got != theirs || each.sluice != each.rabbit && (got != each.sluice || theirs != each.rabbit) {
				t.Errorf("\nSluice:   %s\nRabbitMQ: %s", got, theirs)
			}
		})
	}
}
