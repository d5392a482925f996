package journal

import (
	"bytes"
	"container/list"
)

const (
	// minRoom is the size at which a quiet journal's buffers begin.
	minRoom = 4 << 10
	// idleTicks is for how many seconds a buffer stays in memory unused.
	idleTicks = 10
	// A journal may fill one readBackShare of the memory limit with what it has read back, for each of up to sharingReaders.
	readBackShare, sharingReaders = 32, 4
)

// A buffer is some of a page in memory: all from one offset on, or single messages end to end.
type buffer struct {
	page  *page
	data  []byte
	start int   // the offset in the page of data, unless it has parts
	parts []Ref // those messages
	left  int   // how many of them have not been released

	cache   *cache
	element *list.Element
	used    uint32 // in ticks
}

func (b *buffer) message(ref Ref) []byte { return cut(b.data, int(ref.at)-b.start, ref) }

func cut(data []byte, at int, ref Ref) []byte { return data[at : at+ref.Size() : at+ref.Size()] }

// A part is a message in a buffer of single ones. While it is being read, it has no buffer.
type part struct {
	buffer *buffer
	at     int
}

// A cache lists buffers, those used longest ago first.
type cache struct {
	buffers list.List
	size    int64
}

func (j *Journal) keep(c *cache, b *buffer) *buffer {
	b.cache, b.element, b.used = c, c.buffers.PushBack(b), j.ticks
	j.countMemory(c, cap(b.data))
	return b
}

func (j *Journal) countMemory(c *cache, bytes int) {
	c.size += int64(bytes)
	j.cached.Add(int64(bytes))
	j.budget.Memory.Add(int64(bytes))
}

func (j *Journal) replaceData(b *buffer, data []byte) {
	j.countMemory(b.cache, cap(data)-cap(b.data))
	b.data = data
}

// drop takes a buffer, which may be nil, out of memory.
func (j *Journal) drop(b *buffer) {
	if b == nil || b.cache == nil {
		return
	}
	b.cache.buffers.Remove(b.element)
	j.countMemory(b.cache, -cap(b.data))
	p := b.page
	if p.buffer == b {
		p.buffer = nil
	}
	for i := 0; b.left > 0 && i < len(b.parts); i++ {
		if at := b.parts[i].at; p.parts[at].buffer == b {
			delete(p.parts, at)
		}
	}
	if len(p.parts) == 0 {
		p.parts = nil
	}
	*b = buffer{}
}

func (j *Journal) dropPart(p *page, ref Ref) {
	b := p.parts[ref.at].buffer
	if b == nil {
		return
	}
	delete(p.parts, ref.at)
	b.left--
	if b.left == 0 {
		j.drop(b)
	}
}

// Bytes returns a message's encoding, which never changes, or nil if that is not in memory.
func (j *Journal) Bytes(ref Ref) []byte {
	p := j.page(ref.Page)
	b, data := p.find(ref)
	if b != nil {
		j.touch(b)
		p.wanted = true
	}
	return data
}

func (j *Journal) touch(b *buffer) {
	b.cache.buffers.MoveToBack(b.element)
	b.used = j.ticks
}

func (p *page) find(ref Ref) (*buffer, []byte) {
	if b := p.buffer; b != nil && int(ref.at) >= b.start {
		return b, b.message(ref)
	}
	if found := p.parts[ref.at]; found.buffer != nil {
		return found.buffer, cut(found.buffer.data, found.at, ref)
	}
	return nil, nil
}

// makeRoom lets the buffer of a page that is being filled take n more bytes. It grows by doubling, up to
// the page's limit. usual has the size that the last page came to, at which the next begins.
func (j *Journal) makeRoom(p *page, n, limit int, usual *int) {
	if p.buffer == nil {
		p.buffer = j.keep(&j.fresh, &buffer{page: p, start: p.size})
	}
	b := p.buffer
	if need := len(b.data) + n; need > cap(b.data) {
		room := max(need, min(max(2*cap(b.data), *usual, minRoom), limit-b.start))
		*usual = max(*usual, room)
		j.replaceData(b, append(makeUnzeroed(room), b.data...))
	}
	if b.used != j.ticks {
		j.touch(b)
	}
}

