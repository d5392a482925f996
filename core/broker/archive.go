package broker

import (
	"cmp"
	"math"
	"slices"
	"sort"
	"strconv"
	"strings"
	"time"

	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/core/queue"
)

// A watch is what history wants of the messages of one queue or topic.
type watch struct {
	copies  []*Queue // audit trails and retained logs
	track   *Queue
	retains bool
	hold    uint16
}

var unwatched = &watch{}

// maxWatches bounds the cache of topics' watches.
const maxWatches = 10_000

// A provenance says where the message that is being put comes from.
type provenance struct {
	conn   *Conn
	passed *passed  // its way through steps
	moved  *journey // it has been in another queue
	repeat bool     // a delivery of a series, which nothing records
}

// resetWatches follows any change of the records.
func (h *host) resetWatches() {
	y := &h.history
	y.watches = map[string]*watch{}
	for _, q := range h.byID {
		q.watch = nil
	}
	y.on, y.topics, y.tracks = false, false, false
	note := func(s policy.Settings, topic, retains bool) {
		if s.Audit != nil || s.Track != nil || retains {
			y.on, y.topics, y.tracks = true, y.topics || topic, y.tracks || s.Track != nil
		}
	}
	note(h.config.Defaults, true, false)
	for _, s := range h.config.Queues {
		note(s, false, false)
	}
	for _, s := range h.config.Topics {
		note(s.Settings, true, s.Retain != nil)
	}
	for k, q := range y.lines {
		if q.archive.active() {
			y.on, y.topics, y.tracks = true, y.topics || k.of.IsTopic(), y.tracks || k.record == Track
		}
	}
}

func (h *host) queueWatch(q *Queue) *watch {
	if q.watch == nil {
		q.watch = h.watchFor(q.Destination())
	}
	return q.watch
}

func (h *host) topicWatch(topic string) *watch {
	if !h.history.topics {
		return unwatched
	}
	w := h.history.watches[topic]
	if w == nil {
		if len(h.history.watches) >= maxWatches {
			clear(h.history.watches)
		}
		w = h.watchFor(message.Topic(topic))
		h.history.watches[strings.Clone(topic)] = w
	}
	return w
}

// holdAmong returns the hold of the first of the topics that is in pull mode, or 0.
func (h *host) holdAmong(topics []string) (hold uint16) {
	for _, topic := range topics {
		hold = cmp.Or(hold, h.topicWatch(topic).hold)
	}
	return hold
}

// trackAmong returns the journeys' record of the first of the topics that has one, or nil.
func (h *host) trackAmong(topics []string) (log *Queue) {
	for _, topic := range topics {
		log = cmp.Or(log, h.topicWatch(topic).track)
	}
	return log
}

func (h *host) watchFor(d message.Destination) *watch {
	var w watch
	for _, record := range records {
		switch q := h.archiveOf(record, d); {
		case q == nil || !q.archive.running():
		case record == Track:
			w.track = q
		default:
			w.copies, w.retains, w.hold = append(w.copies, q), w.retains || record == Retain, cmp.Or(w.hold, q.archive.hold)
		}
	}
	if w.copies == nil && w.track == nil {
		return unwatched
	}
	return &w
}

// retains reports whether a message through the topics reaches someone even with no queue to go to.
func (h *host) retains(topics []string) bool {
	return slices.ContainsFunc(topics, func(topic string) bool { return h.topicWatch(topic).retains })
}

// records reports whether such a message leaves a trace.
func (h *host) records(topics []string) bool {
	return slices.ContainsFunc(topics, func(topic string) bool { return h.topicWatch(topic) != unwatched })
}

// addCopies adds to h.kept and h.places the archives that keep a message. They are places of
// the same put, so the body is written once, and no crash can separate a message from its record.
func (h *host) addCopies(p *placement, w *write) {
	queues, hold := h.kept, h.holdAmong(p.topics)
	add := func(archives []*Queue) {
		for _, q := range archives {
			e := journal.Entry{BodySize: uint32(p.content.Size())}
			h.stamp(q, &e)
			if w.prepared != nil {
				e.Flags = preparedFlag
			}
			h.kept, h.places = append(h.kept, q), append(h.places, journal.Place{Queue: q.id, Entry: e})
		}
	}
	for _, topic := range p.topics[p.recorded:] {
		add(h.topicWatch(topic).copies)
	}
	for i, q := range queues {
		add(h.queueWatch(q).copies)
		if hold != 0 && !q.HoldsDelayed() {
			q.withholds = true
			withholdFor(hold, &h.places[i].Entry)
		}
	}
}

