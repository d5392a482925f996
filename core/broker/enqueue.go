package broker

import (
	"hash/fnv"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/sluicemq/sluice/core/community"
	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/queue"
)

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
		} else if q.rules.quorum {
			e.Flags &^= journal.Transient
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
	q.notePeak()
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
