package queue

import (
	"iter"
	"maps"
	"math"
	"slices"

	"github.com/sluicemq/sluice/core/journal"
)

// An Index is all the queues of one journal. It keeps in memory the entries that are in
// use, and the others in blocks on disk, so that memory does not grow with a backlog.
type Index struct {
	// OnTimer is told when a queue needs Fire earlier than it did.
	OnTimer func(queue uint64, at int64)

	journal  *journal.Journal
	budget   *journal.Budget
	queues   map[uint64]*Queue
	last     *Queue // spares replay a map lookup for each operation
	replayed bool

	chunkSize  int
	leastPaged int // a chunk with no more resident entries than this keeps them
	reportStep int

	resident, unacked int
	reported          usage
	stuck             int      // up to this many pageable, PageOut would find nothing to do
	pagingOut         bool     // it has begun, and goes on until there is some room
	recent            []*chunk // those with resident entries, in the order in which they got them
	sweepAt           int      // the length at which that list is tidied
	dying             []*block // of purged entries, whose messages have yet to be released

	timedChunks, nearTimers int
	firing                  *Entry

	deferring []*chunk // have deferred changes
	deferred  int
	applying  bool

	readBuffer, packed []byte
	unpacked           []Entry
	times              []int64
}

// NewIndex returns an empty index, with which to open that journal.
func NewIndex(j *journal.Journal) *Index {
	x := &Index{journal: j, budget: j.Budget(), OnTimer: func(uint64, int64) {}}
	x.Reset()
	return x
}

// Reset implements journal.Index.
func (x *Index) Reset() {
	x.report(usage{})
	sizes := x.journal.Sizes()
	*x = Index{
		OnTimer: x.OnTimer, journal: x.journal, budget: x.budget, queues: map[uint64]*Queue{},
		chunkSize: sizes.Block, leastPaged: sizes.Block / 256, reportStep: max(min(sizes.Resident/16, 256), 1),
	}
}

// Close implements journal.Index.
func (x *Index) Close() {
	x.report(usage{})
	x.budget = new(journal.Budget) // stragglers must not move the shared figures
}

// Journal returns the journal that describes the entries.
func (x *Index) Journal() *journal.Journal { return x.journal }

// Queue returns the queue with that id in the journal, and makes it if there is none.
func (x *Index) Queue(id uint64) *Queue {
	if x.existing(id) == nil {
		x.last = &Queue{index: x, id: id, recovered: x.replayed}
		x.queues[id] = x.last
	}
	return x.last
}

func (x *Index) existing(id uint64) *Queue {
	if x.last == nil || x.last.id != id {
		x.last = x.queues[id]
	}
	return x.last
}

// All yields the queues in no order.
func (x *Index) All() iter.Seq2[uint64, *Queue] { return maps.All(x.queues) }

// Drop forgets a queue that is empty.
func (q *Queue) Drop() {
	for _, l := range q.lanes {
		for _, c := range l.chunks {
			q.timers.forget(c)
		}
	}
	q.index.nearTimers -= len(q.timers.near)
	q.timers.near, q.index.last = nil, nil
	delete(q.index.queues, q.id)
}

// Find implements journal.Index.
func (x *Index) Find(queue uint64, key journal.Key) *journal.Entry {
	q := x.existing(queue)
	if q == nil {
		return nil
	}
	if x.deferred > 0 {
		q.applyDeferredFor(key)
	}
	e := q.Find(key)
	if e == nil {
		return nil
	}
	q.chunkOf(key).oldestPage = 0 // the journal may move the message to any page that is open
	return &e.Entry
}

// Older implements journal.Index.
func (x *Index) Older(page uint64, visit func(queue uint64, e *journal.Entry), yield func()) {
	const slice = 32 << 10 // in entries, and a chunk that is passed over counts as one
	left := slice
	for id, q := range x.queues {
		for _, l := range slices.Clone(q.lanes) {
			for at := 0; at < len(l.chunks); at++ {
				c := l.chunks[at]
				left -= 1 + c.visitOlder(page, func(e *Entry) { visit(id, &e.Entry) })
				if left <= 0 {
					left = slice
					yield()
					at = l.locateAfter(c.last) - 1
				}
			}
		}
	}
}

// locateAfter returns the index of the first chunk that may have an id above that one.
func (l *lane) locateAfter(id uint64) int {
	at := l.locate(id)
	if at < len(l.chunks) && l.chunks[at].last <= id {
		at++
	}
	return at
}

// visitOlder returns how many entries it has looked at.
func (c *chunk) visitOlder(page uint64, visit func(*Entry)) (work int) {
	if b := c.block; b != nil && b.oldestPage <= page {
		work = b.count
		c.load(func(e *Entry) bool { return e.Ref.Page <= page })
	}
	if c.oldestPage > page {
		return work
	}
	c.oldestPage = math.MaxUint64
	for _, e := range c.entries {
		if e.state == removed {
			continue
		}
		c.oldestPage = min(c.oldestPage, e.Ref.Page)
		if e.Ref.Page <= page {
			visit(e)
		}
	}
	return work + len(c.entries)
}
