package queue

import (
	"math"
	"slices"

	"github.com/sluicemq/sluice/core/journal"
)

// slabSize is the most entries that are allocated together.
const slabSize = 64

// A chunk is a run of a lane's entries, and the unit in which they leave memory. Each of them is either resident
// or in the chunk's block. Bringing entries into memory never moves those that are there, so a pointer to one stays good.
type chunk struct {
	lane  *lane
	first uint64 // no higher than any id in it, and higher than any in the chunk before
	last  uint64 // no lower than any id in it

	entries    []*Entry // the resident ones, by id; one that was removed may stay as a tombstone
	spare      []Entry
	hint       int    // where the last search ended
	oldestPage uint64 // no higher than any resident entry's
	block      *block

	live   int            // resident or not
	counts [states]uint16 // likewise

	wake       int64 // no later than the timer of any entry that has none of its own, or 0
	timerPlace int   // in its queue's heap, plus one

	listed, used bool     // it is in Index.recent; it has been used since PageOut last came by
	deferred     []change // replay's, until the block is read
}

// search returns the index of the first resident entry whose id is not below id.
func (c *chunk) search(id uint64) int {
	entries := c.entries
	low, high := 0, len(entries)
	switch {
	case id > c.last:
		return high
	case high == 0 || id <= entries[0].ID:
		return 0
	case id > entries[high-1].ID:
		return high
	}
	// Ids are often consecutive, and otherwise they are often asked for in order.
	if guess := id - entries[0].ID; guess < uint64(high) && entries[guess].ID == id {
		return int(guess)
	}
	for i := max(c.hint, 1); i < min(c.hint+2, high); i++ {
		if entries[i-1].ID < id && id <= entries[i].ID {
			c.hint = i
			return i
		}
	}
	for low < high {
		if middle := (low + high) / 2; entries[middle].ID < id {
			low = middle + 1
		} else {
			high = middle
		}
	}
	c.hint = low
	return low
}

// searchOn is search for a caller that goes on from where it was, so that no other entry has to be fetched.
func (c *chunk) searchOn(id uint64) int {
	if c.hint < len(c.entries) && c.entries[c.hint].ID == id {
		return c.hint
	}
	return c.search(id)
}

// resident returns the entry with that id if it is in memory, or nil.
func (c *chunk) resident(id uint64) *Entry {
	if i := c.search(id); i < len(c.entries) && c.entries[i].ID == id && c.entries[i].state != removed {
		return c.entries[i]
	}
	return nil
}

// allocate returns a copy of e for the caller to make resident. more is about how many will follow.
func (c *chunk) allocate(e *Entry, more int) *Entry {
	own := c.allocateNew(&e.Entry, more)
	*own = *e
	return own
}

// allocateNew is allocate for an entry that has no state yet.
func (c *chunk) allocateNew(stored *journal.Entry, more int) *Entry {
	if len(c.spare) == 0 {
		c.spare = make([]Entry, min(1+more, slabSize))
	}
	own := &c.spare[0]
	own.Entry, c.spare = *stored, c.spare[1:]
	if len(c.spare) == 0 {
		c.spare = nil
	}
	c.oldestPage = min(c.oldestPage, stored.Ref.Page)
	return own
}

// size counts the places that are taken, tombstones too.
func (c *chunk) size() int {
	if c.block == nil {
		return len(c.entries)
	}
	return len(c.entries) + c.block.count
}

func (c *chunk) has(set stateSet) bool { return set.anyOf(&c.counts) }

// setEntries replaces the resident entries.
func (c *chunk) setEntries(entries []*Entry) {
	added := len(entries) - len(c.entries)
	c.entries = entries
	c.lane.queue.index.countResident(added)
	c.touch()
}

// touch notes that the chunk is in use, and that PageOut may find something in it.
func (c *chunk) touch() {
	c.used = true
	if !c.listed && len(c.entries) > c.lane.queue.index.leastPaged {
		c.listed = true
		c.lane.queue.index.list(c)
	}
}

// dropTombstones drops those at the front, which keeps a look at the oldest entry cheap. PageOut drops the others.
func (c *chunk) dropTombstones() {
	entries, n := c.entries, 0
	for n < len(entries) && entries[n].state == removed {
		entries[n] = nil
		n++
	}
	switch {
	case n == len(entries) && cap(entries) <= 4*slabSize:
		c.setEntries(entries[:0])
		c.oldestPage = math.MaxUint64
	case n == len(entries):
		c.setEntries(nil)
		c.oldestPage = math.MaxUint64
	case n > 0:
		c.hint = max(c.hint-n, 0)
		c.setEntries(entries[n:])
	}
}

// compact leaves in memory only the entries for which stays is true, close together. It moves them.
func (c *chunk) compact(stays func(*Entry) bool) {
	kept := slices.DeleteFunc(slices.Clone(c.entries), func(e *Entry) bool { return e.state == removed || !stays(e) })
	if len(kept) == len(c.entries) {
		return
	}
	var entries []*Entry
	c.spare, c.oldestPage = nil, math.MaxUint64
	for i, e := range kept {
		entries = append(entries, c.allocate(e, len(kept)-1-i))
	}
	c.setEntries(entries)
}
