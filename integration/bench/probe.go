package main

import (
	"errors"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// A probe sends to a queue of its own, beside the backlog. It connects whenever it must.
type probe struct {
	addr, queue string
	body        []byte
	conn        *amqp.Connection
	channel     *amqp.Channel
}

func (p *probe) connect() (err error) {
	p.conn, err = dialAMQP(p.addr)
	if err != nil {
		return err
	}
	p.channel, err = p.conn.Channel()
	if err != nil {
		return err
	}
	return p.channel.Confirm(false)
}

func (p *probe) send() error {
	if p.conn == nil {
		if err := p.connect(); err != nil {
			return err
		}
	}
	confirm, err := p.channel.PublishWithDeferredConfirm("", p.queue, false, false, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: p.body})
	if err == nil && !confirm.Wait() {
		return errors.New("the probe was not confirmed")
	}
	return err
}

func (p *probe) close() {
	if p.conn != nil {
		p.conn.Close()
		p.conn = nil
	}
}

// slowestDuring repeats probe for as long as work takes.
func slowestDuring(t *trial, probe func() error, work func()) (slowest time.Duration) {
	done := t.background(work)
	for {
		start := time.Now()
		t.check(probe())
		slowest = max(slowest, time.Since(start))
		select {
		case <-done:
			t.await(done)
			return slowest
		case <-time.After(5 * time.Millisecond):
		}
	}
}

// slowestConfirmDuring sends to another queue for as long as work takes.
func slowestConfirmDuring(t *trial, b broker, work func()) time.Duration {
	declare(t, b, []string{"other"})
	p := probe{addr: b.Addr("amqp"), queue: "other"}
	defer p.close()
	t.check(p.send())
	return slowestDuring(t, p.send, work)
}
