package queue

import (
	"math"
	"slices"
	"sort"

	"github.com/sluicemq/sluice/core/journal"
)

const chunkSize = 256

// A lane holds the entries of one priority by id, in chunks. Adding at the end
// and removing at the front, which is nearly all that happens, move nothing.
type lane struct {
	priority uint8
	index    int // of its place in a cursor
	chunks   []*chunk
	newest   uint64 // the highest id ever inserted
	ready    int
	// No queued entry has an id below queuedFrom.
	queuedFrom uint64
	sentBack   sentBack
}

// A chunk keeps removed entries as tombstones. Only a lane's sole chunk may be empty.
type chunk struct {
	first       uint64 // no higher than any id in it, and higher than any in the chunk before
	entries     []Entry
	live, ready int
	oldestPage  uint32 // no higher than any entry's
}

func (c *chunk) last() uint64 { return c.entries[len(c.entries)-1].ID }

// search returns the index of the first entry whose id is not below id.
func (c *chunk) search(id uint64) int {
	// Ids are often consecutive, and then the index can be worked out.
	if guess := id - c.first; guess < uint64(len(c.entries)) && c.entries[guess].ID == id {
		return int(guess)
	}
	low, high := 0, len(c.entries)
	for low < high {
		if middle := (low + high) / 2; c.entries[middle].ID < id {
			low = middle + 1
		} else {
			high = middle
		}
	}
	return low
}

// visit calls each for every entry, and works out the chunk's figures afresh.
func (c *chunk) visit(each func(*Entry)) {
	c.live, c.ready, c.oldestPage = 0, 0, math.MaxUint32
	for i := range c.entries {
		if e := &c.entries[i]; e.state != removed {
			each(e)
			c.live, c.oldestPage = c.live+1, min(c.oldestPage, e.Ref.Page)
			if e.state == Ready {
				c.ready++
			}
		}
	}
}

// locate returns the index of the chunk where id belongs. The lane has a chunk.
func (l *lane) locate(id uint64) int {
	last := len(l.chunks) - 1
	if id >= l.chunks[last].first {
		return last
	}
	if last == 0 || id < l.chunks[1].first {
		return 0
	}
	return sort.Search(last, func(i int) bool { return l.chunks[i].first > id }) - 1
}

func (l *lane) find(id uint64) *Entry {
	if len(l.chunks) == 0 || id > l.newest {
		return nil
	}
	c := l.chunks[l.locate(id)]
	if i := c.search(id); i < len(c.entries) && c.entries[i].ID == id && c.entries[i].state != removed {
		return &c.entries[i]
	}
	return nil
}

// insert adds an entry that has no state yet. Only replay inserts out of order.
func (l *lane) insert(stored *journal.Entry) (*chunk, *Entry) {
	if len(l.chunks) == 0 {
		l.chunks = append(l.chunks, &chunk{})
	}
	at := l.locate(stored.ID)
	c := l.chunks[at]
	i := len(c.entries)
	if stored.ID <= l.newest {
		i = c.search(stored.ID)
	}
	switch {
	case i < len(c.entries) && c.entries[i].ID == stored.ID:
		c.entries[i] = Entry{Entry: *stored}
	case len(c.entries) < chunkSize:
		c.entries = slices.Insert(c.entries, i, Entry{Entry: *stored})
	default:
		// Splitting at the point of insertion leaves room for a run of ascending ids.
		rest := &chunk{first: stored.ID, entries: append(make([]Entry, 0, chunkSize), c.entries[i:]...)}
		if len(rest.entries) > 0 {
			rest.first, c.entries = rest.entries[0].ID, c.entries[:i]
			c.first = min(c.first, stored.ID)
			c.visit(func(*Entry) {})
			rest.visit(func(*Entry) {})
		}
		l.chunks = slices.Insert(l.chunks, at+1, rest)
		return l.insert(stored)
	}
	if len(c.entries) == 1 {
		c.oldestPage = stored.Ref.Page
	}
	c.live, c.first, c.oldestPage = c.live+1, c.entries[0].ID, min(c.oldestPage, stored.Ref.Page)
	l.newest = max(l.newest, stored.ID)
	return c, &c.entries[i]
}

// afterRemove tidies a chunk that has gained a tombstone.
func (l *lane) afterRemove(at int) {
	c := l.chunks[at]
	c.live--
	switch {
	case c.live == 0 && len(l.chunks) == 1:
		c.entries = c.entries[:0]
	case c.live == 0 && at == 0:
		l.chunks[0] = nil
		l.chunks = l.chunks[1:]
	case c.live == 0:
		l.chunks = slices.Delete(l.chunks, at, at+1)
	case at == 0:
		// Dropping the front keeps a look at the oldest entry cheap.
		for c.entries[0].state == removed && len(l.chunks) > 1 {
			c.entries = c.entries[1:]
			c.first = c.entries[0].ID
		}
	case at < len(l.chunks)-1:
		c.shrink()
	}
}

// shrink keeps a few stragglers from pinning a whole chunk.
func (c *chunk) shrink() {
	if c.live*8 <= len(c.entries) {
		c.entries = slices.Clone(slices.DeleteFunc(c.entries, func(e Entry) bool { return e.state == removed }))
	}
}

// compact tidies all chunks after many removals.
func (l *lane) compact() {
	l.chunks = slices.DeleteFunc(l.chunks, func(c *chunk) bool { return c.live == 0 })
	for _, c := range l.chunks {
		c.shrink()
	}
}

// each yields the entries from an id on, and reports whether it reached the end.
func (l *lane) each(from uint64, yield func(*Entry) bool) bool {
	if len(l.chunks) == 0 {
		return true
	}
	for _, c := range l.chunks[l.locate(from):] {
		for i := c.search(from); i < len(c.entries); i++ {
			if e := &c.entries[i]; e.state != removed && !yield(e) {
				return false
			}
		}
	}
	return true
}

// eachBelow is each for the entries below an id, from the newest to the oldest.
func (l *lane) eachBelow(below uint64, yield func(*Entry) bool) bool {
	if len(l.chunks) == 0 {
		return true
	}
	for _, c := range slices.Backward(l.chunks[:l.locate(below)+1]) {
		for i := c.search(below) - 1; i >= 0; i-- {
			if e := &c.entries[i]; e.state != removed && !yield(e) {
				return false
			}
		}
	}
	return true
}

func (l *lane) firstQueued() (first *Entry) {
	l.each(l.queuedFrom, func(e *Entry) bool {
		l.queuedFrom = e.ID
		if e.state.Queued() {
			first = e
		}
		return first == nil
	})
	return first
}

// firstReady returns the first Ready entry from an id on, or nil.
func (l *lane) firstReady(from uint64) *Entry {
	if from > l.newest {
		return nil
	}
	for _, c := range l.chunks[l.locate(from):] {
		if c.ready == 0 {
			continue
		}
		for i := c.search(from); i < len(c.entries); i++ {
			if c.entries[i].state == Ready {
				return &c.entries[i]
			}
		}
	}
	return nil
}
