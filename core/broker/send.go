package broker

import (
	"hash/fnv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/sluicemq/sluice/core/community"
	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/queue"
)

// maxHead bounds a message's encoded headers and properties. It is above what a
// frame's 64 KiB of headers can come to.
const maxHead = 256 << 10

// Send accepts a message for m.Destination, and reports whether any queue was
// there for it. It sets the hub's fields in m. It blocks only while the disk is
// behind, which includes writing a large body.
func (s *Session) Send(m *message.Message) (routed bool, err error) { return s.SendOnce(m, Once{}) }

// SendOnce is Send, but does nothing if a send of that name has been accepted.
func (s *Session) SendOnce(m *message.Message, once Once) (routed bool, err error) {
	if community.Governs(m.Destination) {
		return s.sendToCommunity(m, once)
	}
	return s.send(m, once)
}

func (s *Session) send(m *message.Message, once Once) (routed bool, err error) {
	c, h := s.conn, s.enter()
	defer s.leave()
	if err := s.ended(); err != nil {
		return false, err
	}
	if repeat, err := once.check(c); repeat || err != nil {
		return repeat, err
	}
	if err := c.admit(len(m.Body)); err != nil {
		return false, err
	}
	if err := c.prepare(m); err != nil {
		return false, err
	}
	targets := c.routeSlowly(m)
	defer c.forgetVerdicts(m)
	if err := s.ended(); err != nil {
		return false, err
	}
	if c.meetsSteps(m.Destination, targets) && !h.repeated(m) {
		return s.sendThroughSteps(m, once)
	}
	h.head = m.AppendHead(h.head[:0])
	content := journal.Content{Head: h.head, Body: m.Body}
	if err := h.checkHead(m, content.Head); err != nil {
		return false, err
	}
	if h.journal.Large(&content) {
		h.head = nil // others use the scratch space while the lock is let go
		defer h.journal.Unstage(&content)
		if err := s.stage(m, &content); err != nil {
			return false, err
		}
		if targets = h.route(m, c); c.meetsSteps(m.Destination, targets) && !h.repeated(m) {
			return s.sendThroughSteps(m, once) // they were configured meanwhile
		}
	}
	// Again, since the lock may have been let go.
	if repeat, err := once.check(c); err != nil {
		return false, err
	} else if repeat || h.repeated(m) {
		c.await(h.journal.Tail())
		return true, nil
	}
	if err := h.checkPaused(m.Destination, targets); err != nil {
		return false, err
	}
	if err := h.checkRoom(m, targets, false); err != nil {
		return false, err
	}
	h.journal.Begin()
	defer h.journal.End()
	h.history.sending.conn = c
	if err = h.accept(m, &content, targets); err == nil && (len(targets) > 0 || h.records(m.Destination)) {
		once.note(c, m)
	}
	h.history.sending.conn = nil
	return len(targets) > 0 || h.retains(m.Destination), err
}

func (s *Session) stage(m *message.Message, content *journal.Content) error {
	h := s.conn.host
	if err := h.stage(m, content); err != nil {
		return h.unavailable(err)
	}
	h.now = h.broker.options.Now()
	return s.ended()
}

// prepare checks a message, makes its queue if this is the first use, and stamps it.
func (c *Conn) prepare(m *message.Message) error {
	h, user := c.host, c.options.User.Name()
	if limit := h.broker.limits.Load().MaxMessageSize; int64(len(m.Body)) > limit {
		return refuse(TooLarge, "the message has %d bytes, and limits.max_message_size is %s", len(m.Body), humanize.IBytes(uint64(limit)))
	}
	if m.UserID != "" && m.UserID != user && !c.options.Internal {
		return refuse(Invalid, "user_id property set to '%s' but authenticated user was '%s'", m.UserID, user)
	}
	if len(m.Destination.Key) > message.MaxNameLength {
		return refuse(Invalid, "the routing key is over %d bytes", message.MaxNameLength)
	}
	// An AMQP server answers a STOMP request by using its reply-to as the key.
	if d := m.Destination; d.IsQueue() && strings.HasPrefix(d.Key, "/") && h.queues[d.Key] == nil && c.options.Declares {
		if named, err := message.ParseDestination(d.Key); err == nil {
			m.Destination = named
		}
	}
	m.Sender, m.Received, m.Seal = user, h.now, ""
	governed := community.Governs(m.Destination)
	if governed {
		if err := c.preparePost(m); err != nil {
			return err
		}
	} else if err := c.mayStore(m.Destination); err != nil {
		return c.undeliverable(m, NotWritable, err)
	}
	switch d := m.Destination; {
	case governed && d.IsTopic():
	case d.IsTopic() && reserved(d.Key) && !madeUp(d.Key) && !c.options.Internal:
		return refuse(Forbidden, "%s is reserved, as are all names that start with %s", d, message.ReservedPrefix)
	case !d.IsQueue():
		x := h.exchanges[d.Exchange]
		if x == nil {
			return c.undeliverable(m, DestinationDeleted, h.noExchange(d.Exchange))
		}
		if x.internal {
			return refuse(Forbidden, "cannot publish to internal exchange '%s' in vhost '%s'", x.name, h.name)
		}
		if ms, ok := integerProperty(m, "x-delay"); ok && x.delayed && ms > 0 {
			m.DeliverAt = h.now.Add(span(ms))
		}
	case h.queues[d.Key] != nil:
	case c.options.Declares || madeUp(d.Key):
		// Dropped and confirmed, as is a reply whose caller has gone.
		_ = c.undeliverable(m, DestinationDeleted, h.noQueue(d.Key))
	default:
		if err := c.create(d.Key); err != nil {
			return c.undeliverable(m, DestinationDeleted, err)
		}
	}
	c.noteSend(m.Destination)
	m.Serial = h.journal.NextID()
	return h.readSchedule(m)
}

