package queue

import (
	"container/heap"
	"math"
	"slices"
)

// An entry's timer is its expiry or, while it is Delayed, its due time. A chunk knows only its earliest. When that comes,
// the chunk's next few entries get timers of their own, and stay in memory until those fire. So timers take no memory for
// each entry, and a block is read once for many, in whatever order they fall due.

const (
	// A chunk's entries get their own timers at least for this long ahead, and never for longer than farAhead. Both are in milliseconds.
	nearAhead, farAhead = 1000, 24 * 3600 * 1000
	// leastPromoted is the least share of them that a chunk has.
	leastPromoted = 4
)

// wake returns when an entry next needs a look, in milliseconds since 1970, or 0.
func (e *Entry) wake() (at int64) {
	if e.state == Delayed && !e.fellDue {
		at = max(e.Due, 1)
	}
	if e.Expires != 0 && e.state.Queued() {
		at = earlier(at, max(min(e.Expires, math.MaxInt64-1), 0)+1)
	}
	return at
}

// earlier returns the earlier of two times, of which 0 is none.
func earlier(a, b int64) int64 {
	if a == 0 || b != 0 && b < a {
		return b
	}
	return a
}

// A timer is for one resident entry. Nothing cancels it: it finds out for itself whether there is still anything to do.
type timer struct {
	at   int64
	id   uint64
	lane *lane
}

func (t timer) before(other timer) bool {
	return t.at < other.at || t.at == other.at && t.id < other.id
}

func (c *chunk) timer() timer { return timer{at: c.wake, id: c.first} }

type timers struct {
	near    nearHeap
	chunks  chunkHeap
	sweepAt int // the size of near at which its stale timers are dropped
}

// arm makes sure that a chunk is looked at by a time, unless that is 0.
func (t *timers) arm(c *chunk, at int64) {
	if earlier(c.wake, at) == c.wake {
		return
	}
	q := c.lane.queue
	next := q.NextTimer()
	c.wake = at
	if c.timerPlace == 0 {
		heap.Push(&t.chunks, c)
		q.index.timedChunks++
	} else {
		heap.Fix(&t.chunks, c.timerPlace-1)
	}
	if earlier(next, at) != next {
		q.index.OnTimer(q.id, at)
	}
}

func (t *timers) forget(c *chunk) {
	if c.timerPlace != 0 {
		heap.Remove(&t.chunks, c.timerPlace-1)
		c.wake = 0
		c.lane.queue.index.timedChunks--
	}
}

// NextTimer returns when the queue next needs Fire, or 0.
func (q *Queue) NextTimer() (at int64) {
	if t := &q.timers; len(t.near) > 0 {
		at = t.near[0].at
	}
	if t := &q.timers; len(t.chunks) > 0 {
		at = earlier(at, t.chunks[0].wake)
	}
	return at
}

// Fire shows each the entries that have expired or fallen due by now, in the order of those times and then of arrival. It stops
// after about limit entries, and returns how many it has looked at. One that each leaves Delayed is not shown again until it expires.
func (q *Queue) Fire(now int64, limit int, each func(*Entry)) (work int) {
	t, x := &q.timers, q.index
	for work < limit {
		nearDue := len(t.near) > 0 && t.near[0].at <= now
		chunkDue := len(t.chunks) > 0 && t.chunks[0].wake <= now
		switch {
		// When more are overdue than may have timers, the order between chunks gives way.
		case chunkDue && (!nearDue || t.chunks[0].timer().before(t.near[0]) && len(t.near) < x.timerLimit()):
			work += 1 + q.promote(t.chunks[0], now)/16
		case nearDue:
			work++
			q.fireFirst(now, each)
		default:
			return work
		}
	}
	return work
}

func (q *Queue) fireFirst(now int64, each func(*Entry)) {
	x, c, e := q.index, q.timers.near[0].chunk(), q.timers.near[0].entry()
	q.timers.near.dropFirst()
	x.nearTimers--
	if e == nil {
		return
	}
	x.firing, e.timed, e.fellDue = e, false, e.Due <= now
	each(e)
	x.firing = nil
	c.touch()
	if e.state != removed {
		q.timers.arm(c, e.wake())
	}
}

func (t timer) chunk() *chunk { return t.lane.chunkOf(t.id) }

// entry returns nil if the timer is stale.
func (t timer) entry() *Entry {
	if c := t.chunk(); c != nil {
		if e := c.resident(t.id); e != nil && e.timed && e.wake() == t.at {
			return e
		}
	}
	return nil
}

// promote gives a chunk's earliest entries timers of their own, and returns how many entries it has looked at.
func (q *Queue) promote(c *chunk, now int64) (work int) {
	t, x, until := &q.timers, q.index, now+nearAhead
	if b := c.block; b != nil && b.wake != 0 && b.wake <= until {
		stored := c.readBlock()
		until, work = max(until, min(c.horizon(stored), now+farAhead)), len(stored)
		c.loadOf(stored, func(e *Entry) bool { return e.wake() != 0 && e.wake() <= until })
	}
	t.forget(c)
	t.sweep(x)
	var next int64
	if c.block != nil {
		next = c.block.wake
	}
	for _, e := range c.entries {
		switch at := e.wake(); {
		case at == 0 || e.timed:
		case at <= until:
			e.timed = true
			t.near.add(timer{at, e.ID, c.lane})
			x.nearTimers++
		default:
			next = earlier(next, at)
		}
	}
	t.arm(c, next)
	return work + len(c.entries)
}

// timerLimit returns about how many entries may have timers of their own. The more they are, the fewer times a block is read.
func (x *Index) timerLimit() int { return 2 * x.residentLimit() / int(min(x.budget.Journals(), 4)) }

// horizon returns the time up to which a chunk's entries, with those stored in its block,
// are no more than its share of the timers, however many have the same time.
func (c *chunk) horizon(stored []Entry) int64 {
	x, share := c.lane.queue.index, leastPromoted
	if room := x.timerLimit(); x.nearTimers < room {
		share = max(share, room/x.timedChunks)
	}
	x.times = x.times[:0]
	note := func(e *Entry) {
		if at := e.wake(); at != 0 {
			x.times = append(x.times, at)
		}
	}
	for i := range stored {
		note(&stored[i])
	}
	c.eachResident(note)
	if len(x.times) <= share {
		return math.MaxInt64
	}
	slices.Sort(x.times)
	return x.times[share] - 1
}

// sweep keeps entries that have left early from leaving timers behind.
func (t *timers) sweep(x *Index) {
	if before := len(t.near); before >= t.sweepAt {
		t.near = slices.Clone(slices.DeleteFunc(t.near, func(each timer) bool { return each.entry() == nil }))
		heap.Init(&t.near)
		x.nearTimers += len(t.near) - before
		t.sweepAt = 2*len(t.near) + 4096
	}
}
