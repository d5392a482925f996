package broker

import (
	"cmp"
	"math"

	"github.com/sluicemq/sluice/core/history"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/queue"
	"github.com/sluicemq/sluice/core/refusal"
	"github.com/sluicemq/sluice/core/selector"
	"github.com/sluicemq/sluice/core/stream"
)

// A logReader sends a consumer what a topic retains. Old and new messages come from the one
// log, so there is no moment of going live at which one could be missed. Its deliveries name
// no entry, so settling one only makes room for the next.
type logReader struct {
	consumer *Consumer
	log      *history.Log
	position uint64 // of the last entry that it has passed
	gap      bool   // it has yet to be told that it has missed messages
}

// readLog makes c a reader of a topic's log, from options.From on.
func (c *Consumer) readLog(options SubscribeOptions) error {
	s, h := c.session, c.session.conn.host
	if options.Name != "" || options.Durable || options.Browse {
		return refusal.New(refusal.Invalid, "a subscription from an offset cannot be named, durable or a browser; to go on later, give the last position plus one")
	}
	l, err := h.history.OpenFor(&s.conn.rights, history.Key{Record: history.Retain, Of: options.Source})
	if l == nil {
		return cmp.Or[error](err, refusal.New(refusal.NotFound, "%s retains no messages; give it the setting retain", options.Source))
	}
	r := &logReader{consumer: c, log: l}
	r.position, r.gap = l.Locate(options.From, h.now)
	if r.gap {
		h.log.Warn("a subscriber goes on from a position that is no longer retained", "topic", l.Of, "user", s.conn.options.User.Name(), "position", options.From.Position())
	}
	c.browsing, c.selector = true, options.Selector
	c.attachReader(r)
	l.Attach(r)
	return nil
}

// Position returns the position from which a consumer with an offset goes on.
func (c *Consumer) Position() uint64 {
	c.session.enter()
	defer c.session.leave()
	if r, _ := c.reader.(*logReader); r != nil && !r.gap {
		return r.position + 1
	}
	return 1 // so that it is told of the gap again
}

func (r *logReader) Position() uint64            { return r.position }
func (r *logReader) Wake()                       { r.consumer.wake() }
func (r *logReader) source() message.Destination { return r.log.Of }
func (r *logReader) close()                      { r.log.Detach(r) }
func (r *logReader) recheck()                    { r.Review() }

func (r *logReader) hasMore() bool { return r.consumer.hasRoom() && r.log.Next(r.position) != nil }

// Review ends a reader that may read no more. Once retention has ended, it is ended as it reaches the last message.
func (r *logReader) Review() {
	if r.log.Deleted {
		r.consumer.revoke(refusal.New(refusal.NotFound, "what %s retained has been discarded", r.log.Of))
	} else if err := r.log.NeedToRead(&r.consumer.session.conn.rights); err != nil {
		r.consumer.revoke(err)
	}
	r.Wake()
}

func (r *logReader) serve(search *messageSearch) {
	c, l := r.consumer, r.log
	if l.HasTrimmed(r.position) {
		c.revoke(refusal.New(refusal.NotFound, "the subscriber fell behind, and %s no longer retains what followed position %d", l.Of, r.position))
		return
	}
	for e := l.Next(r.position); e != nil; e = l.Next(r.position) {
		search.left--
		if search.left <= 0 || !c.hasRoom() {
			c.awaitRoom()
			return
		}
		reserved := c.session.conn.reserveMemory(c, c, int(e.BodySize))
		if !reserved {
			return
		}
		decided := r.offer(e, search)
		if !decided {
			return
		}
		r.position = e.ID
	}
	if l.Active() {
		l.Await(r)
	} else {
		c.revoke(refusal.New(refusal.NotFound, "%s no longer retains messages", l.Of))
	}
}

// offer sends an entry if the consumer may have it and wants it. It returns false if that cannot be decided yet.
func (r *logReader) offer(e *queue.Entry, search *messageSearch) bool {
	c, s, h := r.consumer, r.consumer.session, r.consumer.session.conn.host
	data := r.log.Entries().ReadInOrder(&c.ahead, e)
	if data == nil {
		search.missing = e.Ref
		return false
	}
	if message.Sealed(data) {
		search.left -= len(data) >> 10
	}
	data, search.Visibility = h.decrypter.Open(&s.conn.reader, r.log, data)
	if search.Err != nil || c.exposes(&search.Visibility) {
		c.revoke(refusal.New(refusal.Locked, "position %d of %s cannot be delivered: %v", e.ID, r.log.Of, cmp.Or(search.Err, errClearLink)))
		return false
	}
	subject := selector.Subject{ID: e.ID, Deliveries: 1}
	unreadable := h.decoded.Decode(data) // as no data is
	matches, known := unreadable == nil && r.log.MayShow(&s.conn.rights, &h.decoded), true
	if matches && c.earlySelector() != nil {
		matches, known = h.selects(c.selector, subject, data, &c.slowMatch, search)
	}
	if !known {
		h.startSlowMatch(c)
	}
	if !known || !matches {
		return known
	}
	if r.gap {
		r.gap, data = false, withGap(data)
	}
	event := Event{Kind: Delivery, Session: s, Consumer: c, ID: h.journal.NextID(), Position: e.ID, Data: data, Protection: Protection{search.Sealer}, barrier: r.log.AddedAt}
	if c.selector != nil {
		event.about = &subject
	}
	d := s.unacked.add(event.ID)
	d.consumer, d.auto, event.Tag = c, c.autoAck, d.tag
	c.countDelivery()
	s.conn.pushMessage(event, e.Ref.Page)
	h.history.Read(r.log, e, event.ID, &s.conn.client)
	return true
}

func withGap(data []byte) []byte {
	var m message.Message
	_ = m.Decode(data) // offer has decoded it
	m.Properties.Set(stream.GapProperty, message.Bool(true))
	return append(m.AppendHead(nil), m.Body...)
}

// interrupt ends a reader of retained messages at one that was put off, so that it can come back there and miss nothing.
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