// checkHead refuses what could be stored but not read back.
func (h *host) checkHead(m *message.Message, head []byte) error {
	if len(head) > maxHead {
		return refuse(TooLarge, "the message's headers and properties have %d bytes, and the limit is %d", len(head), maxHead)
	}
	for i := range m.Properties {
		if m.Properties[i].Value.Kind() >= message.KindArray {
			if h.decoded.Decode(head) != nil {
				return refuse(Invalid, "a property nests more than %d deep", message.MaxDepth)
			}
			break
		}
	}
	return nil
}

// over reports whether a queue would pass a limit with that much more.
func (q *line) over(more load) bool {
	if q.rules.maxMessages < 0 && q.rules.maxBytes < 0 {
		return false
	}
	count, bytes := q.Queued()
	return q.rules.maxMessages >= 0 && int64(count)+more.messages > q.rules.maxMessages ||
		q.rules.maxBytes >= 0 && bytes+more.bytes > q.rules.maxBytes
}

// full is over, once the consumers have had what they have room for.
func (h *host) full(q *line, more load) bool {
	if q.over(more) && len(q.consumers) > 0 {
		h.dispatch(q)
	}
	return q.over(more)
}

func (q *line) refuses() bool {
	return q.rules.whenFull != dropOldest && q.rules.whenFull != deadLetterNew
}

func queueFull(q *line) error {
	count, bytes := q.Queued()
	return refuse(Full, "%s is full: %d messages of %s are waiting", q.destination(), count, humanize.IBytes(uint64(bytes)))
}

// checkRoom refuses a message whole if one of its queues is full, so that sending
// it again repeats nothing. A transaction also adds up what its messages need.
func (h *host) checkRoom(m *message.Message, targets []*line, inTransaction bool) error {
	if len(targets) > journal.MaxPlaces {
		return refuse(TooLarge, "the message would go to %d queues, and the limit is %d", len(targets), journal.MaxPlaces)
	}
	_, post := community.ChannelOf(m.Destination)
	for _, q := range targets {
		if !q.refuses() || q.rules.alone && !inTransaction || post && h.spares(m, q) {
			continue
		}
		more := load{q.incoming.messages + 1, q.incoming.bytes + int64(len(m.Body))}
		if h.full(q, more) {
			q.totals.Refused++
			return queueFull(q)
		}
		if inTransaction {
			q.incoming = more
		}
	}
	return nil
}

// accept stores a sender's message and its de-duplication key together.
func (h *host) accept(m *message.Message, content *journal.Content, targets []*line) error {
	h.journal.Begin()
	defer h.journal.End()
	err := h.enqueue(m, content, targets, false)
	if err == nil && m.DedupKey != "" && (len(targets) > 0 || h.records(m.Destination)) {
		h.noteDedupKey(dedupHash(m))
	}
	return err
}

