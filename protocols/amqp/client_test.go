package amqp

import (
	"errors"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

func (r *rig) open(config amqp.Config) (*amqp.Connection, error) {
	config.Dial = func(string, string) (net.Conn, error) { return r.serve(r.sockets()), nil }
	conn, err := amqp.DialConfig("amqp://guest:guest@hub/", config)
	if err == nil {
		r.t.Cleanup(func() { _ = conn.Close() })
	}
	return conn, err
}

func as(user, password string) amqp.Config {
	return amqp.Config{SASL: []amqp.Authentication{&amqp.PlainAuth{Username: user, Password: password}}}
}

// A client is a channel of amqp091-go, whose helpers fail the test on an error.
type client struct {
	*amqp.Channel
	t      testing.TB
	conn   *amqp.Connection
	closed chan *amqp.Error
}

func (r *rig) client() *client { return r.clientWith(amqp.Config{}) }

func (r *rig) clientWith(config amqp.Config) *client {
	r.t.Helper()
	conn, err := r.open(config)
	must(r.t, err)
	return (&client{t: r.t, conn: conn}).another()
}

// another opens a new channel on the same connection.
func (c *client) another() *client {
	c.t.Helper()
	ch, err := c.conn.Channel()
	must(c.t, err)
	return &client{ch, c.t, c.conn, ch.NotifyClose(make(chan *amqp.Error, 1))}
}

func (c *client) declare(name string, arguments amqp.Table) {
	c.t.Helper()
	_, err := c.QueueDeclare(name, true, false, false, false, arguments)
	must(c.t, err)
}

func (c *client) exchange(name, kind string, arguments amqp.Table) {
	c.t.Helper()
	must(c.t, c.ExchangeDeclare(name, kind, true, false, false, false, arguments))
}

// bound declares a queue and binds it.
func (c *client) bound(queue, exchange, key string, arguments amqp.Table) {
	c.t.Helper()
	c.declare(queue, nil)
	must(c.t, c.QueueBind(queue, key, exchange, false, arguments))
}

func (c *client) publish(exchange, key string, m amqp.Publishing) {
	c.t.Helper()
	must(c.t, c.Publish(exchange, key, false, false, m))
}

func text(body string) amqp.Publishing { return amqp.Publishing{Body: []byte(body)} }

func (c *client) send(queue string, bodies ...string) {
	c.t.Helper()
	for _, body := range bodies {
		c.publish("", queue, text(body))
	}
}

func (c *client) get(queue, body string) amqp.Delivery {
	c.t.Helper()
	d, found, err := c.Get(queue, false)
	if err != nil || !found || string(d.Body) != body {
		c.t.Fatalf("got %q from %s (found=%t, %v), want %q", d.Body, queue, found, err, body)
	}
	return d
}

// drains empties a queue, and checks what it held.
func (c *client) drains(queue string, want ...string) {
	c.t.Helper()
	var got []string
	for {
		d, found, err := c.Get(queue, true)
		must(c.t, err)
		if !found {
			break
		}
		got = append(got, string(d.Body))
	}
	if !slices.Equal(got, want) {
		c.t.Errorf("%s held %q, want %q", queue, got, want)
	}
}

func (c *client) ready(queue string, want int) {
	c.t.Helper()
	if q, err := c.QueueDeclarePassive(queue, false, false, false, false, nil); err != nil || q.Messages != want {
		c.t.Fatalf("%s has %d messages ready (%v), want %d", queue, q.Messages, err, want)
	}
}

func (c *client) consume(queue string, arguments amqp.Table) <-chan amqp.Delivery {
	c.t.Helper()
	deliveries, err := c.Consume(queue, queue, false, false, false, false, arguments)
	must(c.t, err)
	return deliveries
}

func (c *client) next(deliveries <-chan amqp.Delivery, body string) amqp.Delivery {
	c.t.Helper()
	d := await(c.t, deliveries)
	if string(d.Body) != body {
		c.t.Fatalf("got %q, want %q", d.Body, body)
	}
	return d
}

func await[T any](t testing.TB, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(time.Minute):
		t.Fatalf("no %T came", value)
	}
	return value
}

func wantRefusal(t testing.TB, err error, code int, cause string) {
	t.Helper()
	if reply, ok := errors.AsType[*amqp.Error](err); !ok || reply == nil || reply.Code != code || !strings.Contains(reply.Reason, cause) {
		t.Errorf("got %v, want %d %q", err, code, cause)
	}
}

// refuses runs an action on a new channel, which the hub must close.
func (c *client) refuses(code int, cause string, action func(*client)) {
	c.t.Helper()
	other := c.another()
	action(other)
	wantRefusal(c.t, await(c.t, other.closed), code, cause)
}
