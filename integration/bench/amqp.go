package main

import (
	"maps"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/integration/hubtest"
)

// dialAMQP connects with long heartbeats, so that a broker's stall is measured and does not end the connection.
func dialAMQP(addr string) (*amqp.Connection, error) {
	return amqp.DialConfig("amqp://guest:guest@"+addr, amqp.Config{Heartbeat: time.Minute})
}

// connect returns a connection that lasts no longer than the trial.
func (b broker) connect(t *trial) *amqp.Connection {
	conn, err := dialAMQP(b.Addr("amqp"))
	t.check(err)
	t.Cleanup(func() { _ = conn.CloseDeadline(time.Now().Add(time.Second)) })
	return conn
}

// channel returns a channel on a connection of its own.
func (b broker) channel(t *trial) *amqp.Channel {
	channel, err := b.connect(t).Channel()
	t.check(err)
	return channel
}

// declare declares a durable queue of the contender's type.
func (b broker) declare(t *trial, channel *amqp.Channel, queue string, more amqp.Table) {
	arguments := amqp.Table{}
	if b.queueType != "" {
		arguments["x-queue-type"] = b.queueType
	}
	maps.Copy(arguments, more)
	_, err := channel.QueueDeclare(queue, true, false, false, false, arguments)
	t.check(err)
}

func declare(t *trial, b broker, queues []string) {
	conn := b.connect(t)
	defer conn.Close()
	channel, err := conn.Channel()
	t.check(err)
	for _, queue := range queues {
		b.declare(t, channel, queue, nil)
	}
}

func inspect(t *trial, channel *amqp.Channel, queue string) amqp.Queue {
	state, err := channel.QueueDeclarePassive(queue, true, false, false, false, nil)
	t.check(err)
	return state
}

func consume(t *trial, channel *amqp.Channel, queue string, autoAck bool) <-chan amqp.Delivery {
	deliveries, err := channel.Consume(queue, "", autoAck, false, false, false, nil)
	t.check(err)
	return deliveries
}

// next waits for a delivery, and returns false if the deadline passes first.
func next(t *trial, deliveries <-chan amqp.Delivery, deadline time.Time) (amqp.Delivery, bool) {
	select {
	case delivery, open := <-deliveries:
		if !open {
			t.Fatalf("the broker has closed a consumer's channel")
		}
		return delivery, true
	case <-time.After(time.Until(deadline)):
		return amqp.Delivery{}, false
	}
}

// awaitConsumers waits until a queue has that many consumers.
func awaitConsumers(t *trial, b broker, queue string, count int) {
	channel := b.channel(t)
	hubtest.Eventually(t, "the consumers to subscribe", func() bool { return t.Failed() || inspect(t, channel, queue).Consumers >= count })
}
