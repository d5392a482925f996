package broker

import (
	"cmp"

	"github.com/sluicemq/sluice/core/history"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/queue"
	"github.com/sluicemq/sluice/core/refusal"
	"github.com/sluicemq/sluice/core/stream"
)

// A topicReader sends a consumer what a topic retains.
type topicReader struct {
	logReader
	record *history.Log
	gap    bool // it has yet to be told that it has missed messages
}

// readTopic makes c a reader of a topic's log, from options.From on.
func (c *Consumer) readTopic(options SubscribeOptions) error {
	s, h := c.session, c.session.conn.host
	if options.Name != "" || options.Durable || options.Browse {
		return refusal.New(refusal.Invalid, "a subscription from an offset cannot be named, durable or a browser; to go on later, give the last position plus one")
	}
	l, err := h.history.OpenFor(&s.conn.rights, history.Key{Record: history.Retain, Of: options.Source})
	if l == nil {
		return cmp.Or[error](err, refusal.New(refusal.NotFound, "%s retains no messages; give it the setting retain", options.Source))
	}
	r := &topicReader{logReader: logReader{consumer: c, log: l.Log, store: l}, record: l}
	r.position, r.gap = l.Locate(options.From, h.now)
	if r.gap {
		h.log.Warn("a subscriber goes on from a position that is no longer retained", "topic", l.Of, "user", s.conn.options.User.Name(), "position", options.From.Position())
	}
	c.browsing, c.selector = true, options.Selector
	c.attachReader(r)
	l.Attach(r)
	return nil
}

func (r *topicReader) close()   { r.log.Detach(r) }
func (r *topicReader) recheck() { r.Review() }

// Review ends a reader that may read no more. Once retention has ended, it is ended as it reaches the last message.
func (r *topicReader) Review() {
	if r.record.Deleted {
		r.consumer.revoke(refusal.New(refusal.NotFound, "what %s retained has been discarded", r.record.Of))
	} else if err := r.record.NeedToRead(&r.consumer.session.conn.rights); err != nil {
		r.consumer.revoke(err)
	}
	r.Wake()
}

func (r *topicReader) serve(search *messageSearch) {
	c, l := r.consumer, r.record
	if l.HasTrimmed(r.position) {
		c.revoke(refusal.New(refusal.NotFound, "the subscriber fell behind, and %s no longer retains what followed position %d", l.Of, r.position))
		return
	}
	switch atEnd := r.advance(search, r.offer); {
	case !atEnd:
	case l.Active():
		l.Await(r)
	default:
		c.revoke(refusal.New(refusal.NotFound, "%s no longer retains messages", l.Of))
	}
}

// offer sends an entry if the consumer may have it and wants it. It returns false if that cannot be decided yet.
func (r *topicReader) offer(e *queue.Entry, search *messageSearch) bool {
	conn := r.consumer.session.conn
	data, decided := r.open(e, e.ID, search)
	if data == nil {
		return decided
	}
	if err := conn.host.decoded.Decode(data); err != nil || !r.record.MayShow(&conn.rights, &conn.host.decoded) {
		return true
	}
	matches, decided := r.wants(e, data, search)
	if !matches {
		return decided
	}
	if r.gap {
		r.gap, data = false, withGap(data)
	}
	r.deliver(e, e.ID, data, search)
	return true
}

func withGap(data []byte) []byte {
	var m message.Message
	_ = m.Decode(data) // offer has decoded it
	m.Properties.Set(stream.GapProperty, message.Bool(true))
	return append(m.AppendHead(nil), m.Body...)
}
