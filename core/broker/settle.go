package broker

import (
	"cmp"
	"math"
	"time"

	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/core/queue"
	"github.com/sluicemq/sluice/core/refusal"
)

// Outcome is what a consumer says of a delivery.
type Outcome uint8

const (
	// Ack removes the message.
	Ack Outcome = iota
	// Requeue returns it to its old place, and counts as a failed delivery.
	Requeue
	// Release returns it without counting.
	Release
	// Reject dead-letters it.
	Reject
	// Recover is AMQP's basic.recover: Requeue on a quorum queue, and Release on any other.
	Recover
)

// A Settlement names deliveries and their outcome.
type Settlement struct {
	// Tag or else ID, from the Event, names the delivery.
	Tag, ID uint64
	// Multiple adds the session's earlier deliveries, or with no Tag and no ID, all.
	Multiple bool
	Outcome  Outcome
	// Delay keeps a released message from consumers for that long.
	Delay time.Duration
	// Reason, by default Rejected, and Detail go into a rejected message's dead letter.
	Reason policy.Reason
	Detail string

	failure failure
}

// Settle acts on deliveries. For a Cumulative consumer any outcome covers that
// consumer's earlier deliveries too. An unknown delivery is Invalid. It lets go of the lock if they are thousands.
func (s *Session) Settle(settlement Settlement) error { return s.SettleRun(settlement, 1) }

// SettleRun is Settle for count tags in a row, from the settlement's on, in one turn with the lock. It stops at an error.
func (s *Session) SettleRun(settlement Settlement, count int) error {
	h := s.conn.host
	h.mu.Lock()
	s.entered = h.journal.Mark()
	defer s.leave()
	// Reading the clock is a good part of an acknowledgement's cost, and it seldom needs the time.
	if settlement.Outcome != Ack || h.history.Tracking() || len(h.quickTasks) > 0 {
		h.readClock()
	}
	settle := func(d *delivery) { s.settle(d, &settlement) }
	for range count {
		if err := s.each(&settlement, inSlices, settle); err != nil {
			return err
		}
		settlement.Tag++
	}
	return nil
}

// each visits the deliveries that a settlement names, oldest first. With inSlices it may let go of the lock.
func (s *Session) each(settlement *Settlement, how walk, visit func(*delivery)) error {
	if err := s.ended(); err != nil {
		return err
	}
	var named *delivery
	switch {
	case settlement.Tag != 0:
		named = s.unacked.withTag(settlement.Tag)
	case settlement.ID != 0:
		named = s.unacked.withID(settlement.ID)
	case settlement.Multiple:
		s.eachOpen(math.MaxUint64, nil, how, visit)
		return nil
	}
	switch {
	case (named == nil || named.inTransaction || named.auto) && settlement.ID == 0:
		return refusal.New(refusal.Invalid, "unknown delivery tag %d", settlement.Tag)
	case named == nil || named.inTransaction || named.auto:
		return refusal.New(refusal.Invalid, "message %d is not awaiting an acknowledgement from this connection", settlement.ID)
	case settlement.Multiple:
		s.eachOpen(named.tag, nil, how, visit)
	case named.consumer != nil && named.consumer.cumulative:
		s.eachOpen(named.tag, named.consumer, how, visit)
	default:
		visit(named)
	}
	return nil
}

// eachOpen leaves out what is still in the outbox: the client cannot mean that. With inSlices it may let go of the lock.
func (s *Session) eachOpen(upTo uint64, of *Consumer, how walk, visit func(*delivery)) {
	s.eachDelivery(upTo, how, func(d *delivery) {
		if d.sent && !d.inTransaction && (of == nil || d.consumer == of) {
			visit(d)
		}
	})
}

// A walk says whether going through a session's deliveries may let go of the lock.
type walk bool

const atOnce, inSlices walk = false, true

// eachDelivery visits the session's deliveries up to a tag, whatever state they are in.
// With inSlices it may let go of the lock.
func (s *Session) eachDelivery(upTo uint64, how walk, visit func(*delivery)) {
	upTo = min(upTo, s.unacked.lastTag)
	open := s.unacked.between(0, upTo)
	if how == inSlices && len(open) > sliceSize {
		resume := s.suspendQueues(open)
		defer resume()
	}
	for len(open) > 0 {
		last := how == atOnce || len(open) <= sliceSize
		if !last {
			open = open[:sliceSize]
		}
		for i := range open {
			if !open[i].settled {
				visit(&open[i])
			}
		}
		if last {
			break
		}
		done := open[len(open)-1].tag
		s.conn.host.yieldLock()
		open = s.unacked.between(done, upTo)
	}
}

