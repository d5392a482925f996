package broker

import (
	"cmp"
	"iter"
	"math"
	"time"

	"github.com/sluicemq/sluice/core/internal/ptr"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/core/queue"
	"github.com/sluicemq/sluice/core/refusal"
)

// When a worker dies or hangs, every delivery that it holds fails, but one message at most was the
// cause. So a failure that a message shares with others does not make it a dead letter. Once such
// a message is on its last delivery it is a suspect. A connection gets one suspect at a time,
// and if it is lost again while it holds one, that one is to blame.

// maxSuspectTime is how long a suspect may keep the next from a connection. One that holds messages for longer,
// as a worker does with those that it has scheduled, gets them all from then on, and the oldest is blamed.
const maxSuspectTime = 30 * time.Second

// suspects are a connection's suspects.
type suspects struct {
	held    int
	since   time.Duration // in uptime
	waiting map[*Consumer]struct{}
	givenUp bool
}

// A failure says how a delivery came back.
type failure uint8

const (
	requeuedByConsumer failure = iota // the consumer said so
	lostAlone                         // the consumer died or hung, and the message is to blame
	lostShared                        // it did so with others in hand
)

func (h *host) isSuspect(q *Queue, e *queue.Entry, user string) bool {
	if e.SharedFailures == 0 {
		return false
	}
	limit := ptr.Or(h.failurePolicy(q, user).MaxDeliveries, 0)
	return limit > 0 && int(e.Failures)+1 >= limit
}

// mustWait reports whether an entry is a suspect for which the consumer's connection is not free yet.
func (c *Consumer) mustWait(e *queue.Entry) bool {
	conn := c.session.conn
	return conn.suspects.held > 0 && !conn.suspects.givenUp && conn.host.isSuspect(c.queue, e, conn.options.User.Name())
}

// await has a consumer woken once the connection is free for another suspect.
func (t *suspects) await(c *Consumer) {
	if t.waiting == nil {
		t.waiting = map[*Consumer]struct{}{}
	}
	t.waiting[c] = struct{}{}
}

func (c *Conn) holdSuspect(d *delivery) {
	d.suspect = true
	c.suspects.held++
	c.suspects.since = c.host.broker.uptime()
}

func (c *Conn) releaseSuspect(d *delivery) {
	if d.suspect {
		d.suspect = false
		c.suspects.held--
		c.suspects.wake()
	}
}

func (c *Conn) timeOutSuspects() {
	if t := &c.suspects; len(t.waiting) > 0 && c.host.broker.uptime()-t.since >= maxSuspectTime {
		t.givenUp = true
		t.wake()
	}
}

func (t *suspects) wake() {
	for c := range t.waiting {
		c.wake()
	}
	t.waiting = nil
}

// deliveryToBlame returns the delivery that is to blame if the sessions are lost: the only one that they
// hold, or else the oldest suspect. It may be nil.
func deliveryToBlame(sessions iter.Seq[*Session]) *delivery {
	var only, suspect *delivery
	count := 0
	for s := range sessions {
		open := s.unacked.open()
		for i := range open {
			d := &open[i]
			if d.settled || !d.sent || d.timedOut {
				continue
			}
			only, count = d, count+1
			if d.suspect && (suspect == nil || d.since < suspect.since) {
				suspect = d
			}
		}
	}
	if count == 1 {
		return only
	}
	return suspect
}

// lostSettlement is the settlement of a delivery whose consumer has died or hung.
func lostSettlement(d, blamed *delivery) Settlement {
	if d == blamed {
		return Settlement{Outcome: Requeue, failure: lostAlone}
	}
	return Settlement{Outcome: Requeue, failure: lostShared}
}

// fail counts a delivery that came back, and redelivers or dead-letters the message.
func (h *host) fail(q *Queue, e *queue.Entry, how failure, by settler) {
	e.Redelivered = true
	if e.Failures < math.MaxUint16 {
		e.Failures++
		if how == lostShared {
			e.SharedFailures++
		}
	}
	q.totals.Requeued++
	onFailure, counted := h.failurePolicy(q, by.user), int(e.Failures)
	if how == requeuedByConsumer && e.Failures < math.MaxUint16 {
		counted -= int(e.SharedFailures)
	}
	limit := ptr.Or(onFailure.MaxDeliveries, 0)
	// A dead-letter queue has nowhere further to send what keeps failing.
	if how != lostShared && limit > 0 && counted >= limit && h.config.DeadLetterTargetOf(&q.Definition, &q.rules, onFailure, policy.Undeliverable, by.mustKeep).To != q.Destination() {
		h.scheduleDeadLetter(q, e, task{reason: policy.Undeliverable, user: by.user, mustKeep: by.mustKeep})
		return
	}
	if delay := onFailure.Delay(int(e.Failures)); delay > 0 {
		e.Due = h.now.Add(delay).UnixMilli() + 1
	}
	h.journal.Update(q.id, &e.Entry)
	state := h.waitingState(q, &e.Entry)
	if state == queue.Ready && how == requeuedByConsumer && q.rules.Quorum && limit == 0 {
		q.SendToBack(e) // as in RabbitMQ: with no limit to end it, it would hold up the others for ever
	} else {
		q.Set(e, state)
	}
}

