package queue

import (
	"slices"
	"unsafe"
)

const (
	// entryCost is the memory that a resident entry takes.
	entryCost = int(unsafe.Sizeof(Entry{}) + unsafe.Sizeof(&Entry{}))
	// residentShare is the part of the memory limit that entries may take, if that is more than leastResident of them.
	residentShare, leastResident = 32, 16_000
	// pageOutSlice is how many chunks one call of PageOut works on.
	pageOutSlice = 16
)

// load brings into memory the entries of the chunk's block that picks picks. It is asked about each, in order.
func (c *chunk) load(picks func(*Entry) bool) {
	c.loadOf(c.readBlock(), picks)
}

func (c *chunk) readBlock() []Entry { return c.lane.queue.index.read(c.block, c.lane.queue.recovery) }

// loadOf is load for a block that has just been read.
func (c *chunk) loadOf(stored []Entry, picks func(*Entry) bool) {
	b, q := c.block, c.lane.queue
	if stored == nil {
		c.dropBlock() // the journal has failed, and the figures stay right until it is opened again
		return
	}
	var rest Summary
	var picked []*Entry
	for i := range stored {
		switch e := &stored[i]; {
		case e.state == removed:
		case picks(e):
			picked = append(picked, e)
			b.take(i, len(stored))
		default:
			rest.add(e)
		}
	}
	b.Summary = rest
	if rest.count == 0 {
		q.index.journal.Blocks().Free(b.stored)
		c.block = nil
	}
	if len(picked) > 0 {
		c.merge(picked)
	}
}

// merge makes copies of entries resident.
func (c *chunk) merge(added []*Entry) {
	merged, old := make([]*Entry, 0, len(c.entries)+len(added)), c.entries
	for i, e := range added {
		for ; len(old) > 0 && old[0].ID < e.ID; old = old[1:] {
			merged = append(merged, old[0])
		}
		merged = append(merged, c.allocate(e, len(added)-1-i))
	}
	c.setEntries(append(merged, old...))
}

// loadStates makes sure that the entries which are in one of the states, from an id on, are resident.
func (c *chunk) loadStates(from uint64, in stateSet) {
	if b := c.block; b != nil && b.last >= from && in.anyOf(&b.counts) {
		c.load(func(e *Entry) bool { return in.has(e.state) })
	}
	c.used = true
}

func (c *chunk) loadAll() {
	if c.block != nil {
		c.load(func(*Entry) bool { return true })
	}
}

// loadFrom loads up to n entries from an id on, that are in the same state as the first of them.
func (c *chunk) loadFrom(id uint64, n int) {
	state := removed
	c.load(func(e *Entry) bool {
		if e.ID < id || n == 0 || state != removed && e.state != state {
			return false
		}
		state, n = e.state, n-1
		return true
	})
}

// dropBlock takes a chunk's block out of the queue, with its entries, and returns it.
func (c *chunk) dropBlock() *block {
	b := c.block
	c.countBlock(-1)
	c.block = nil
	return b
}

// countBlock adds the chunk's block to the figures of the chunk, its lane and its queue, or with -1 takes it off them.
func (c *chunk) countBlock(sign int) {
	b, l, q := c.block, c.lane, c.lane.queue
	for s, n := range b.counts {
		c.counts[s] += uint16(sign) * n
		q.counts[s] += sign * int(n)
	}
	c.live += sign * b.count
	l.ready += sign * int(b.counts[Ready])
	q.total, q.bytes, q.queuedBytes = q.total+sign*b.count, q.bytes+int64(sign)*b.bytes, q.queuedBytes+int64(sign)*b.queuedBytes
	q.grouped += sign * int(b.grouped)
}

// staysResident reports whether an entry is about to be used: a consumer has it, or its timer is near.
func staysResident(e *Entry) bool { return e.state == Unacked || e.timed }