// suspendQueues keeps any message from overtaking one that is about to come back. It is for
// the queues of those deliveries, and of all that the connection's other closing sessions hold.
func (s *Session) suspendQueues(deliveries []delivery) (resume func()) {
	queues := map[*Queue]struct{}{}
	addQueuesOf(deliveries, queues)
	for other := range s.conn.sessions {
		if other.closed && other != s {
			addQueuesOf(other.unacked.open(), queues)
		}
	}
	for q := range queues {
		q.suspended++
	}
	return func() {
		for q := range queues {
			q.suspended--
			s.conn.host.markDirty(q)
		}
	}
}

func addQueuesOf(deliveries []delivery, queues map[*Queue]struct{}) {
	var last *Queue
	for i := range deliveries {
		if q := deliveries[i].queue; q != nil && q != last {
			queues[q], last = struct{}{}, q
		}
	}
}

// markSent is called as a delivery leaves the outbox.
func (s *Session) markSent(tag uint64) {
	d := s.unacked.withTag(tag)
	if d == nil {
		return
	}
	d.sent = true
	if d.auto {
		j := s.conn.host.journal
		before := j.Mark()
		s.settle(d, &Settlement{})
		if j.Mark() != before {
			s.conn.settled = j.Tail()
			s.conn.await(j.Tail())
		}
	}
}

func (s *Session) settle(d *delivery, settlement *Settlement) {
	if settlement.Outcome == Ack && !d.auto {
		s.countAck(cmp.Or(d.queue, d.stream()))
	}
	if !d.timedOut && d.queue != nil {
		s.applyOutcome(d, *settlement)
	} else if q := d.stream(); q != nil && settlement.Outcome == Ack {
		q.totals.Acknowledged++
	}
	s.forgetDelivery(d)
}

// forgetDelivery takes a delivery off the session's hands.
func (s *Session) forgetDelivery(d *delivery) {
	h, q := s.conn.host, d.queue
	if c := d.consumer; c != nil && !d.auto {
		if s.inFlight == s.prefetch {
			for _, each := range s.consumers {
				each.wake()
			}
		}
		c.inFlight--
		s.inFlight--
		c.wake()
	}
	s.conn.releaseSuspect(d)
	s.unacked.drop(d)
	if q != nil {
		h.markDirty(q)
	}
}

// applyOutcome gives the entry behind a delivery its outcome, unless it has been deleted.
func (s *Session) applyOutcome(d *delivery, settlement Settlement) {
	switch {
	case settlement.Outcome == Recover && d.queue.rules.Quorum:
		settlement.Outcome = Requeue
	case settlement.Outcome == Recover:
		settlement.Outcome = Release
	}
	if e := d.entry(); e != nil {
		if d.consumer != nil {
			d.consumer.noteSettlement(e, settlement)
		}
		s.conn.host.applyOutcome(d.queue, e, settlement, settler{s.conn.options.User.Name(), s.conn.options.Internal, d.sent, s.conn.options.Sink})
	}
}

// A settler is who had a delivery.
type settler struct {
	user     string
	mustKeep bool   // its dead letters may not be discarded
	received bool   // the delivery left the outbox
	sink     string // for a flow, where it sends
}

func (h *host) applyOutcome(q *Queue, e *queue.Entry, settlement Settlement, by settler) {
	if (settlement.Outcome == Requeue || settlement.Outcome == Release) && !by.mustKeep && q.rules.WhenFull == policy.DropOldest {
		q.mayOverflow = true
	}
	switch {
	case settlement.Outcome == Ack:
		if settlement.Reason == policy.Filtered {
			h.dropped[policy.Filtered]++
		}
		q.totals.Acknowledged++
		if h.history.FollowsAny() {
			h.history.Acknowledged(q, e, by.user, by.sink)
		}
		h.remove(q, e)
	case settlement.Outcome == Reject:
		h.history.Rejected(q, e, by.user)
		h.scheduleDeadLetter(q, e, task{reason: cmp.Or(settlement.Reason, policy.Rejected), detail: settlement.Detail, user: by.user, mustKeep: by.mustKeep})
	case settlement.Outcome == Requeue && by.received:
		h.history.Returned(q, e, by.user)
		h.fail(q, e, settlement.failure, by)
	default:
		h.history.Released(q, e, by.user, settlement.Delay)
		e.Redelivered = e.Redelivered || by.received
		if settlement.Delay > 0 {
			e.Due = h.now.Add(settlement.Delay).UnixMilli()
			h.journal.Update(q.id, &e.Entry)
		}
		q.Set(e, h.waitingState(q, &e.Entry))
	}
}
