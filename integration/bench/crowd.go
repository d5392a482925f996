package main

import (
	"fmt"
	"time"
)

// A release prepares messages that no consumer of the queue can have yet. What it
// returns lets them all go at once, or waits until they go.
type release func(t *trial, b broker, l load, queue string, size int) (let func())

// crowds releases messages to 100 consumers, and on another queue to 10,000. Each takes one at a time.
func crowds(prepare release) func(*trial, broker, int) []figure {
	const connections = 10
	return func(t *trial, b broker, size int) (figures []figure) {
		for _, consumers := range []int{100, 10_000} {
			queue := fmt.Sprint("crowd-", consumers)
			l := exactly(size, "-queue", queue, "-size", "64")
			let := prepare(t, b, l, queue, size)
			var r report
			drained := t.background(func() {
				r = l.within(t, b, 2*holdFor(size)+*bound, "-mode", "drain", "-prefetch", "1",
					"-consumers", fmt.Sprint(connections), "-subscriptions", fmt.Sprint(consumers/connections))
			})
			awaitConsumers(t, b, queue, consumers)
			var took, cpu time.Duration
			slowest := slowestConfirmDuring(t, b, func() {
				let()
				start, before := time.Now(), b.cpu(t)
				t.await(drained)
				took, cpu = time.Since(start), b.cpu(t)-before
			})
			with := number(float64(consumers)) + " consumers: "
			figures = append(figures, share(with+"arrived", r.Received, size), less(with+"time, s", took.Seconds()),
				less(with+"CPU, µs a message", microseconds(cpu.Seconds(), size)), milliseconds(with+"slowest confirm on another queue", slowest))
		}
		return figures
	}
}

// returned has one consumer hold all the messages, and then go away.
func returned(t *trial, b broker, l load, queue string, size int) func() {
	l.run(t, b, "-mode", "fill")
	holder := b.connect(t)
	channel, err := holder.Channel()
	t.check(err)
	deliveries, deadline := consume(t, channel, queue, false), time.Now().Add(*bound)
	for range size {
		if _, came := next(t, deliveries, deadline); !came {
			t.Fatalf("one consumer was not given all %d messages within -bound", size)
		}
	}
	return func() { _ = holder.CloseDeadline(time.Now().Add(10 * time.Millisecond)) } // a stall must not pass in here
}

func fallingDue(t *trial, b broker, l load, _ string, size int) func() {
	b.readJMSHeaders(t)
	hold := 2 * holdFor(size)
	due := time.Now().Add(hold)
	l.run(t, b, "-mode", "fill", "-delay", hold.String(), "-together")
	return func() {
		if time.Now().After(due) {
			t.Fatalf("the messages fell due before the consumers were ready; the machine is too busy")
		}
		time.Sleep(time.Until(due))
	}
}
