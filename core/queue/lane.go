package queue

import (
	"math"
	"slices"
	"sort"

	"github.com/sluicemq/sluice/core/journal"
)

// findAhead is how many entries a look-up brings into memory, since the next is likely to be for one of them.
const findAhead = 128

// A lane holds the entries of one priority by id, in chunks. Adding at the end and removing
// at the front, which is nearly all that happens, move nothing. Only a sole chunk may be empty.
type lane struct {
	queue    *Queue
	priority uint8
	index    int // of its place in a cursor
	chunks   []*chunk
	newest   uint64 // the highest id ever inserted
	ready    int
	// No queued entry has an id below queuedFrom.
	queuedFrom uint64
	sentBack   sentBack
	offers
}

func (l *lane) newChunk(first uint64) *chunk {
	return &chunk{lane: l, first: first, last: first, oldestPage: math.MaxUint64}
}

// locate returns the index of the chunk where id belongs, or 0 if there is none.
func (l *lane) locate(id uint64) int {
	last := len(l.chunks) - 1
	if last <= 0 || id < l.chunks[1].first {
		return 0
	}
	if id >= l.chunks[last].first {
		return last
	}
	return sort.Search(last, func(i int) bool { return l.chunks[i].first > id }) - 1
}

// chunkOf returns the chunk that would have an id, or nil.
func (l *lane) chunkOf(id uint64) *chunk {
	if len(l.chunks) == 0 || id > l.newest {
		return nil
	}
	return l.chunks[l.locate(id)]
}

// find returns an entry that is in one of the states, or nil.
func (l *lane) find(id uint64, in stateSet) *Entry {
	c := l.chunkOf(id)
	if c == nil {
		return nil
	}
	e := c.resident(id)
	if b := c.block; e == nil && b != nil && b.first <= id && id <= b.last && in.anyOf(&b.counts) {
		c.loadFrom(id, findAhead)
		e = c.resident(id)
	}
	if e == nil || !in.has(e.state) {
		return nil
	}
	return e
}

// insert adds an entry that has no state yet. Only replay inserts out of order, and only into a chunk that is all resident.
func (l *lane) insert(stored *journal.Entry) (*chunk, *Entry) {
	if len(l.chunks) == 0 {
		l.chunks = append(l.chunks, l.newChunk(stored.ID))
	}
	at := l.locate(stored.ID)
	c := l.chunks[at]
	i := c.search(stored.ID)
	switch hasRoom := c.size() < l.queue.index.chunkSize; {
	case hasRoom && i == len(c.entries):
		c.setEntries(append(c.entries, c.allocateNew(stored, len(c.entries))))
	case i < len(c.entries) && c.entries[i].ID == stored.ID:
		c.entries[i] = c.allocateNew(stored, 0)
	case hasRoom:
		c.setEntries(slices.Insert(c.entries, i, c.allocateNew(stored, len(c.entries))))
	default:
		// Splitting at the point of insertion leaves room for a run of ascending ids.
		rest := c.split(i, stored.ID)
		l.chunks = slices.Insert(l.chunks, at+1, rest)
		if len(rest.entries) > 0 {
			l.tidy(at + 1) // they may all be tombstones
		}
		return l.insert(stored)
	}
	c.first, c.last = min(c.first, stored.ID), max(c.last, stored.ID)
	l.newest = max(l.newest, stored.ID)
	return c, c.entries[i]
}

// split returns a new chunk with the entries from index i on. With none, that chunk is for the id next.
func (c *chunk) split(i int, next uint64) *chunk {
	rest := c.lane.newChunk(next)
	if i == len(c.entries) {
		c.last = min(c.last, next-1)
		return rest
	}
	rest.first, rest.last, rest.oldestPage = c.entries[i].ID, c.last, c.oldestPage
	rest.setEntries(slices.Clone(c.entries[i:]))
	c.setEntries(slices.Clone(c.entries[:i]))
	c.first, c.last = min(c.first, next), next
	for _, e := range rest.entries {
		if e.state != removed {
			c.live, rest.live = c.live-1, rest.live+1
			c.counts[e.state]--
			rest.counts[e.state]++
		}
	}
	return rest
}

// tidy follows the removal of entries from a chunk.
func (l *lane) tidy(at int) {
	c := l.chunks[at]
	c.dropTombstones()
	if c.live > 0 || len(l.chunks) == 1 {
		return
	}
	l.queue.timers.forget(c)
	if at == 0 {
		l.chunks[0], l.chunks = nil, l.chunks[1:]
	} else {
		l.chunks = slices.Delete(l.chunks, at, at+1)
	}
}

// each yields the entries that are in one of the states, from an id on, and reports whether it reached the end.
func (l *lane) each(from uint64, in stateSet, yield func(*Entry) bool) bool {
	if from > l.newest {
		return true
	}
	for _, c := range l.chunks[l.locate(from):] {
		if !c.has(in) {
			continue
		}
		c.loadStates(from, in)
		for _, e := range c.entries[c.search(from):] {
			if in.has(e.state) && !yield(e) {
				return false
			}
		}
	}
	return true
}

// eachBelow yields the entries below an id, from the newest to the oldest, and reports whether it reached the end.
func (l *lane) eachBelow(below uint64, yield func(*Entry) bool) bool {
	if len(l.chunks) == 0 {
		return true
	}
	for _, c := range slices.Backward(l.chunks[:l.locate(below)+1]) {
		c.loadAll()
		for _, e := range slices.Backward(c.entries[:c.search(below)]) {
			if e.state != removed && !yield(e) {
				return false
			}
		}
	}
	return true
}

// first returns the first entry that is in one of the states, from an id on, or nil.
func (l *lane) first(from uint64, in stateSet) *Entry {
	if from > l.newest {
		return nil
	}
	for _, c := range l.chunks[l.locate(from):] {
		if !c.has(in) {
			continue
		}
		c.loadStates(from, in)
		for i := c.searchOn(from); i < len(c.entries); i++ {
			if e := c.entries[i]; in.has(e.state) {
				c.hint = i
				return e
			}
		}
	}
	return nil
}

// oldest returns the first entry, or nil. It brings no other into memory.
func (l *lane) oldest() *Entry {
	for _, c := range l.chunks {
		if b := c.block; b != nil && (len(c.entries) == 0 || b.first < c.entries[0].ID) {
			c.loadFrom(b.first, 1)
		}
		if i := slices.IndexFunc(c.entries, func(e *Entry) bool { return e.state != removed }); i >= 0 {
			return c.entries[i]
		}
	}
	return nil
}

func (l *lane) firstQueued() *Entry {
	e := l.first(l.queuedFrom, queuedStates)
	l.queuedFrom = l.newest
	if e != nil {
		l.queuedFrom = e.ID
	}
	return e
}