// enqueue puts a message on queues. The error is from a queue that refused it
// for itself alone. A dead letter is neither refused nor given an expiry.
func (h *host) enqueue(m *message.Message, content *journal.Content, targets []*line, dead bool) (refused error) {
	targets = h.spare(m, targets)
	h.protect(m, content, targets)
	entry := h.entryFor(m)
	h.places = h.places[:0]
	kept := targets[:0]
	for _, q := range targets {
		e := entry
		if !dead && (!h.approved || !q.refuses()) && q.rules.whenFull != dropOldest && h.full(q, load{1, int64(len(m.Body))}) {
			if q.refuses() {
				q.totals.Refused++
				if refused = queueFull(q); !q.rules.deadLetterRefused {
					continue
				}
			}
			e.Flags |= fateFlags(Overflow, false)
		}
		if e.Priority = q.rules.priority(m.Priority); !q.durable {
			e.Flags |= journal.Transient
		}
		if h.preparing != nil {
			e.Flags |= preparedFlag
		}
		if !dead && q.rules.ttl >= 0 {
			e.Expires = earlier(e.Expires, max(e.Due, h.now.UnixMilli())+q.rules.ttl.Milliseconds())
		}
		kept, h.places = append(kept, q), append(h.places, journal.Place{Queue: q.id, Entry: e})
	}
	recorded := h.history.on && (len(kept) > 0 || refused == nil)
	if recorded {
		h.journal.Begin()
		defer h.journal.End()
		kept = h.addCopies(m, content.Size(), kept)
	}
	if len(kept) == 0 {
		if recorded {
			h.recordPut(m, nil)
		}
		return refused
	}
	for i := range h.places {
		// Ids rise in the order of arrival; the serial serves as one if nothing came between.
		if h.places[i].Entry.ID = m.Serial; i > 0 || m.Serial != h.journal.LastID() || m.Serial == h.lastEntry {
			h.places[i].Entry.ID = h.journal.NextID()
		}
		h.lastEntry = h.places[i].Entry.ID
	}
	if h.journal.Put(content, h.places); recorded {
		h.recordPut(m, kept)
	}
	for i, q := range kept {
		if h.preparing != nil {
			h.withhold(q, &h.places[i].Entry)
		} else {
			h.insert(q, &h.places[i].Entry, dead)
		}
	}
	return refused
}

func (h *host) entryFor(m *message.Message) journal.Entry {
	e := journal.Entry{BodySize: uint32(bodySize(m)), Enqueued: uint32(h.now.Unix())}
	if m.Persistence == message.Transient {
		e.Flags = journal.Transient
	}
	if m.DeliverAt.After(h.now) {
		e.Due = m.DeliverAt.Add(time.Millisecond - 1).UnixMilli()
	}
	if !m.Expires.IsZero() {
		e.Expires = max(m.Expires.UnixMilli(), 1)
	}
	// A relative lifetime starts when the message can first be delivered.
	if m.TTL.Set {
		e.Expires = earlier(e.Expires, max(e.Due, h.now.UnixMilli())+m.TTL.Duration.Milliseconds())
	}
	if len(m.Properties) == 0 {
		return e
	}
	if value, _ := m.Properties.Get(message.GroupProperty); value.String() != "" {
		hash := fnv.New64a()
		hash.Write([]byte(value.String()))
		e.Group = max(hash.Sum64(), 1)
	}
	if repeats(m) {
		e.Flags |= repeatFlag
	}
	return e
}

// earlier returns the earlier of an optional time and another.
func earlier(optional, other int64) int64 {
	if optional == 0 {
		return other
	}
	return min(optional, other)
}

// insert adds an entry that has been journalled.
func (h *host) insert(q *line, stored *journal.Entry, dead bool) {
	if q.archive != nil {
		h.file(q, stored)
		return
	}
	if q.totals.Enqueued++; stored.Durable() {
		q.lastPut = h.journal.Tail()
	} else if h.atomic {
		h.unsynced = append(h.unsynced, q)
	}
	if stored.Flags&fateMask != 0 {
		h.journal.Want(stored.Ref)
		q.Insert(stored, queue.Held)
		h.chores = append(h.chores, chore{queue: q, key: stored.Key()})
		return
	}
	if h.soonWanted(q) {
		h.journal.Want(stored.Ref)
	}
	q.Insert(stored, h.schedule(q, stored))
	q.totals.EnqueuedBytes += uint64(stored.BodySize)
	q.noteHighWater()
	h.markDirty(q)
	if stored.Expires != 0 && stored.Expires <= h.now.UnixMilli() && !h.atomic {
		// With no time to live, a message reaches only a consumer that is ready now.
		h.dispatch(q)
		if e := q.Find(stored.Key()); e.State().Queued() {
			h.condemn(q, e, chore{reason: Expired})
		}
	}
	switch {
	case dead:
	case h.atomic && len(q.consumers) > 0: // they get their share only once the group is whole
		q.swollen = true
	default:
		h.trim(q)
	}
}

// trim drops the oldest messages of a queue that makes room in that way.
func (h *host) trim(q *line) {
	for q.rules.whenFull == dropOldest && h.full(q, load{}) {
		h.condemn(q, q.OldestQueued(), chore{reason: Overflow})
	}
}