// recordPut follows the put of h.places, which may be none.
func (h *host) recordPut(p *placement, from provenance) {
	kept := h.kept
	if h.history.tracks {
		h.trackPut(p, from)
	}
	if len(kept) == 0 || kept[len(kept)-1].archive == nil {
		return
	}
	// A transient message must not get out ahead of its record.
	for i, q := range kept {
		if !h.places[i].Entry.Durable() {
			q.barrier = h.journal.Tail()
		}
	}
}

// stamp gives an archive's entry its time, which never runs backward, so that
// positions and times have one order.
func (h *host) stamp(q *Queue, e *journal.Entry) {
	q.archive.newest = max(q.archive.newest, h.now.UnixMilli())
	e.Due, e.Enqueued = q.archive.newest, uint32(q.archive.newest/1000)
}

// file is insert for an archive.
func (h *host) file(q *Queue, stored *journal.Entry) {
	if q.Insert(stored, queue.Ready); len(q.browsers) > 0 {
		h.journal.Want(stored.Ref)
	}
	q.lastPut = h.journal.Tail()
	h.markDirty(q)
	h.trimArchive(q, 64)
}

func settled(e *queue.Entry) bool { return e.Flags&preparedFlag == 0 }

func (q *Queue) last() *queue.Entry {
	for e := range q.Before(queue.End) {
		return e
	}
	return nil
}

// after returns an archive's first entry beyond a position, or nil.
func (q *Queue) after(position uint64) *queue.Entry {
	for e := range q.After(journal.Key{ID: position}) {
		if settled(e) {
			return e
		}
	}
	return nil
}

// before returns the position beyond which an archive's entries are from t or later.
func (h *host) before(q *Queue, t time.Time) uint64 {
	return uint64(sort.Search(int(min(h.journal.LastID(), math.MaxInt)), func(position int) bool {
		e := q.after(uint64(position))
		return e == nil || e.Due >= t.UnixMilli()
	}))
}

// trimArchive drops up to that many entries that are past the bounds, and reports
// whether there may be more. The newest is never dropped for its size. What a
// reader has yet to see is spared until it is twice as far past them.
func (h *host) trimArchive(q *Queue, most int) (more bool) {
	a := q.archive
	for range most {
		e := q.OldestQueued()
		if e == nil {
			return false
		}
		count, bytes := q.Total()
		past := func(factor int64) bool {
			return a.keep.MaxBytes > 0 && (bytes-1)/factor >= a.keep.MaxBytes && count > 1 ||
				a.keep.For > 0 && (h.now.UnixMilli()-e.Due)/factor >= a.keep.For.Milliseconds()
		}
		if !past(1) || !past(2) && slices.ContainsFunc(q.browsers, func(c *Consumer) bool { return c.at.ID < e.ID }) {
			return false
		}
		if a.trimmed = e.ID; a.record == Retain {
			h.journal.Set(trimTable, q.storedKey(), strconv.FormatUint(e.ID, 10))
		}
		h.remove(q, e)
		h.markDirty(q)
	}
	return true
}

// idleArchive is how long an empty record that nobody has asked for by name stays.
const idleArchive = time.Minute

// expireHistory lets go of the lock between slices.
func (h *host) expireHistory() {
	var behind []*Queue
	dropped := false
	for k, q := range h.history.lines {
		if h.trimArchive(q, 64) {
			behind = append(behind, q)
		}
		a := q.archive
		if count, _ := q.Total(); count > 0 || len(q.browsers) > 0 || a.started || a.suspended || a.mode != "" || a.hold != 0 {
			q.lastUsed = h.broker.uptime()
		} else if !a.active() || h.broker.uptime()-q.lastUsed > idleArchive && !h.config.Names(k.of) {
			h.dropArchive(q)
			dropped = true
		}
	}
	if dropped {
		h.resetWatches()
	}
	for _, q := range behind {
		for h.ended.Load() == nil && h.trimArchive(q, sliceSize) {
			h.yieldLock()
		}
	}
}