// pageOut moves what it can of a chunk to a new block. Nobody may hold one of its entries.
func (c *chunk) pageOut() {
	q, x := c.lane.queue, c.lane.queue.index
	leaving, tombstones := 0, 0
	for _, e := range c.entries {
		if e.state == removed {
			tombstones++
		} else if !staysResident(e) {
			leaving++
		}
	}
	if leaving <= max(x.leastPaged, tombstones) {
		c.compact(func(*Entry) bool { return true })
		return
	}
	var stored []Entry
	if c.block != nil {
		stored = c.readBlock()
		if stored == nil {
			return
		}
		x.journal.Blocks().Free(c.block.stored)
	}
	b, out := &block{stale: !q.recovered}, packer{data: x.packed[:0]}
	add := func(e *Entry) {
		if e.state != removed && !staysResident(e) {
			b.add(e)
			out.add(e)
		}
	}
	for _, e := range c.entries {
		for ; len(stored) > 0 && stored[0].ID < e.ID; stored = stored[1:] {
			add(&stored[0])
		}
		add(e)
	}
	for i := range stored {
		add(&stored[i])
	}
	x.packed, b.stored, c.block = out.data, x.journal.Blocks().Put(slices.Clone(out.data)), b
	c.compact(staysResident)
}

// residentLimit returns how many entries the hub's indexes may have in memory together, beside those that have to stay.
func (x *Index) residentLimit() int {
	return min(x.journal.Sizes().Resident, max(int(x.budget.Memory.Limit())/residentShare/entryCost, leastResident))
}

// pageable returns how many resident entries could leave memory.
func (x *Index) pageable() int { return max(x.resident-x.unacked-x.nearTimers, 0) }

// isOver reports whether the hub has more than so many eighths of the limit pageable, and this index more than half its share.
func (x *Index) isOver(eighths int) bool {
	limit, own := x.residentLimit(), x.pageable()
	return int(x.budget.Pageable.Load())+own-x.reported.pageable > limit*eighths/8 && own > limit/int(2*x.budget.Journals())
}

// countResident follows a change in the number of resident entries.
func (x *Index) countResident(added int) {
	x.resident += added
	x.review()
}

// review tells the budget, in steps, what is resident, and asks for PageOut if that is too much.
func (x *Index) review() {
	now, step := usage{x.resident, x.pageable()}, x.reportStep
	if resident, pageable := now.resident-x.reported.resident, now.pageable-x.reported.pageable; max(resident, -resident, pageable, -pageable) < step {
		return
	}
	x.report(now)
	x.stuck = min(x.stuck, now.pageable+x.residentLimit()/16)
	if x.needsPageOut() {
		x.journal.RequestPageOut()
	}
}

func (x *Index) needsPageOut() bool { return x.pageable() > x.stuck && x.isOver(8) }

type usage struct{ resident, pageable int }

func (x *Index) report(now usage) {
	x.budget.Pageable.Add(int64(now.pageable - x.reported.pageable))
	x.budget.Memory.Add(int64((now.resident - x.reported.resident) * entryCost))
	x.reported = now
}

// list adds a chunk to those that PageOut looks at.
func (x *Index) list(c *chunk) {
	if len(x.recent) >= x.sweepAt {
		x.sweepRecent()
	}
	x.recent = append(x.recent, c)
}

// sweepRecent takes off the list the chunks that have little or nothing resident.
func (x *Index) sweepRecent() {
	x.recent = slices.DeleteFunc(x.recent, func(c *chunk) bool {
		c.listed = len(c.entries) > x.leastPaged
		return !c.listed
	})
	x.sweepAt = 2*len(x.recent) + 64
}

// Rest implements journal.Index.
func (x *Index) Rest() {
	for _, c := range x.recent {
		if len(c.entries) == 0 {
			c.entries, c.spare = nil, nil
		}
	}
	x.sweepRecent()
	x.readBuffer, x.packed, x.unpacked, x.times = nil, nil, nil, nil
}

// PageOut implements journal.Index. It takes the chunks in the order in which they came into
// memory, and gives one that has been used since another round.
func (x *Index) PageOut() (more bool) {
	x.review()
	if x.pagingOut || x.needsPageOut() {
		x.pagingOut = x.pageOutSome()
		return true
	}
	more = x.releaseSome()
	if more {
		return true
	}
	return x.applySomeDeferred()
}

func (x *Index) pageOutSome() (more bool) {
	for done := 0; done < pageOutSlice; {
		if !x.isOver(7) {
			x.stuck = 0
			return false
		}
		if len(x.recent) == 0 {
			x.stuck = x.pageable() + x.residentLimit()/16
			return false
		}
		c := x.recent[0]
		x.recent[0], x.recent = nil, x.recent[1:]
		if c.used {
			c.used, x.recent = false, append(x.recent, c)
			continue
		}
		c.pageOut()
		c.listed, done = false, done+1
	}
	return true
}
