// Package queue keeps the entries of one queue in order, and answers which one a
// consumer may take next. It holds no message bytes, reads no clock, does no I/O
// and takes no lock. It is not API.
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

// An Entry is one message in one queue. A pointer to one is good until the
// queue's next Insert or Remove.
type Entry struct {
	journal.Entry
	state       State
	Redelivered bool
	// SharedFailures counts those of the failures that other messages had at the same time. It is not stored.
	SharedFailures uint16
}

// State returns what the entry is doing.
func (e *Entry) State() State { return e.state }

// A Queue is ordered by priority, highest first, and then by id.
type Queue struct {
	lanes   []*lane // in order
	cursors []*Cursor
	counts  [states]int // a new entry leaves the state removed, so that element is minus the total
	bytes   [states]int64

	groups      map[uint64]*group
	idleGroups  int
	unitOfOrder bool

	interleaves bool
	turn        int // counts first deliveries, up to oldestEvery
}

// Count returns how many entries are in a state.
func (q *Queue) Count(s State) int { return q.counts[s] }

// Queued returns how many entries have yet to be handed out, and their bodies' size.
func (q *Queue) Queued() (count int, bytes int64) { return q.sum(Ready, Delayed) }

// Total returns how many entries there are, and their bodies' size.
func (q *Queue) Total() (count int, bytes int64) { return -q.counts[removed], -q.bytes[removed] }

func (q *Queue) sum(from, to State) (count int, bytes int64) {
	for s := from; s <= to; s++ {
		count, bytes = count+q.counts[s], bytes+q.bytes[s]
	}
	return count, bytes
}

func (q *Queue) lane(priority uint8) *lane {
	for _, l := range q.lanes {
		if l.priority == priority {
			return l
		}
	}
	return nil
}

// Insert adds an entry. One that is Ready becomes Waiting if its group requires.
func (q *Queue) Insert(stored *journal.Entry, s State) {
	l := q.lane(stored.Priority)
	if l == nil {
		l = &lane{priority: stored.Priority, index: len(q.lanes)}
		q.lanes = append(q.lanes, l)
		slices.SortFunc(q.lanes, func(a, b *lane) int { return cmp.Compare(b.priority, a.priority) })
	}
	c, e := l.insert(stored)
	q.transition(l, c, e, s, nil)
}

// Find returns an entry, or nil.
func (q *Queue) Find(key journal.Key) *Entry {
	if l := q.lane(key.Priority); l != nil {
		return l.find(key.ID)
	}
	return nil
}

// FindID is Find for an entry whose priority is not known.
func (q *Queue) FindID(id uint64) *Entry {
	for _, l := range q.lanes {
		if e := l.find(id); e != nil {
			return e
		}
	}
	return nil
}

// Set changes an entry's state. It is Unacked with no consumer only in a prepared transaction.
func (q *Queue) Set(e *Entry, s State) { q.set(e, s, nil) }

// Take hands an entry that Next returned to the cursor's consumer.
func (q *Queue) Take(e *Entry, by *Cursor) {
	q.countTurn(e)
	q.set(e, Unacked, by)
}

func (q *Queue) set(e *Entry, s State, by *Cursor) {
	l := q.lane(e.Priority)
	q.transition(l, l.chunks[l.locate(e.ID)], e, s, by)
}

// Remove drops an entry.
func (q *Queue) Remove(e *Entry) {
	l := q.lane(e.Priority)
	at := l.locate(e.ID)
	q.transition(l, l.chunks[at], e, removed, nil)
	l.afterRemove(at)
}

// RemoveFunc drops every entry for which unwanted is true.
func (q *Queue) RemoveFunc(unwanted func(*Entry) bool) {
	for _, l := range q.lanes {
		for _, c := range l.chunks {
			for i := range c.entries {
				if e := &c.entries[i]; e.state != removed && unwanted(e) {
					q.transition(l, c, e, removed, nil)
					c.live--
				}
			}
		}
		l.compact()
	}
}

// transition makes every change of an entry's state.
func (q *Queue) transition(l *lane, c *chunk, e *Entry, s State, by *Cursor) {
	wasReady, isNew := e.state == Ready, e.state == removed && e.ID >= l.newest
	if e.Group != 0 {
		q.transitionInGroup(l, c, e, s, by)
	} else {
		q.countState(l, c, e, s)
		if s == Ready && !isNew {
			q.offer(l, e.ID, nil)
		}
	}
	if wasReady && len(l.sentBack.entries) > 0 {
		q.advanceSentBack(l)
	}
}

func (q *Queue) countState(l *lane, c *chunk, e *Entry, s State) {
	if e.state == Ready {
		l.ready--
		c.ready--
	}
	if s == Ready {
		l.ready++
		c.ready++
	}
	if e.ID < l.queuedFrom && s.Queued() {
		l.queuedFrom = e.ID
	}
	q.counts[e.state]--
	q.bytes[e.state] -= int64(e.BodySize)
	q.counts[s]++
	q.bytes[s] += int64(e.BodySize)
	e.state = s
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
// state, but must stop before any Insert or Remove.
func (q *Queue) After(key journal.Key) iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) {
		for _, l := range q.lanes {
			from := uint64(0)
			if l.priority == key.Priority {
				from = key.ID + 1
			}
			if l.priority <= key.Priority && !l.each(from, yield) {
				return
			}
		}
	}
}

// Oldest returns the entry that arrived first, whatever its priority, or nil.
func (q *Queue) Oldest() (oldest *Entry) {
	for _, l := range q.lanes {
		l.each(0, func(e *Entry) bool {
			oldest = older(oldest, e)
			return false
		})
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

// Ahead returns the id of an entry of the same priority about n places after e,
// or of the last one.
func (q *Queue) Ahead(e *Entry, n int) uint64 {
	l := q.lane(e.Priority)
	return l.chunks[min(l.locate(e.ID)+n/chunkSize, len(l.chunks)-1)].last()
}

// OnPages visits at least the entries after key whose messages are on page or an
// earlier one, and none up to key. It does a slice of the work, and says where to go on if there is more.
func (q *Queue) OnPages(key journal.Key, page uint32, visit func(*Entry)) (next journal.Key, more bool) {
	const slice = 64
	visited := 0
	for _, l := range q.lanes {
		if l.priority > key.Priority || len(l.chunks) == 0 {
			continue
		}
		var after uint64
		if l.priority == key.Priority {
			after = key.ID
		}
		for _, c := range l.chunks[l.locate(after+1):] {
			if c.oldestPage > page || c.live == 0 {
				continue
			}
			c.visit(func(e *Entry) {
				if e.ID > after {
					visit(e)
				}
			})
			visited++
			if visited == slice {
				return journal.Key{ID: c.last(), Priority: l.priority}, true
			}
		}
	}
	return key, false
}
