package amqp

import (
	"fmt"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// These follow the source of RabbitMQ's plug-in, which the RabbitMQ of the interop tests lacks.

func (c *client) delayedExchange(name string) {
	c.t.Helper()
	c.exchange(name, "x-delayed-message", amqp.Table{"x-delayed-type": "direct"})
}

func delayed[T any](delay T) amqp.Publishing {
	return amqp.Publishing{Body: []byte("late"), Headers: amqp.Table{"x-delay": delay}}
}

// getsAfterASecond expects the message of delayed(1000).
func (c *client) getsAfterASecond(queue string) amqp.Delivery {
	c.t.Helper()
	c.ready(queue, 0)
	time.Sleep(990 * time.Millisecond)
	c.ready(queue, 0)
	time.Sleep(20 * time.Millisecond)
	d := c.get(queue, "late")
	if d.Headers["x-delay"] != int64(-1000) {
		c.t.Errorf("x-delay is %#v, want it negated", d.Headers["x-delay"])
	}
	c.ready(queue, 0)
	return d
}

func TestADelayMayBeAnyNumberOrText(t *testing.T) {
	for _, delay := range []any{int16(1000), int32(1000), int64(1000), float32(1000), 1000.9, amqp.Decimal{Scale: 1, Value: 10005}, "1000", "1000.0", []byte("1000")} {
		t.Run(fmt.Sprintf("%T(%[1]v)", delay), func(t *testing.T) {
			onFakeClock(t, func(_ *testing.T, r *rig) {
				c := r.client()
				c.delayedExchange("later")
				c.bound("q", "later", "k", nil)
				c.publish("later", "k", delayed(delay))
				c.getsAfterASecond("q")
			})
		})
	}
}

func TestWhatIsNoDelayHoldsNothingBack(t *testing.T) {
	onFakeClock(t, func(_ *testing.T, r *rig) {
		c := r.client()
		c.delayedExchange("later")
		c.bound("q", "later", "k", nil)
		for _, delay := range []any{0, -1000, "-1000", 0.5, nil, true, "soon"} {
			c.publish("later", "k", delayed(delay))
			c.drains("q", "late")
		}
	})
}

func TestADelayedMessageTakesTheBindingsOfItsDueTime(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *rig) {
		c := r.client()
		c.delayedExchange("later")
		c.bound("old", "later", "k", nil)
		c.publish("later", "k", delayed(1000))
		must(t, c.QueueUnbind("old", "k", "later", nil))
		c.bound("new", "later", "k", nil)
		d := c.getsAfterASecond("new")
		c.drains("old")

		c.publish("later", "k", amqp.Publishing{Body: []byte("sent on"), Headers: d.Headers})
		c.drains("new", "sent on")
	})
}

func TestADelayedExchangeDelaysHoweverItIsReached(t *testing.T) {
	for name, reach := range map[string]func(*client){
		"by a binding": func(c *client) {
			c.exchange("front", "fanout", nil)
			must(c.t, c.ExchangeBind("later", "", "front", false, nil))
			c.publish("front", "k", delayed(1000))
		},
		"behind another, which delays only once": func(c *client) {
			c.delayedExchange("front")
			must(c.t, c.ExchangeBind("later", "k", "front", false, nil))
			c.publish("front", "k", delayed(1000))
		},
		"as the alternate": func(c *client) {
			c.exchange("front", "direct", amqp.Table{"alternate-exchange": "later"})
			c.publish("front", "k", delayed(1000))
		},
		"as the dead-letter exchange": func(c *client) {
			c.declare("work", amqp.Table{"x-dead-letter-exchange": "later", "x-dead-letter-routing-key": "k"})
			c.publish("", "work", delayed(1000))
			must(c.t, c.get("work", "late").Reject(false))
		},
		"by a further key": func(c *client) {
			m := delayed(1000)
			m.Headers["BCC"] = []any{"k"}
			c.publish("later", "other", m)
		},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeClock(t, func(_ *testing.T, r *rig) {
				c := r.client()
				c.delayedExchange("later")
				c.bound("q", "later", "k", nil)
				reach(c)
				c.getsAfterASecond("q")
			})
		})
	}
}

func TestADelayedMessageIsReturnedOnlyIfNothingIsBoundYet(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *rig) {
		c := r.client()
		returns := c.NotifyReturn(make(chan amqp.Return, 2))
		c.delayedExchange("later")
		c.bound("q", "later", "k", nil)
		must(t, c.Publish("later", "k", true, false, delayed(1000)))
		must(t, c.Publish("later", "unbound", true, false, delayed(1000)))
		if back := await(t, returns); back.RoutingKey != "unbound" {
			t.Errorf("the message for %q was returned", back.RoutingKey)
		}
	})
}

func TestADelayedDeadLetterWithNoRouteIsKept(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *rig) {
		c := r.client()
		c.delayedExchange("later")
		c.declare("dead", nil)
		c.declare("work", amqp.Table{"x-dead-letter-exchange": "later"})
		c.publish("", "work", delayed(1000))
		must(t, c.get("work", "late").Reject(false))
		c.getsAfterASecond("dead")
	})
}