// A consumer that does nothing but requeue messages which have failed loopFailures times gets nothing for
// a while. The wait doubles up to maxLoopBackoff. The messages keep their places, and other consumers can have them.
const (
	loopFailures   = 10
	maxLoopBackoff = time.Second
)

// A requeueLoop is how far one consumer is into that.
type requeueLoop struct {
	backoff      time.Duration // the last wait
	backoffTimer *time.Timer   // set during a wait
	released     int           // redelivered messages that it has released since it last finished one
}

// loops reports whether a settlement is one more turn of a loop. A release counts no failure, so the consumer counts those.
func (c *Consumer) loops(e *queue.Entry, settlement Settlement) bool {
	if settlement.Outcome == Release {
		return e.Redelivered && settlement.Delay == 0 && !c.session.conn.options.Internal
	}
	return settlement.failure == requeuedByConsumer && e.Failures >= loopFailures
}

// noteSettlement follows what a consumer has said of an entry.
func (c *Consumer) noteSettlement(e *queue.Entry, settlement Settlement) {
	switch {
	case settlement.Outcome == Ack || settlement.Outcome == Reject:
		c.backoff, c.released = 0, 0
	case settlement.Outcome == Release && e.Redelivered && c.released < loopFailures:
		c.released++
	case c.loops(e, settlement) && c.backoffTimer == nil && !c.cancelled:
		h := c.session.conn.host
		c.backoff = min(cmp.Or(2*c.backoff, time.Millisecond), maxLoopBackoff)
		c.backoffTimer = time.AfterFunc(c.backoff, func() {
			h.lock()
			defer h.mu.Unlock()
			c.backoffTimer = nil
			if !c.cancelled {
				c.wake()
				h.flush()
			}
		})
	}
}

// TimeOut takes back deliveries that the client has held for longer than its protocol allows.
// They have failed together, as those of a worker that hangs do.
func (s *Session) TimeOut(tags []uint64) {
	s.enter()
	defer s.leave()
	blamed := deliveryToBlame(s.asSequence)
	for _, tag := range tags {
		if d := s.unacked.withTag(tag); d != nil && !d.inTransaction {
			s.settle(d, new(lostSettlement(d, blamed)))
		}
	}
}

// timeOutDeliveries takes back what consumers have held for longer than ack_timeout. The late settlement
// is then accepted, and does nothing. x-consumer-timeout does the same, but closes an AMQP channel, as RabbitMQ does.
func (s *Session) timeOutDeliveries() {
	h := s.conn.host
	var blamed *delivery
	looked := false
	open := s.unacked.open()
	for i := range open {
		d := &open[i]
		q := cmp.Or(d.queue, d.stream())
		if q == nil || !d.sent || d.inTransaction || d.timedOut {
			continue
		}
		rules, heldFor := &q.rules, h.broker.uptime()-time.Duration(d.since)*time.Millisecond
		overdue := rules.ConsumerTimeout > 0 && heldFor >= rules.ConsumerTimeout
		if overdue && s.conn.options.Declares {
			s.closeWith(refusal.New(refusal.Invalid, "delivery acknowledgement on channel %d timed out. Timeout value used: %d ms, from x-consumer-timeout of queue '%s'",
				s.Number, rules.ConsumerTimeout.Milliseconds(), q.Name))
			return
		}
		if d.queue == nil || !overdue && (rules.AckTimeout == 0 || heldFor < rules.AckTimeout) {
			continue
		}
		if !looked {
			blamed, looked = deliveryToBlame(s.asSequence), true
		}
		s.applyOutcome(d, lostSettlement(d, blamed))
		s.conn.releaseSuspect(d)
		d.timedOut, s.unacked.anyTimedOut = true, true
		h.markDirty(d.queue)
	}
}
