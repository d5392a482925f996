package broker

import (
	"math"
	"slices"
	"sort"
	"strconv"
	"strings"
	"time"

	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/queue"
)

// A watch is what history wants of the messages of one queue or topic.
type watch struct {
	copies  []*line // audit trails and retained logs
	track   *line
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
	// again is set for a part of a send that its topic has already recorded, and
	// repeat for a delivery of a series, which nothing records.
	again, repeat bool
}

// resetWatches follows any change of the records.
func (h *host) resetWatches() {
	y := &h.history
	y.watches = map[string]*watch{}
	for _, q := range h.byID {
		q.watch = nil
	}
	y.on, y.topics, y.tracks = false, false, false
	note := func(s Settings, topic, retains bool) {
		if s.Audit != nil || s.Track != nil || retains {
			y.on, y.topics, y.tracks = true, y.topics || topic, y.tracks || s.Track != nil
		}
	}
	note(h.config.Defaults, true, false)
	for _, s := range h.own.Queues {
		note(s, false, false)
	}
	for _, s := range h.own.Topics {
		note(s.Settings, true, s.Retain != nil)
	}
	for k, q := range y.lines {
		if q.archive.active() {
			y.on, y.topics, y.tracks = true, y.topics || k.of.IsTopic(), y.tracks || k.record == Track
		}
	}
}

func (h *host) queueWatch(q *line) *watch {
	if q.watch == nil {
		q.watch = h.watchFor(q.destination())
	}
	return q.watch
}

// topicWatch includes the records of a topic's ancestors, which its messages go through too.
func (h *host) topicWatch(d message.Destination) *watch {
	if !h.history.topics || !d.IsTopic() {
		return unwatched
	}
	w := h.history.watches[d.Key]
	if w == nil {
		lineage := []message.Destination{d}
		for parent := h.parent(d.Key); parent != nil && len(lineage) <= maxAncestors && !slices.Contains(lineage, *parent); parent = h.parent(parent.Key) {
			lineage = append(lineage, *parent)
		}
		if w = h.watchFor(lineage...); len(h.history.watches) >= maxWatches {
			clear(h.history.watches)
		}
		h.history.watches[strings.Clone(d.Key)] = w
	}
	return w
}

func (h *host) watchFor(destinations ...message.Destination) *watch {
	var w watch
	for _, d := range destinations {
		for _, record := range records {
			switch q := h.archiveOf(record, d); {
			case q == nil || !q.archive.running():
			case record != Track:
				if w.copies, w.retains = append(w.copies, q), w.retains || record == Retain; w.hold == 0 {
					w.hold = q.archive.hold
				}
			case w.track == nil:
				w.track = q
			}
		}
	}
	if w.copies == nil && w.track == nil {
		return unwatched
	}
	return &w
}

// retains reports whether a message for d reaches someone even with no queue to go to.
func (h *host) retains(d message.Destination) bool {
	return h.history.topics && h.topicWatch(d).retains
}

// records reports whether such a message leaves a trace.
func (h *host) records(d message.Destination) bool {
	return h.history.topics && h.topicWatch(d) != unwatched
}

// addCopies adds to the queues that take a message, and to h.places, the archives
// that keep it. They are places of the same put, so the body is written once, and
// no crash can separate a message from its record.
func (h *host) addCopies(m *message.Message, size int, kept []*line) []*line {
	from := h.history.sending
	if from.repeat {
		return kept
	}
	topic, queues := h.topicWatch(m.Destination), len(kept)
	add := func(archives []*line) {
		for _, q := range archives {
			e := journal.Entry{BodySize: uint32(size)}
			if h.stamp(q, &e); h.preparing != nil {
				e.Flags = preparedFlag
			}
			kept, h.places = append(kept, q), append(h.places, journal.Place{Queue: q.id, Entry: e})
		}
	}
	if !from.again {
		add(topic.copies)
	}
	for i, q := range kept[:queues] {
		if add(h.queueWatch(q).copies); topic.hold != 0 {
			q.withholds = true
			withholdFor(topic.hold, &h.places[i].Entry)
		}
	}
	return kept
}

// recordPut follows the put of h.places, which may be none.
func (h *host) recordPut(m *message.Message, kept []*line) {
	if h.history.tracks {
		h.trackPut(m, kept)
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
func (h *host) stamp(q *line, e *journal.Entry) {
	q.archive.newest = max(q.archive.newest, h.now.UnixMilli())
	e.Due, e.Enqueued = q.archive.newest, uint32(q.archive.newest/1000)
}

// file is insert for an archive.
func (h *host) file(q *line, stored *journal.Entry) {
	if q.Insert(stored, queue.Ready); len(q.browsers) > 0 {
		h.journal.Want(stored.Ref)
	}
	q.lastPut = h.journal.Tail()
	h.markDirty(q)
	h.trimArchive(q, 64)
}

func settled(e *queue.Entry) bool { return e.Flags&preparedFlag == 0 }

func (q *line) last() *queue.Entry {
	for e := range q.Before(queue.End) {
		return e
	}
	return nil
}

// after returns an archive's first entry beyond a position, or nil.
func (q *line) after(position uint64) *queue.Entry {
	for e := range q.After(journal.Key{ID: position}) {
		if settled(e) {
			return e
		}
	}
	return nil
}

// before returns the position beyond which an archive's entries are from t or later.
func (h *host) before(q *line, t time.Time) uint64 {
	return uint64(sort.Search(int(min(h.journal.LastID(), math.MaxInt)), func(position int) bool {
		e := q.after(uint64(position))
		return e == nil || e.Due >= t.UnixMilli()
	}))
}

// trimArchive drops up to that many entries that are past the bounds, and reports
// whether there may be more. The newest is never dropped for its size. What a
// reader has yet to see is spared until it is twice as far past them.
func (h *host) trimArchive(q *line, most int) (more bool) {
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
	var behind []*line
	dropped := false
	for k, q := range h.history.lines {
		if h.trimArchive(q, 64) {
			behind = append(behind, q)
		}
		a := q.archive
		if count, _ := q.Total(); count > 0 || len(q.browsers) > 0 || a.started || a.suspended || a.mode != "" || a.hold != 0 {
			q.lastUsed = h.broker.uptime()
		} else if !a.active() || h.broker.uptime()-q.lastUsed > idleArchive && !h.names(k.of) {
			h.dropArchive(q)
			dropped = true
		}
	}
	if dropped {
		h.resetWatches()
	}
	for _, q := range behind {
		for h.ended.Load() == nil && h.trimArchive(q, scanSlice) {
			h.breathe()
		}
	}
}

func (h *host) names(d message.Destination) (named bool) {
	if d.IsTopic() {
		_, named = h.own.Topics[d.Key]
	} else {
		_, named = h.own.Queues[d.Key]
	}
	return named
}
