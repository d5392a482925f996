package main

import (
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// holdFor returns a time in which Sluice can be sent that many messages.
func holdFor(messages int) time.Duration {
	return time.Second + time.Duration(messages)*10*time.Microsecond
}

// heldBack sends messages that the broker holds back by flag, each for a random time
// from one to three times holdFor, and receives them as they fall due.
func heldBack(t *trial, b broker, size int, flag string) []figure {
	hold := holdFor(size)
	l, limit := exactly(size, flag, hold.String(), "-jitter", (2*hold).String()), 3*hold+*bound
	var drain report
	drained := t.background(func() { drain = l.within(t, b, limit, "-mode", "drain") })
	filled := t.background(func() { l.within(t, b, limit, "-mode", "fill") })
	// Reads are counted from just before the first is due, since rchar has the sender's socket too.
	time.Sleep(hold * 9 / 10)
	chill(t, b)
	before := readsOf(t, b)
	peak := peakDuring(t, b.anonymous, func() {
		t.await(filled)
		t.await(drained)
	})
	figures := []figure{share("arrived", drain.Received, size), less("late, p50, ms", drain.P50), less("late, p99, ms", drain.P99), less(anonymousFigure, peak)}
	return append(figures, readsOf(t, b).since(before).against(size)...)
}

func delays(t *trial, b broker, size int) []figure {
	b.readJMSHeaders(t)
	return heldBack(t, b, size, "-delay")
}

// retries lets messages expire into another queue. Meanwhile it times rejects on a third.
func retries(t *trial, b broker, size int) (figures []figure) {
	channel := b.channel(t)
	b.declare(t, channel, "rejected", nil)
	b.declare(t, channel, "rejecting", amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "rejected"})
	rejecting, rejected := consume(t, channel, "rejecting", false), consume(t, channel, "rejected", true)
	var slowestReject time.Duration
	reject := func() error {
		deadline := time.Now().Add(*bound)
		t.check(channel.Publish("", "rejecting", false, false, amqp.Publishing{DeliveryMode: amqp.Persistent}))
		if delivery, came := next(t, rejecting, deadline); came {
			start := time.Now()
			t.check(delivery.Reject(false))
			next(t, rejected, deadline)
			slowestReject = max(slowestReject, time.Since(start))
		}
		return nil
	}
	slowest := slowestDuring(t, reject, func() { figures = heldBack(t, b, size, "-ttl") })
	return append(figures, milliseconds("slowest reject to its dead letter on another queue", slowestReject), milliseconds("the same with the send before it", slowest))
}
