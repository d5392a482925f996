// Package bridges_test runs the built hub's bridges: to a second hub, and with the
// tag interop to RabbitMQ, ActiveMQ, nats-server and Qpid Proton.
package bridges_test

import (
	"fmt"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/integration/hubtest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A client is an application on a hub or on RabbitMQ.
type client struct {
	*amqp.Channel
	t *testing.T
}

func connect(t *testing.T, url string) client {
	conn := must(amqp.Dial(url))
	t.Cleanup(func() { _ = conn.Close() })
	channel := must(conn.Channel())
	must(0, channel.Confirm(false))
	return client{channel, t}
}

func (c client) declare(queue string) amqp.Queue {
	return must(c.QueueDeclare(queue, true, false, false, false, nil))
}

func (c client) publish(exchange, key string, p amqp.Publishing) {
	if !must(c.PublishWithDeferredConfirm(exchange, key, false, false, p)).Wait() {
		c.t.Errorf("a message for %s was not confirmed", key)
	}
}

// send takes headers as name, value, name, value.
func (c client) send(queue, body string, headers ...string) {
	p := amqp.Publishing{Body: []byte(body), DeliveryMode: amqp.Persistent, Headers: amqp.Table{}}
	for i := 0; i < len(headers); i += 2 {
		p.Headers[headers[i]] = headers[i+1]
	}
	c.declare(queue)
	c.publish("", queue, p)
}

func (c client) receive(queue string) (d amqp.Delivery) {
	c.t.Helper()
	c.declare(queue)
	hubtest.Eventually(c.t, "a message on "+queue, func() (ok bool) {
		var err error
		d, ok, err = c.Get(queue, true)
		return must(ok, err)
	})
	return d
}

func (c client) expect(queue string, bodies ...string) {
	c.t.Helper()
	for _, want := range bodies {
		if got := c.receive(queue); string(got.Body) != want {
			c.t.Fatalf("%s has %.100q with %v, want %.100q", queue, got.Body, got.Headers, want)
		}
	}
}

func startHub(t *testing.T, format string, args ...any) (*hubtest.Hub, client) {
	hub := hubtest.Start(t, fmt.Sprintf(format, args...))
	return hub, connect(t, hub.AMQPURL())
}
