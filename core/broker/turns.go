package broker

import (
	"cmp"
	"math"
	"math/bits"
	"slices"
	"sort"
)

// A roster says which of a queue's consumers may have room, so that finding the
// next one does not take a look at thousands that are busy.
type roster struct {
	awake []uint64 // a bit for each place in line.consumers
	stale bool     // they have changed places
}

// wake must follow whatever may give a consumer room.
func (c *Consumer) wake() {
	q := c.queue
	if !c.browsing && !c.cancelled && !q.roster.stale {
		q.roster.awake[c.place/64] |= 1 << (c.place % 64)
	}
	c.session.conn.host.markDirty(q)
}

// tierOf is lower for a consumer that is served first.
func (q *line) tierOf(c *Consumer) int64 {
	tier := -2 * int64(min(max(c.priority, math.MinInt32), math.MaxInt32))
	if q.rules.dispatch == localFirst && c.session.conn.options.Relayed {
		tier++
	}
	return tier
}

// join puts a consumer behind those of its tier.
func (q *line) join(c *Consumer) {
	if c.tier = q.tierOf(c); c.selector != nil {
		q.selective++
	}
	c.place = sort.Search(len(q.consumers), func(i int) bool { return q.consumers[i].tier > c.tier })
	q.roster.stale = q.roster.stale || c.place < len(q.consumers)
	if q.consumers = slices.Insert(q.consumers, c.place, c); len(q.consumers) > 64*len(q.roster.awake) {
		q.roster.awake = append(q.roster.awake, 0)
	}
	if q.Attach(&c.cursor); q.active == nil && q.mayBeActive(c) {
		q.active = c
	}
}

func (q *line) part(c *Consumer) {
	if c.selector != nil {
		q.selective--
	}
	q.consumers, q.roster.stale = without(q.consumers, c), true
	if q.Detach(&c.cursor); q.active == c {
		q.chooseActive()
	}
}

// rank orders the consumers afresh, after a change of the rules.
func (q *line) rank() {
	for _, c := range q.consumers {
		c.tier = q.tierOf(c)
	}
	slices.SortStableFunc(q.consumers, func(a, b *Consumer) int { return cmp.Compare(a.tier, b.tier) })
	if q.roster.stale = true; q.active == nil || !q.mayBeActive(q.active) {
		q.chooseActive()
	}
}

func (q *line) mayBeActive(c *Consumer) bool { return q.rules.singleActive || c.standby }

func (q *line) chooseActive() {
	q.active = nil
	if i := slices.IndexFunc(q.consumers, q.mayBeActive); i >= 0 {
		q.active = q.consumers[i]
	}
}

// pick returns the consumer whose turn it is, or nil.
func (q *line) pick(round uint64) *Consumer {
	if q.active != nil && q.rules.quorum && q.rules.singleActive && q.consumers[0].priority > q.active.priority {
		// It gives way once it has settled what it holds, which keeps the order.
		if q.active.inFlight > 0 {
			return nil
		}
		q.active = q.consumers[0]
	}
	if c := q.active; c != nil {
		if c.spent == round || !c.hasRoom() {
			return nil
		}
		return c
	}
	if q.roster.stale {
		q.roster.stale = false
		for i, c := range q.consumers {
			c.place = i
			q.roster.awake[i/64] |= 1 << (i % 64)
		}
	}
	if q.rules.dispatch == ordered {
		q.turn = 0
	}
	c := q.firstWithRoom(q.turn, len(q.consumers), round)
	if c == nil || c.tier != q.consumers[0].tier {
		if earlier := q.firstWithRoom(0, min(q.turn, len(q.consumers)), round); c == nil || earlier != nil && earlier.tier < c.tier {
			c = earlier
		}
	}
	if c != nil {
		q.turn = c.place + 1
	}
	return c
}

func (q *line) firstWithRoom(from, to int, round uint64) *Consumer {
	for at := from; at < to; {
		word := &q.roster.awake[at/64]
		ahead := *word >> (at % 64)
		if ahead == 0 {
			at += 64 - at%64
			continue
		}
		if at += bits.TrailingZeros64(ahead); at >= to {
			break
		}
		if c := q.consumers[at]; c.spent != round {
			if c.hasRoom() {
				return c
			}
			*word &^= 1 << (at % 64)
		}
		at++
	}
	return nil
}