// shrink gives back the room that a page has not needed.
func (j *Journal) shrink(p *page) {
	if b := p.buffer; b != nil && len(b.data) < cap(b.data)/2 {
		j.replaceData(b, bytes.Clone(b.data))
	}
}

// dropUnwanted takes full pages out of memory as soon as they are on disk, unless they are wanted.
func (j *Journal) dropUnwanted() {
	for len(j.retired) > 0 {
		p := j.retired[0]
		switch {
		case p.wanted || p.buffer == nil:
		case len(p.records) == 0:
			j.requestUpkeep() // spilling is not safe in the middle of an operation
			return
		case p.lastRecord() > j.written:
			return
		default:
			j.drop(p.buffer)
		}
		j.retired[0], j.retired = nil, j.retired[1:]
	}
}

// excess returns how much this journal should drop. It always keeps a share, to make progress with.
func (j *Journal) excess() int64 {
	memory := &j.budget.Memory
	return min(memory.Excess(), j.cached.Load()-memory.Limit()/(2*j.budget.Journals()))
}

// evict drops the buffers that are not worth their memory, or that the hub needs it back from.
func (j *Journal) evict() {
	j.dropUnwanted()
	j.evictFrom(&j.readBack, j.readBack.size-j.readBackLimit())
	j.evictFrom(&j.fresh, j.excess())
	j.evictFrom(&j.readBack, j.excess()) // last, since it was read for a reader that is about to want it
}

func (j *Journal) readBackLimit() int64 {
	return j.budget.Memory.Limit() / readBackShare * int64(min(j.recentReaders(), sharingReaders))
}

// evictFrom drops at least excess bytes, if it can.
func (j *Journal) evictFrom(c *cache, excess int64) {
	for next, target := c.buffers.Front(), c.size-excess; next != nil && c.size > target; {
		b := next.Value.(*buffer)
		next = next.Next()
		if len(b.page.records) == 0 && !b.page.staging {
			j.requestUpkeep() // which spills it
			target += int64(cap(b.data))
		} else {
			j.dropWritten(b)
		}
	}
}

// dropIdle drops what nobody has used for a while.
func (j *Journal) dropIdle(c *cache) {
	for next := c.buffers.Front(); next != nil; {
		b := next.Value.(*buffer)
		next = next.Next()
		if j.ticks-b.used < idleTicks {
			return
		}
		j.dropWritten(b)
	}
}

// dropWritten drops as much of a buffer as can be read back.
func (j *Journal) dropWritten(b *buffer) {
	switch p := b.page; {
	case b.cache == &j.readBack:
		j.drop(b)
	case p == j.active:
		j.dropWrittenBatches()
	case !p.staging && len(p.records) > 0 && p.lastRecord() <= j.written:
		j.drop(b)
	}
}

// dropWrittenBatches leaves the active page only what has yet to be written.
func (j *Journal) dropWrittenBatches() {
	b, waiting := j.active.buffer, j.waitingBytes()
	j.batchRoom = 0
	if waiting == 0 {
		j.drop(b)
	} else if written := len(b.data) - waiting; written > 0 {
		b.start += written
		j.replaceData(b, bytes.Clone(b.data[written:]))
	}
}

// spillTransient sends to the log the transient pages that evict has to be able to drop.
func (j *Journal) spillTransient() {
	excess := j.excess()
	if p := j.transient; p != nil && (excess > 0 || p.all.refs == 0 && j.ticks-p.buffer.used >= idleTicks) {
		j.closeTransientPage()
		j.transientRoom = 0
	}
	var chosen []*page
	for _, p := range j.retired {
		if !p.wanted {
			chosen = append(chosen, p)
		}
	}
	for next := j.fresh.buffers.Front(); next != nil && excess > 0; next = next.Next() {
		if b := next.Value.(*buffer); b.page != j.active && !b.page.staging {
			excess -= int64(cap(b.data))
			chosen = append(chosen, b.page)
		}
	}
	for _, p := range chosen {
		if p.buffer != nil {
			j.spill(p)
		}
	}
	j.Flush()
}
