//go:build interop

package amqp

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/integration/hubtest"
)

// A broker is the hub or RabbitMQ.
type broker interface {
	AMQPURL() string
	Addr(protocol string) string
	Restart()
}

// A cornerCase is one that random operations do not reach. It must look the same on both
// brokers, unless it says what each does. Those that do are the differences in docs/amqp.md.
type cornerCase struct {
	name string
	play func(corner)
	// afterRestart, if set, goes on with the case once both brokers have been restarted.
	afterRestart   func(corner)
	sluice, rabbit string
}

// A corner plays on a queue q, and on a queue dead that already exists.
type corner struct {
	*player
	broker  broker
	q, dead string
}

func compareCorners(t *testing.T, hub, rabbit broker) {
	cases := slices.Concat(declareCorners, deliveryCorners, routingCorners, hashCorners, deadLetterCorners, quorumCorners, streamCorners)
	compare := func(t *testing.T, i int, play func(corner)) {
		each := cases[i]
		got, theirs := playCorner(t, hub, i, play), playCorner(t, rabbit, i, play)
		if each.sluice == each.rabbit && got != theirs || each.sluice != each.rabbit && (got != each.sluice || theirs != each.rabbit) {
			t.Errorf("\nSluice:   %s\nRabbitMQ: %s", got, theirs)
		}
	}
	var begun []int
	for i, each := range cases {
		t.Run(each.name, func(t *testing.T) {
			if each.afterRestart == nil {
				compare(t, i, each.play)
				return
			}
			playCorner(t, hub, i, each.play)
			playCorner(t, rabbit, i, each.play)
			begun = append(begun, i)
		})
	}
	if len(begun) > 0 {
		hub.Restart()
		rabbit.Restart()
	}
	for _, i := range begun {
		t.Run(cases[i].name+", after the restart", func(t *testing.T) { compare(t, i, cases[i].afterRestart) })
	}
}

func playCorner(t *testing.T, on broker, number int, play func(corner)) string {
	q := fmt.Sprint("corner", number)
	c := corner{newPlayer(t, on.AMQPURL(), 1), on, q, q + ".dead"} // an odd seed has confirms
	c.declareAs(c.dead, nil)
	c.notes = nil
	play(c)
	c.stillOpen()
	return strings.ReplaceAll(c.story(), q, "q")
}

func (c corner) declareAs(name string, args amqp.Table) {
	_, _ = c.ch.QueueDeclare(name, true, false, false, false, args)
}

func (c corner) declare(args amqp.Table) { c.declareAs(c.q, args) }

func declaring(args amqp.Table) func(corner) { return func(c corner) { c.declare(args) } }

func dyingTo(queue string, args amqp.Table) amqp.Table {
	args["x-dead-letter-exchange"], args["x-dead-letter-routing-key"] = "", queue
	return args
}

func (c corner) declareDying(args amqp.Table) { c.declare(dyingTo(c.dead, args)) }

func (c corner) declareExchange(name, kind string, args amqp.Table) {
	c.must(c.ch.ExchangeDeclare(name, kind, true, false, false, false, args))
}

func (c corner) bind(queue, key, exchange string) {
	c.must(c.ch.QueueBind(queue, key, exchange, false, nil))
}

func (c corner) sendTo(exchange, key, body string, m amqp.Publishing) {
	m.Body = []byte(body)
	if confirmation, _ := c.ch.PublishWithDeferredConfirm(exchange, key, false, false, m); confirmation != nil && !confirmation.Wait() {
		c.note("refused(%s)", body)
	}
}

func (c corner) send(body string, m amqp.Publishing) { c.sendTo("", c.q, body, m) }

// fill sends a message for each word. A word that ends in a digit has that priority.
func (c corner) fill(words string) {
	for word := range strings.FieldsSeq(words) {
		var m amqp.Publishing
		if last := word[len(word)-1]; last <= '9' {
			m.Priority = last - '0'
		}
		c.send(word, m)
	}
}

func headers(table amqp.Table) amqp.Publishing { return amqp.Publishing{Headers: table} }

// transact goes on with a new channel, in transaction mode.
func (c corner) transact() {
	var err error
	c.ch, err = c.conn.Channel()
	c.must(err)
	c.closed = c.ch.NotifyClose(make(chan *amqp.Error, 1))
	c.must(c.ch.Tx())
}

// take waits for a message, unless the channel closes.
func (c corner) take(queue string) (d amqp.Delivery) {
	hubtest.Eventually(c.t, "a message in "+queue, func() bool {
		next, found, err := c.ch.Get(queue, false)
		d = next
		return found || err != nil
	})
	return d
}

// list notes the bodies of count messages, which it waits for, and of any more that are there.
func (c corner) list(queue string, count int) {
	var bodies []string
	for range count {
		bodies = append(bodies, string(c.take(queue).Body))
	}
	for d, found, _ := c.ch.Get(queue, false); found; d, found, _ = c.ch.Get(queue, false) {
		bodies = append(bodies, string(d.Body))
	}
	c.note("%v", bodies)
}

// subscribe starts a consumer with a channel of its own.
func (c corner) subscribe(prefetch int, args amqp.Table) (*amqp.Channel, <-chan amqp.Delivery) {
	ch, err := c.conn.Channel()
	c.must(err)
	c.must(ch.Qos(prefetch, 0, false))
	deliveries, err := ch.Consume(c.q, "worker", false, false, false, false, args)
	c.must(err)
	return ch, deliveries
}

// first returns the next delivery of either consumer, and notes its body and which that was.
func (c corner) first(one, other <-chan amqp.Delivery) (d amqp.Delivery) {
	select {
	case d = <-one:
		c.note("%s", d.Body)
	case d = <-other:
		c.note("other(%s)", d.Body)
	case <-time.After(hubtest.Patience):
		c.t.Fatalf("nothing came, after %s", c.story())
	}
	return d
}

func (c corner) next(from <-chan amqp.Delivery) amqp.Delivery { return c.first(from, nil) }
