// Package queue is the index of a journal: it keeps the entries of each queue in order, answers which one a consumer
// may take next and which have fallen due, and moves those that are not in use to disk. It holds no message
// bytes, reads no clock and takes no lock. Its only I/O is to read a block of entries back. It is not API.
package queue

import (
	"cmp"
	"iter"
	"math"
	"slices"

	"github.com/sluicemq/sluice/core/journal"
)

// State is what an entry is doing. It is not stored.
type State uint8

// The states. Ready, Waiting and Delayed entries are queued: nobody has them.
const (
	removed State = iota
	Ready         // may be delivered
	Waiting       // behind another message of its group, or sent to the back
	Delayed       // until its due time
	Unacked       // with a consumer
	Held          // by the hub: about to be dead-lettered, or not yet recovered
	states
)

// Queued reports whether an entry in this state has yet to be handed out.
func (s State) Queued() bool { return s >= Ready && s <= Delayed }

// A stateSet has a bit for each state.
type stateSet uint8

const (
	readyState   stateSet = 1 << Ready
	queuedStates stateSet = readyState | 1<<Waiting | 1<<Delayed
	anyState     stateSet = queuedStates | 1<<Unacked | 1<<Held
)

func (set stateSet) has(s State) bool { return set>>s&1 != 0 }

func (set stateSet) anyOf(counts *[states]uint16) bool {
	for s := Ready; s < states; s++ {
		if counts[s] > 0 && set.has(s) {
			return true
		}
	}
	return false
}

// An Entry is one message in one queue. A pointer to one is good until the lock is let go, or its queue
// is swept or purged. Whoever changes a due time or an expiry then calls Set, which sets the entry's timer.
type Entry struct {
	journal.Entry
	state       State
	Redelivered bool
	// SharedFailures counts those of the failures that other messages had at the same time. It is not journalled.
	SharedFailures uint16

	timed   bool // it has a timer of its own
	fellDue bool // Fire has shown it since its due time
}

// State returns what the entry is doing.
func (e *Entry) State() State { return e.state }

// A Queue is ordered by priority, highest first, and then by id.
type Queue struct {
	index *Index
	id    uint64
	lanes []*lane // in order

	counts             [states]int
	total              int
	bytes, queuedBytes int64 // of the bodies

	ahead     journal.ReadAhead // for the consumers that take what comes
	timers    timers
	recovered bool
	recovery  Recovery // for its stale blocks

	groups           map[uint64]*group
	grouped, members int    // the entries that have a group, and those of them that are enrolled
	enrolled         uint64 // the id up to which they are
	idleGroups       int
	unitOfOrder      bool

	interleaves bool
	turn        int // counts first deliveries, up to oldestEvery
}

// Count returns how many entries are in a state.
func (q *Queue) Count(s State) int { return q.counts[s] }

// Queued returns how many entries have yet to be handed out, and their bodies' size.
func (q *Queue) Queued() (count int, bytes int64) {
	return q.counts[Ready] + q.counts[Waiting] + q.counts[Delayed], q.queuedBytes
}

// Total returns how many entries there are, and their bodies' size.
func (q *Queue) Total() (count int, bytes int64) { return q.total, q.bytes }

func (q *Queue) lane(priority uint8) *lane {
	for _, l := range q.lanes {
		if l.priority == priority {
			return l
		}
	}
	return nil
}

func (q *Queue) laneFor(priority uint8) *lane {
	l := q.lane(priority)
	if l == nil {
		l = &lane{queue: q, priority: priority, index: len(q.lanes)}
		q.lanes = append(q.lanes, l)
		slices.SortFunc(q.lanes, func(a, b *lane) int { return cmp.Compare(b.priority, a.priority) })
	}
	return l
}

// Insert adds an entry. One that is Ready becomes Waiting if its group requires.
func (q *Queue) Insert(stored *journal.Entry, s State) {
	c, e := q.laneFor(stored.Priority).insert(stored)
	q.enrolNew(e)
	q.transition(c, e, s, nil)
}

// Find returns an entry, or nil.
func (q *Queue) Find(key journal.Key) *Entry {
	if l := q.lane(key.Priority); l != nil {
		return l.find(key.ID, anyState)
	}
	return nil
}

// FindID is Find for an entry whose priority is not known.
func (q *Queue) FindID(id uint64) *Entry {
	for _, l := range q.lanes {
		if e := l.find(id, anyState); e != nil {
			return e
		}
	}
	return nil
}

// Set changes an entry's state. It is Unacked with no consumer only in a prepared transaction.
func (q *Queue) Set(e *Entry, s State) { q.transition(q.chunkOf(e.Key()), e, s, nil) }

// Take hands an entry that Next returned to the cursor's consumer.
func (q *Queue) Take(e *Entry, by *Cursor) {
	q.countTurn(e)
	q.transition(q.chunkOf(e.Key()), e, Unacked, by)
}

// Remove drops an entry.
func (q *Queue) Remove(e *Entry) {
	l := q.lane(e.Priority)
	at := l.locate(e.ID)
	q.transition(l.chunks[at], e, removed, nil)
	l.tidy(at)
}

