package broker

import (
	"cmp"
	"math"

	"github.com/sluicemq/sluice/core/internal/store"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/queue"
	"github.com/sluicemq/sluice/core/refusal"
	"github.com/sluicemq/sluice/core/selector"
	"github.com/sluicemq/sluice/core/stream"
)

// A logReader is what a topicReader and a streamReader have in common. Old and new messages come from
// the one log, so there is no moment of going live at which one could be missed. Its deliveries name
// no entry, so settling one only makes room for the next.
type logReader struct {
	consumer *Consumer
	log      *stream.Log
	store    store.Store // that has the log
	position uint64      // of the last entry that it has passed
}

// Position returns the position, or for a stream the offset, from which a consumer with an offset goes on.
func (c *Consumer) Position() uint64 {
	c.session.enter()
	defer c.session.leave()
	if r, _ := c.reader.(*streamReader); r != nil {
		return r.offset
	}
	if r, _ := c.reader.(*topicReader); r != nil && !r.gap {
		return r.position + 1
	}
	return 1 // so that it is told of the gap again
}

func (r *logReader) Position() uint64            { return r.position }
func (r *logReader) Wake()                       { r.consumer.wake() }
func (r *logReader) source() message.Destination { return r.store.Destination() }

func (r *logReader) hasMore() bool { return r.consumer.hasRoom() && r.log.Next(r.position) != nil }

// advance shows offer each entry that there is room for, and reports whether it has reached the end
// of the log. offer returns false if it cannot yet decide on the entry.
func (r *logReader) advance(search *messageSearch, offer func(*queue.Entry, *messageSearch) bool) bool {
	c := r.consumer
	for e := r.log.Next(r.position); e != nil; e = r.log.Next(r.position) {
		search.left--
		if search.left <= 0 || !c.hasRoom() {
			c.awaitRoom()
			return false
		}
		reserved := c.session.conn.reserveMemory(c, c, int(e.BodySize))
		if !reserved {
			return false
		}
		decided := offer(e, search)
		if !decided {
			return false
		}
		r.position = e.ID
	}
	return true
}

// open returns an entry's message, or nil if it is not for this consumer. position is what the consumer knows the entry by.
func (r *logReader) open(e *queue.Entry, position uint64, search *messageSearch) (data []byte, decided bool) {
	c, conn := r.consumer, r.consumer.session.conn
	data = r.log.Entries().ReadInOrder(&c.ahead, e)
	if data == nil {
		search.missing = e.Ref
		return nil, false
	}
	if message.Sealed(data) {
		search.left -= len(data) >> 10
	}
	data, search.Visibility = conn.host.decrypter.Open(&conn.reader, r.store, data)
	if search.Err != nil || c.exposes(&search.Visibility) {
		c.revoke(refusal.New(refusal.Locked, "position %d of %s cannot be delivered: %v", position, r.source(), cmp.Or(search.Err, errClearLink)))
		return nil, false
	}
	return data, true
}

// wants applies the consumer's selector.
func (r *logReader) wants(e *queue.Entry, data []byte, search *messageSearch) (matches, decided bool) {
	c, h := r.consumer, r.consumer.session.conn.host
	if c.earlySelector() == nil {
		return true, true
	}
	matches, decided = h.selects(c.selector, selector.Subject{ID: e.ID, Deliveries: 1}, data, &c.slowMatch, search)
	if !decided {
		h.startSlowMatch(c)
	}
	return matches && decided, decided
}

func (r *logReader) deliver(e *queue.Entry, position uint64, data []byte, search *messageSearch) {
	c, s, h := r.consumer, r.consumer.session, r.consumer.session.conn.host
	id := h.journal.NextID()
	d := s.unacked.add(id)
	d.consumer, d.auto, d.since = c, c.autoAck, h.uptime.Milliseconds()
	c.countDelivery()
	s.conn.traffic.Count(false, c.autoAck, false)

	event := s.conn.beginMessage()
	event.Kind, event.Session, event.Consumer, event.Tag, event.barrier = Delivery, s, c, d.tag, r.store.SyncPosition()
	event.ID, event.Positioned, event.Position, event.Data, event.Protection = id, true, position, data, Protection{search.Sealer}
	if c.selector != nil {
		event.about = &selector.Subject{ID: e.ID, Deliveries: 1}
	}
	s.conn.endMessage(e.Ref.Page)
	if h.history.FollowsAny() {
		h.history.Read(r.store, e, id, &s.conn.client)
	}
}

// interrupt ends the reader of a log at a message that was put off, so that it can come back there and miss nothing.
func (c *Consumer) interrupt(position uint64, why string) {
	s := c.session
	s.conn.withdraw(func(e *Event) bool { return e.Consumer == c })
	s.eachDelivery(math.MaxUint64, atOnce, func(d *delivery) {
		if d.consumer == c && !d.sent {
			s.forgetDelivery(d)
		}
	})
	c.revoke(refusal.New(refusal.Full, "position %d of %s cannot be delivered now: %s", position, c.Queue(), why))
}
