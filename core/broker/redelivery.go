package broker

import (
	"cmp"
	"iter"
	"math"
	"time"

	"github.com/sluicemq/sluice/core/queue"
)

// When a worker dies or hangs, every delivery that it holds fails, but one message at most was the
// cause. So a failure that a message shares with others does not make it a dead letter. Once such
// a message is on its last delivery it is a suspect. A connection gets one suspect at a time,
// and if it is lost again while it holds one, that one is to blame.

// maxTrial is how long a suspect may keep the next from a connection. One that holds messages for longer,
// as a worker does with those that it has scheduled, gets them all from then on, and the oldest is blamed.
const maxTrial = 30 * time.Second

// trials are a connection's suspects.
type trials struct {
	held    int
	since   time.Duration // in uptime
	waiting map[*Consumer]struct{}
	givenUp bool
}

// A failure says how a delivery came back.
type failure uint8

const (
	refused    failure = iota // the consumer said so
	lostAlone                 // the consumer died or hung, and the message is to blame
	lostShared                // it did so with others in hand
)

func (h *host) isSuspect(q *line, e *queue.Entry, user string) bool {
	if e.SharedFailures == 0 {
		return false
	}
	limit := valueOr(h.policy(q, user).MaxDeliveries, 0)
	return limit > 0 && int(e.Failures)+1 >= limit
}

// mustWait reports whether an entry is a suspect for which the consumer's connection is not free yet.
func (c *Consumer) mustWait(e *queue.Entry) bool {
	conn := c.session.conn
	t := &conn.trials
	if t.held == 0 || t.givenUp || !conn.host.isSuspect(c.queue, e, conn.options.User.Name()) {
		return false
	}
	if t.waiting == nil {
		t.waiting = map[*Consumer]struct{}{}
	}
	t.waiting[c] = struct{}{}
	return true
}

func (c *Conn) beginTrial(d *held) {
	d.suspect = true
	c.trials.held++
	c.trials.since = c.host.broker.uptime()
}

func (c *Conn) endTrial(d *held) {
	if d.suspect {
		d.suspect = false
		c.trials.held--
		c.trials.wake()
	}
}

func (c *Conn) timeOutTrial() {
	if t := &c.trials; len(t.waiting) > 0 && c.host.broker.uptime()-t.since >= maxTrial {
		t.givenUp = true
		t.wake()
	}
}

func (t *trials) wake() {
	for c := range t.waiting {
		c.wake()
	}
	t.waiting = nil
}

// culprit returns the delivery that is to blame if the sessions are lost: the only one that they
// hold, or else the oldest suspect. It may be nil.
func culprit(sessions iter.Seq[*Session]) *held {
	var only, suspect *held
	count := 0
	for s := range sessions {
		open := s.unacked.open()
		for i := range open {
			d := &open[i]
			if d.queue == nil || !d.taken || d.lapsed {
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

// lost is the settlement of a delivery whose consumer has died or hung.
func lost(d, culprit *held) Settlement {
	if d == culprit {
		return Settlement{Outcome: Requeue, failure: lostAlone}
	}
	return Settlement{Outcome: Requeue, failure: lostShared}
}

// fail counts a delivery that came back, and redelivers or dead-letters the message.
func (h *host) fail(q *line, e *queue.Entry, how failure, by settler) {
	e.Redelivered = true
	if e.Failures < math.MaxUint16 {
		e.Failures++
		if how == lostShared {
			e.SharedFailures++
		}
	}
	q.totals.Requeued++
	policy, counted := h.policy(q, by.user), int(e.Failures)
	if how == refused && e.Failures < math.MaxUint16 {
		counted -= int(e.SharedFailures)
	}
	limit := valueOr(policy.MaxDeliveries, 0)
	// A dead-letter queue has nowhere further to send what keeps failing.
	if how != lostShared && limit > 0 && counted >= limit && h.graveOf(q, policy, Undeliverable, by.keep).to != q.destination() {
		h.condemn(q, e, chore{reason: Undeliverable, user: by.user, keep: by.keep})
		return
	}
	if delay := policy.delay(int(e.Failures)); delay > 0 {
		e.Due = h.now.Add(delay).UnixMilli() + 1
	}
	h.journal.Update(q.id, &e.Entry)
	state := h.schedule(q, &e.Entry)
	if state == queue.Ready && how == refused && q.rules.quorum && limit == 0 {
		q.SendToBack(e) // as in RabbitMQ: with no limit to end it, it would hold up the others for ever
	} else {
		q.Set(e, state)
	}
}

// A consumer that does nothing but requeue messages which have failed loopFailures times gets nothing for
// a while. The wait doubles up to maxLoopRest. The messages keep their places, and other consumers can have them.
const (
	loopFailures = 10
	maxLoopRest  = time.Second
)

// loops reports whether a settlement is one more turn of a loop. A release counts no failure, so the consumer counts those.
func (c *Consumer) loops(e *queue.Entry, settlement Settlement) bool {
	if settlement.Outcome == Release {
		return e.Redelivered && settlement.Delay == 0 && !c.session.conn.options.Internal
	}
	return settlement.failure == refused && e.Failures >= loopFailures
}

// noteSettlement follows what a consumer has said of an entry.
func (c *Consumer) noteSettlement(e *queue.Entry, settlement Settlement) {
	switch {
	case settlement.Outcome == Ack || settlement.Outcome == Reject:
		c.rest, c.released = 0, 0
	case settlement.Outcome == Release && e.Redelivered && c.released < loopFailures:
		c.released++
	case c.loops(e, settlement) && c.resting == nil && !c.cancelled:
		h := c.session.conn.host
		c.rest = min(cmp.Or(2*c.rest, time.Millisecond), maxLoopRest)
		c.resting = time.AfterFunc(c.rest, func() {
			h.lock()
			defer h.mu.Unlock()
			c.resting = nil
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
	blamed := culprit(s.alone)
	for _, tag := range tags {
		if d := s.unacked.withTag(tag); d != nil && !d.claimed {
			s.settle(d, lost(d, blamed))
		}
	}
}

// timeOutDeliveries takes back what consumers have held for longer than ack_timeout. The late settlement
// is then accepted, and does nothing. x-consumer-timeout does the same, but closes an AMQP channel, as RabbitMQ does.
func (s *Session) timeOutDeliveries() {
	h := s.conn.host
	var blamed *held
	looked := false
	open := s.unacked.open()
	for i := range open {
		d := &open[i]
		if d.queue == nil || !d.taken || d.claimed || d.lapsed {
			continue
		}
		rules, heldFor := &d.queue.rules, h.broker.uptime()-time.Duration(d.since)*time.Millisecond
		overdue := rules.consumerTimeout > 0 && heldFor >= rules.consumerTimeout
		if overdue && s.conn.options.Declares {
			s.expel(refuse(Invalid, "delivery acknowledgement on channel %d timed out. Timeout value used: %d ms, from x-consumer-timeout of queue '%s'",
				s.Number, rules.consumerTimeout.Milliseconds(), d.queue.name))
			return
		}
		if !overdue && (rules.ackTimeout == 0 || heldFor < rules.ackTimeout) {
			continue
		}
		if !looked {
			blamed, looked = culprit(s.alone), true
		}
		s.conclude(d, lost(d, blamed))
		s.conn.endTrial(d)
		d.lapsed, s.unacked.lapses = true, true
		h.markDirty(d.queue)
	}
}