// transition makes every change of an entry's state.
func (q *Queue) transition(c *chunk, e *Entry, s State, by *Cursor) {
	l := c.lane
	wasReady, isNew := e.state == Ready, e.state == removed && e.ID >= l.newest
	if q.isMember(e) {
		q.transitionInGroup(c, e, s, by)
	} else {
		q.countState(c, e, s)
		if s == Ready && !isNew {
			l.offer(e.ID, nil)
		}
	}
	if wasReady && len(l.sentBack.entries) > 0 {
		q.advanceSentBack(l)
	}
}

// countState gives an entry a state, and keeps the figures and the timers in step.
func (q *Queue) countState(c *chunk, e *Entry, s State) {
	l := c.lane
	if e.state == removed {
		q.countEntry(c, e, +1)
	} else {
		q.countIn(c, e, -1)
	}
	e.state, e.timed, e.fellDue = s, false, e.fellDue && e == q.index.firing
	if s == removed {
		q.countEntry(c, e, -1)
	} else {
		q.countIn(c, e, +1)
	}
	c.touch()
	if s.Queued() {
		l.queuedFrom = min(l.queuedFrom, e.ID)
		if s == Delayed || e.Expires != 0 {
			q.timers.arm(c, e.wake())
		}
	}
	if l.ready == 0 && len(l.own) > 0 {
		l.rewind() // there is nothing that a cursor has passed over
	}
}

// countEntry adds an entry to the totals, or with -1 takes it off them.
func (q *Queue) countEntry(c *chunk, e *Entry, sign int) {
	c.live += sign
	q.total += sign
	q.bytes += int64(sign) * int64(e.BodySize)
	if e.Group != 0 {
		q.grouped += sign
	}
}

// countIn is countEntry for the figures of the entry's state.
func (q *Queue) countIn(c *chunk, e *Entry, sign int) {
	s := e.state
	c.counts[s] += uint16(sign)
	q.counts[s] += sign
	switch s {
	case Ready:
		c.lane.ready += sign
	case Unacked:
		q.index.unacked += sign
	}
	if s.Queued() {
		q.queuedBytes += int64(sign) * int64(e.BodySize)
	}
}

// Start is the key before the first entry of any queue, and End the key after the last.
var (
	Start = journal.Key{Priority: 255}
	End   = journal.Key{ID: math.MaxUint64}
)

// Compare orders two keys as a queue does.
func Compare(a, b journal.Key) int {
	return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.ID, b.ID))
}

// Before is After in the other direction.
func (q *Queue) Before(key journal.Key) iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) {
		for _, l := range slices.Backward(q.lanes) {
			below := uint64(math.MaxUint64)
			if l.priority == key.Priority {
				below = key.ID
			}
			if l.priority >= key.Priority && !l.eachBelow(below, yield) {
				return
			}
		}
	}
}

// After yields, in order, the entries that follow key. The loop may change their
// state, but must stop before any Insert or Remove, and before the lock is let go.
func (q *Queue) After(key journal.Key) iter.Seq[*Entry] { return q.after(key, anyState) }

func (q *Queue) after(key journal.Key, in stateSet) iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) {
		for _, l := range q.lanes {
			from := uint64(0)
			if l.priority == key.Priority {
				from = key.ID + 1
			}
			if l.priority <= key.Priority && !l.each(from, in, yield) {
				return
			}
		}
	}
}

// Oldest returns the entry that arrived first, whatever its priority, or nil.
func (q *Queue) Oldest() (oldest *Entry) {
	for _, l := range q.lanes {
		if e := l.oldest(); e != nil {
			oldest = older(oldest, e)
		}
	}
	return oldest
}

// OldestQueued is Oldest among the queued entries. It passes over the others only
// once, so setting a whole backlog aside, one call at a time, takes linear time.
func (q *Queue) OldestQueued() (oldest *Entry) {
	for _, l := range q.lanes {
		if e := l.firstQueued(); e != nil {
			oldest = older(oldest, e)
		}
	}
	return oldest
}

// ReadyAfter returns the first Ready entry of priority 0 whose id is above that one, or nil.
func (q *Queue) ReadyAfter(id uint64) *Entry {
	if l := q.lane(0); l != nil {
		return l.first(id+1, readyState)
	}
	return nil
}

// ClaimHead returns the queued entry that is first in the order of delivery, or nil. The
// caller must set it aside, since it has used up its turn.
func (q *Queue) ClaimHead() (head *Entry) {
	for _, l := range q.lanes {
		if e := l.firstQueued(); e != nil && (head == nil || q.interleaves && q.overtakes(e, head)) {
			head = e
		}
	}
	if head != nil {
		q.countTurn(head)
	}
	return head
}

func older(oldest, other *Entry) *Entry {
	if oldest == nil || other.ID < oldest.ID {
		return other
	}
	return oldest
}

// Ahead returns the id of the entry of the same priority n places after e, or of the last one.
func (q *Queue) Ahead(e *Entry, n int) (id uint64) {
	l := q.lane(e.Priority)
	for _, c := range l.chunks[l.locate(e.ID):] {
		c.loadAll()
		rest := c.entries[c.search(e.ID):]
		if n < len(rest) {
			return rest[n].ID
		}
		n, id = n-len(rest), c.last
	}
	return id
}
