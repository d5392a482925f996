package broker

import (
	"cmp"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/refusal"
	"github.com/sluicemq/sluice/core/selector"
)

// An Offset is where in a topic's retained messages a subscriber begins. The zero
// value is the first.
type Offset struct {
	position   uint64
	time       time.Time
	ago        time.Duration
	last, next bool
}

// OffsetAt returns the offset of the first message from t or later.
func OffsetAt(t time.Time) *Offset { return &Offset{time: t} }

// OffsetProperty is RabbitMQ's name for a subscriber's offset and for a delivery's position.
// PullProperty names a subscriber's SubscribeOptions.Pull. GapProperty is set on the first
// delivery to one that gave a position from which not all is retained.
const (
	OffsetProperty = "x-stream-offset"
	PullProperty   = "x-pull"
	GapProperty    = "x-stream-gap"
)

var interval = regexp.MustCompile(`^(\d{1,9})([YMDdhms])$`)

const day = 24 * time.Hour

var intervalUnits = map[string]time.Duration{"Y": 365 * day, "M": 30 * day, "D": day, "d": day, "h": time.Hour, "m": time.Minute, "s": time.Second}

// ParseOffset reads RabbitMQ's forms of x-stream-offset, for AMQP and for STOMP, and RFC 3339 times.
func ParseOffset(text string) (*Offset, error) {
	switch text = strings.TrimSpace(text); text {
	case "first":
		return &Offset{}, nil
	case "last":
		return &Offset{last: true}, nil
	case "next":
		return &Offset{next: true}, nil
	}
	if n, err := strconv.ParseUint(strings.TrimPrefix(text, "offset="), 10, 63); err == nil {
		return &Offset{position: n}, nil
	}
	if seconds, ok := strings.CutPrefix(text, "timestamp="); ok {
		if n, err := strconv.ParseUint(seconds, 10, 36); err == nil {
			return OffsetAt(time.Unix(int64(n), 0)), nil
		}
	}
	if parts := interval.FindStringSubmatch(strings.TrimPrefix(text, "interval=")); parts != nil {
		n, _ := time.ParseDuration(parts[1] + "ns")
		unit := intervalUnits[parts[2]]
		return &Offset{ago: max(min(n, math.MaxInt64/unit)*unit, 1)}, nil
	}
	if t, err := time.Parse(time.RFC3339, text); err == nil {
		return OffsetAt(t), nil
	}
	return nil, refusal.New(refusal.Invalid, "%.60q is not an offset; write first, last, next, a position, timestamp=SECONDS, an RFC 3339 time, or an age such as 30m or 7D", text)
}

// locate returns the position beyond which a reader begins.
func (h *host) locate(q *Queue, from *Offset) uint64 {
	at := max(from.position, 1) - 1
	switch {
	case from.next:
		at = h.journal.LastID()
	case from.last:
		for e := range q.Before(journal.Key{ID: math.MaxUint64}) {
			if settled(e) {
				return e.ID - 1
			}
		}
	case from.ago != 0:
		at = h.before(q, h.now.Add(-from.ago))
	case !from.time.IsZero():
		at = h.before(q, from.time)
	}
	// As in RabbitMQ, an offset outside the log is its nearest end.
	return min(max(at, q.archive.trimmed), h.journal.LastID())
}

// readLog makes c a reader of what a topic retains. Old and new messages come from the
// one log, so there is no moment of going live at which one could be missed.
func (s *Session) readLog(c *Consumer, options SubscribeOptions) (*Queue, error) {
	h, k := s.conn.host, archiveKey{Retain, options.Source}
	if err := s.ended(); err != nil {
		return nil, err
	}
	if options.Name != "" || options.Durable || options.Browse {
		return nil, refusal.New(refusal.Invalid, "a subscription from an offset cannot be named, durable or a browser; to go on later, give the last position plus one")
	}
	if err := k.check(); err != nil {
		return nil, err
	}
	if err := s.conn.mayConsult(k); err != nil {
		return nil, err
	}
	q := h.archiveOf(Retain, k.of)
	if q == nil {
		return nil, refusal.New(refusal.NotFound, "%s retains no messages; give it the setting retain", k.of)
	}
	c.browsing, c.selector, c.at = true, options.Selector, journal.Key{ID: h.locate(q, options.From)}
	if from := options.From.position; from != 0 && from <= q.archive.trimmed {
		c.gap = true
		h.log.Warn("a subscriber goes on from a position that is no longer retained", "topic", k.of, "user", s.conn.options.User.Name(), "position", from)
	}
	return q, nil
}

