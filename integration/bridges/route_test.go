package bridges_test

import (
	"fmt"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/integration/hubtest"
)

// expectRoutesKept drains a far queue, for whose name from has %s.
func expectRoutesKept(t *testing.T, far client, queue, from string) {
	must(0, far.ExchangeDeclare(queue+".shop", "topic", true, false, false, false, nil))
	must(0, far.QueueBind(far.declare(queue).Name, "order.#", queue+".shop", false, nil))
	hub, near := startHub(t, `
queues: {orders: {dead_letter: /exchange/amq.direct}}
flows: {drain: {from: {%s}, to: /queue/orders}}`, fmt.Sprintf(from, queue))
	must(0, near.ExchangeDeclare(queue+".shop", "topic", true, false, false, false, nil))
	must(0, near.QueueBind(near.declare("bystander").Name, "#", queue+".shop", false, nil))
	must(0, near.QueueBind(near.declare("failed").Name, "order.paid", "amq.direct", false, nil))
	far.publish(queue+".shop", "order.paid", amqp.Publishing{Body: []byte("paid"), DeliveryMode: amqp.Persistent})
	hub.Await("the message", func() bool { return near.declare("orders").Messages > 0 })
	hub.Terminate()
	hub.Start()

	near = connect(t, hub.AMQPURL())
	d, _, err := near.Get("orders", false)
	if err != nil || d.Exchange != queue+".shop" || d.RoutingKey != "order.paid" || near.declare("bystander").Messages > 0 {
		t.Fatalf("it comes by %q and %q, %v; a bound queue has %d", d.Exchange, d.RoutingKey, err, near.declare("bystander").Messages)
	}
	must(0, d.Reject(false))
	letter := near.receive("failed")
	death := letter.Headers["x-death"].([]any)[0].(amqp.Table)
	if letter.Exchange != "amq.direct" || letter.RoutingKey != "order.paid" || death["exchange"] != d.Exchange ||
		fmt.Sprint(death["routing-keys"]) != "[order.paid]" || letter.Headers["x-first-death-exchange"] != d.Exchange {
		t.Errorf("the dead letter comes by %q and %q with %v", letter.Exchange, letter.RoutingKey, letter.Headers)
	}
}

func TestADrainedMessageKeepsItsExchangeAndKey(t *testing.T) {
	t.Parallel()
	farHub, far := startHub(t, "")
	expectRoutesKept(t, far, "old", `url: "`+farHub.AMQPURL()+`", queue: %s`)
}

func TestADrainedDeadLetterShowsTheRouteThatTookItToItsQueue(t *testing.T) {
	t.Parallel()
	farHub, far := startHub(t, "")
	must(0, far.QueueBind(far.declare("old").Name, "key", "amq.direct", false, nil))
	for queue, c := range map[string]struct {
		settings      string
		arguments     amqp.Table
		exchange, key string
	}{
		"dead":  {"queues: {orders: {dead_letter: /queue/dead}}", nil, "amq.direct", "key"},
		"retry": {"", amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "retry"}, "", "retry"},
	} {
		hub, near := startHub(t, "%s", c.settings)
		near.declare(queue)
		must(near.QueueDeclare("orders", true, false, false, false, c.arguments))
		hub.Reload(fmt.Sprintf("%s\nflows: {drain: {from: {url: %q, queue: old}, to: /queue/orders}}", c.settings, farHub.AMQPURL()))
		far.publish("amq.direct", "key", amqp.Publishing{DeliveryMode: amqp.Persistent})
		hubtest.Eventually(t, "the message", func() bool {
			d, found, err := near.Get("orders", false)
			return must(found, err) && d.Reject(false) == nil
		})
		if d := near.receive(queue); d.Exchange != c.exchange || d.RoutingKey != c.key {
			t.Errorf("in %s it comes by %q and %q", queue, d.Exchange, d.RoutingKey)
		}
		hub.Terminate()
	}
}
