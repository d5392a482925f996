package main

import (
	"errors"
	"os"
	"syscall"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// failover ends the leader of a backlog in both ways, and then checks that all of it is there.
func (l load) failover(t *trial, b broker) []figure {
	l.run(t, b, "-mode", "fill")
	nodes := b.server.(trio)
	outage := func(queue string, signal os.Signal) float64 {
		b.server = nodes.awaitWhole(t)
		declare(t, b, []string{queue})
		nodes = nodes.awaitWhole(t)
		longest := nodes.outageAfter(t, queue, signal)
		nodes.Start()
		return longest.Seconds()
	}
	killed, terminated := outage("probe-kill", syscall.SIGKILL), outage("probe-term", syscall.SIGTERM)
	b.server = nodes.awaitWhole(t)
	l.run(t, b, "-mode", "drain")
	return []figure{less("no confirm after SIGKILL, s", killed), less("no confirm after SIGTERM, s", terminated)}
}

// outageAfter signals the leader, and returns the longest wait for a confirm on another node until
// one has been given without the leader. A leader that hands over may confirm a little longer.
func (nodes trio) outageAfter(t *trial, queue string, signal os.Signal) (longest time.Duration) {
	p := probe{addr: nodes.follower.Addr("amqp"), queue: queue}
	defer p.close()
	t.check(p.send())
	confirmed := time.Now()
	nodes.Signal(signal)
	for gone := false; ; time.Sleep(time.Millisecond) {
		gone = gone || !nodes.Running()
		if err := p.send(); err != nil {
			p.close()
			if time.Since(confirmed) > 5*time.Minute {
				t.Fatalf("no node takes over: %v", err)
			}
			continue
		}
		longest, confirmed = max(longest, time.Since(confirmed)), time.Now()
		if gone {
			return longest
		}
	}
}

// A probe sends to a queue of its own, beside the backlog. It connects whenever it must.
type probe struct {
	addr, queue string
	conn        *amqp.Connection
	channel     *amqp.Channel
}

func (p *probe) connect() (err error) {
	p.conn, err = amqp.Dial("amqp://guest:guest@" + p.addr)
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
	confirm, err := p.channel.PublishWithDeferredConfirm("", p.queue, false, false, amqp.Publishing{DeliveryMode: amqp.Persistent})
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
