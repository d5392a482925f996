package conformance

import (
	"fmt"
	"net"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/integration/hubtest"
)

func TestAMQP(t *testing.T) { run(t, listener[*amqpClient]{dial: dialAMQP}) }

// TestAMQPPolling publishes without confirms, and reads with basic.get.
func TestAMQPPolling(t *testing.T) {
	run(t, listener[*amqpClient]{dial: func(t *testing.T, hub *hubtest.Hub) *amqpClient {
		c := dialAMQP(t, hub)
		c.confirms, c.polls = false, true
		return c
	}})
}

var _, _ = transactor(new(amqpClient)), crasher(new(amqpClient))

type amqpClient struct {
	t               *testing.T
	socket          net.Conn
	ch              *amqp.Channel
	closed          chan *amqp.Error
	refusal         error
	confirms, polls bool
	queue           string
	deliveries      <-chan amqp.Delivery
}

func dialAMQP(t *testing.T, hub *hubtest.Hub) *amqpClient {
	socket, err := net.Dial("tcp", hub.Addr("amqp"))
	hubtest.Must(t, err)
	t.Cleanup(func() { _ = socket.Close() })
	conn, err := amqp.Open(socket, amqp.Config{Vhost: "/", SASL: []amqp.Authentication{&amqp.PlainAuth{Username: user, Password: password}}})
	hubtest.Must(t, err)
	ch, err := conn.Channel()
	hubtest.Must(t, err)
	return &amqpClient{t: t, socket: socket, ch: ch, closed: ch.NotifyClose(make(chan *amqp.Error, 1)), confirms: true}
}

// verdict makes a round trip, and returns why the hub has closed the channel, if it has.
func (c *amqpClient) verdict() error {
	if c.refusal == nil && c.ch.ExchangeDeclarePassive("amq.direct", "direct", true, false, false, false, nil) != nil {
		cause := <-c.closed
		if cause == nil || !cause.Server {
			c.t.Fatalf("the channel has ended with %v", cause)
		}
		c.refusal = cause
	}
	return c.refusal
}

func (c *amqpClient) send(queue string, m *message.Message) error {
	headers := amqp.Table{}
	for _, p := range m.Properties {
		headers[p.Name] = p.Value.String()
	}
	if m.DedupKey != "" {
		headers[message.DedupProperty] = m.DedupKey
	}
	return c.publish(queue, amqp.Publishing{Headers: headers, Body: m.Body})
}

func (c *amqpClient) publish(queue string, m amqp.Publishing) error {
	if c.confirms {
		hubtest.Must(c.t, c.ch.Confirm(false))
	}
	confirmation, _ := c.ch.PublishWithDeferredConfirm("", queue, false, false, m) // verdict has any error
	if err := c.verdict(); err != nil || confirmation == nil || confirmation.Wait() {
		return err
	}
	return errNoReason
}

func (c *amqpClient) subscribe(queue string) (err error) {
	c.queue = queue
	if !c.polls {
		c.deliveries, err = c.ch.Consume(queue, "", false, false, false, false, nil)
		return err
	}
	first := make(chan amqp.Delivery, 1)
	d, found, err := c.ch.Get(queue, false)
	c.deliveries = first
	if found {
		first <- d
	}
	return err
}

func (c *amqpClient) await() (d amqp.Delivery) {
	if c.polls && len(c.deliveries) == 0 {
		hubtest.Eventually(c.t, "a message", func() (found bool) {
			var err error
			d, found, err = c.ch.Get(c.queue, false)
			hubtest.Must(c.t, err)
			return found
		})
		return d
	}
	select {
	case d = <-c.deliveries:
	case <-time.After(hubtest.Patience):
		c.t.Fatal("no message came")
	}
	return d
}

func (c *amqpClient) next() delivery {
	d := c.await()
	m := &message.Message{Body: d.Body}
	for name, value := range d.Headers {
		m.Properties.Set(name, message.String(fmt.Sprint(value)))
	}
	return delivery{
		Message: m, redelivered: d.Redelivered,
		settle: func(how outcome) error {
			if how == ack {
				_ = d.Ack(false)
			} else {
				_ = d.Reject(how == requeue)
			}
			return c.verdict()
		},
		sendOn: func(queue string) error { return c.publish(queue, amqp.Publishing{Headers: d.Headers, Body: d.Body}) },
	}
}

func (c *amqpClient) crash() { _ = c.socket.Close() }

func (c *amqpClient) begin() {
	c.confirms = false
	hubtest.Must(c.t, c.ch.Tx())
}

func (c *amqpClient) commit() error {
	_ = c.ch.TxCommit()
	return c.verdict()
}

func (c *amqpClient) rollback() { hubtest.Must(c.t, c.ch.TxRollback()) }