// Position returns the position from which a consumer with an offset goes on.
func (c *Consumer) Position() uint64 {
	c.session.enter()
	defer c.session.leave()
	if c.gap {
		return 1 // so that it is told again
	}
	return c.at.ID + 1
}

// replay sends a reader as much as it has room for. Its deliveries name no entry, so
// settling one only makes room for the next.
func (h *host) replay(c *Consumer, search *scan) {
	q, s := c.queue, c.session
	if c.at.ID < q.archive.trimmed {
		c.revoke(refusal.New(refusal.NotFound, "the subscriber fell behind, and %s no longer retains what followed position %d", q.archive.of, c.at.ID))
		return
	}
	for e := q.after(c.at.ID); e != nil; e = q.after(c.at.ID) {
		if search.left--; search.left <= 0 || !c.hasRoom() {
			return
		}
		data := h.journal.Bytes(e.Ref)
		if data == nil {
			search.missing = e.Ref
			return
		}
		if data = s.conn.decryptFor(q, data, search); search.err != nil || c.exposes(&search.visibility) {
			c.revoke(refusal.New(refusal.Locked, "position %d of %s cannot be delivered: %v", e.ID, q.archive.of, cmp.Or(search.err, errClearLink)))
			return
		}
		matches, known := data != nil && h.decoded.Decode(data) == nil && s.conn.mayHearOld(q, &h.decoded), true
		if matches && c.earlySelector() != nil {
			matches, known = h.selects(c.selector, selector.Subject{ID: e.ID, Deliveries: 1}, data, &c.slowMatch, search)
		}
		if !known {
			h.startSlowMatch(c)
			return
		}
		if c.at.ID = e.ID; !matches {
			continue
		}
		if c.gap {
			c.gap, data = false, withGap(data)
		}
		event := Event{Kind: Delivery, Session: s, Consumer: c, ID: h.journal.NextID(), Position: e.ID, Data: data, Protection: search.Protection, barrier: q.lastPut}
		if c.selector != nil {
			event.about = &selector.Subject{ID: e.ID, Deliveries: 1}
		}
		event.Tag = s.unacked.add(delivery{id: event.ID, queue: q, consumer: c, auto: c.autoAck})
		if c.credit--; !c.autoAck {
			c.inFlight++
			s.inFlight++
		}
		s.conn.pushMessage(event, e.Ref.Page)
		if j := q.followed[e.ID]; j != nil {
			h.note(j, Stage{Event: "delivered", At: q.archive.of.String(), ID: event.ID, Detail: "from the retained messages"}.by(s.conn))
		}
	}
	if !q.archive.active() {
		c.revoke(refusal.New(refusal.NotFound, "%s no longer retains messages", q.archive.of))
	}
}

func withGap(data []byte) []byte {
	var m message.Message
	_ = m.Decode(data) // replay has decoded it
	m.Properties.Set(GapProperty, message.Bool(true))
	return append(m.AppendHead(nil), m.Body...)
}

// mayHearOld checks a retained message's own topic, which may be a descendant of the log's.
func (c *Conn) mayHearOld(q *Queue, m *message.Message) bool {
	topic := message.Topic(m.Destination.Key) // whichever exchange it came through
	return topic == q.archive.of || c.rights.Can(access.Read, topic) || c.rights.Owns(topic)
}

// reviewReaders ends those who may read no more. Once retention has ended, the others
// are ended as they reach the last message.
func (h *host) reviewReaders(q *Queue) {
	for _, c := range slices.Clone(q.browsers) {
		if q.Deleted {
			c.revoke(refusal.New(refusal.NotFound, "what %s retained has been discarded", q.archive.of))
		} else if err := c.session.conn.mayConsult(q.archive.archiveKey); err != nil {
			c.revoke(err)
		}
	}
	h.markDirty(q)
}
