package amqp

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/pipeline"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/core/step"
)

func copied(body, header string, keys ...any) amqp.Publishing {
	return amqp.Publishing{Body: []byte(body), Headers: amqp.Table{header: keys}}
}

func TestCCAndBCCGiveEachQueueOneCopyThatOutlivesACrash(t *testing.T) {
	for _, exchange := range []string{"", "amq.direct", "amq.topic"} {
		r := newRig(t, policy.Config{})
		c := r.client()
		for _, name := range []string{"a", "b", "c", "d"} {
			c.declare(name, nil)
			if exchange != "" {
				must(t, c.QueueBind(name, name, exchange, false, nil))
				must(t, c.QueueBind(name, "also-"+name, exchange, false, nil))
			}
		}
		cc := []any{"b", "also-b", "a", int32(7), "nobody"}
		c.publish(exchange, "a", amqp.Publishing{Body: []byte("both"), Headers: amqp.Table{"CC": cc, "BCC": []any{"c", "b"}, "cc": []any{"d"}}})
		c.publish(exchange, "nobody", copied("blind", "BCC", "d"))
		c.ready("d", 1)

		c = rigOn(t, r.Crash()).client()
		for _, queue := range []string{"a", "b", "c"} {
			d := c.get(queue, "both")
			if diff := cmp.Diff(amqp.Table{"CC": cc, "cc": []any{"d"}}, d.Headers); diff != "" || d.RoutingKey != "a" || d.Exchange != exchange {
				t.Errorf("%s got the key %q on %q, want a on %q; headers:\n%s", queue, d.RoutingKey, d.Exchange, exchange, diff)
			}
			c.drains(queue)
		}
		if d := c.get("d", "blind"); d.Headers == nil || len(d.Headers) > 0 {
			t.Errorf("got the headers %#v, want an empty table", d.Headers)
		}
	}
}

func TestEveryExchangeOnTheWaySeesAllTheKeys(t *testing.T) {
	c := newRig(t, policy.Config{}).client()
	c.exchange("first", "direct", amqp.Table{"alternate-exchange": "amq.direct"})
	c.exchange("second", "direct", nil)
	must(t, c.ExchangeBind("second", "onward", "first", false, nil))
	c.bound("far", "second", "far", nil)
	c.bound("rest", "amq.direct", "rest", nil)
	returns := c.NotifyReturn(make(chan amqp.Return, 3))

	for _, m := range []amqp.Publishing{copied("matched", "CC", "onward", "far", "rest"), copied("unmatched", "CC", "rest"), copied("lost", "BCC", "none")} {
		must(t, c.Publish("first", "none", true, false, m))
	}
	c.drains("far", "matched")
	c.drains("rest", "unmatched")
	if back := await(t, returns); string(back.Body) != "lost" {
		t.Errorf("%q was returned", back.Body)
	}
}

func TestCopiesAreCommittedTogetherAndAFullQueueRefusesOnlyItsOwn(t *testing.T) {
	c := newRig(t, policy.Config{}).client()
	c.declare("a", nil)
	c.declare("small", amqp.Table{"x-max-length": int32(1), "x-overflow": "reject-publish"})

	tx := c.another()
	must(t, tx.Tx())
	tx.publish("", "a", copied("rolled back", "CC", "small"))
	must(t, tx.TxRollback())
	tx.publish("", "a", copied("committed", "CC", "small"))
	must(t, tx.TxCommit())

	must(t, c.Confirm(false))
	confirms := c.NotifyPublish(make(chan amqp.Confirmation, 1))
	c.publish("", "a", copied("no room", "CC", "small"))
	if await(t, confirms).Ack {
		t.Error("a message was confirmed that a full queue refused")
	}
	c.drains("a", "committed", "no room")
	c.drains("small", "committed")
}

func TestFurtherKeysSkipNoRightAndNoStep(t *testing.T) {
	marking := policy.Settings{Steps: pipeline.Chain{{Name: "mark", Timeout: time.Minute, Step: step.Func(func(_ context.Context, m *message.Message) ([]*message.Message, error) {
		m.Body = slices.Concat(m.Body, []byte(" marked"))
		return step.Pass(m)
	})}}}
	r := newRig(t, policy.Config{Hosts: map[string]policy.HostConfig{"/": {
		Queues: map[string]policy.Settings{"shop.marked": marking},
		Topics: map[string]policy.TopicSettings{"shop.marked": {Settings: marking}},
	}}})
	must(t, r.Users.Replace(access.Config{Guest: true, Users: map[string]access.Account{
		"shop": {Password: "secret", Grants: access.Grants{Rights: access.Rights{Write: []string{"/queue/shop.*", "/topic/shop.*"}}}},
	}}))
	admin, c := r.client(), r.clientWith(as("shop", "secret"))
	admin.bound("shop.orders", "amq.topic", "#", nil)
	admin.declare("payroll", nil)

	refuses := func(code int, cause, exchange string, m amqp.Publishing) {
		t.Helper()
		c.refuses(code, cause, func(c *client) { c.publish(exchange, "shop.orders", m) })
	}
	refuses(403, "no write right on /queue/payroll", "", copied("", "BCC", "payroll"))
	refuses(403, "no write right on /topic/payroll", "amq.topic", copied("", "CC", "payroll"))
	refuses(403, "cannot be a further routing key", "amq.topic", copied("", "CC", "sluice.events"))
	refuses(406, "must be an array", "", amqp.Publishing{Headers: amqp.Table{"CC": "shop.marked"}})
	refuses(406, "over 255 bytes", "", copied("", "CC", "shop."+strings.Repeat("x", 251)))
	refuses(406, "the limit is 1000", "", copied("", "CC", slices.Repeat([]any{"shop.a"}, 1001)...))

	must(t, c.Tx())
	c.publish("", "shop.orders", copied("order", "CC", "shop.marked"))
	must(t, c.TxCommit())
	admin.drains("shop.orders", "order")
	admin.drains("shop.marked", "order marked")
	admin.drains("payroll")

	admin.bound("watcher", "amq.topic", "shop.marked", nil)
	c.publish("amq.topic", "shop.orders", copied("event", "CC", "shop.marked"))
	must(t, c.TxCommit())
	admin.drains("shop.orders", "event")
	admin.drains("watcher", "event marked")
}
