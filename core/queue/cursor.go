package queue

import (
	"slices"

	"github.com/sluicemq/sluice/core/internal/minheap"
	"github.com/sluicemq/sluice/core/journal"
)

// A Cursor is one consumer's way through a queue. It looks at each entry once, so a selective consumer never rescans
// a backlog: an entry that becomes Ready behind the cursor is offered to it by id. Until a cursor passes over an entry
// it shares its lane's position, so that an offer costs the same for any number of consumers that take what comes.
type Cursor struct {
	// ReleasesGroups makes the cursor keep a group only while it holds one of the group's messages.
	ReleasesGroups bool

	positions []*position // by lane index; nil where it shares the lane's
	groups    int
	ahead     journal.ReadAhead
}

type position struct {
	next    uint64           // entries from this id on have not been looked at
	offered minheap.Heap[id] // ids below next; some may no longer be Ready

	// These are set in a cursor's own.
	cursor *Cursor
	lane   *lane
	place  int // in offers.own
}

type id uint64

func (i id) Rank() uint64 { return uint64(i) }

const (
	// maxOffered bounds the memory of a position that is not being moved.
	maxOffered = 4096
	// Offers wait until a cursor with its own position looks. If they are more than leastOffers, and come to more
	// than maxOfferWork for all such cursors, those go back to the lowest of them instead.
	leastOffers, maxOfferWork = 64, 1 << 18
)

// offers are a lane's positions, and what they have yet to be told.
type offers struct {
	front   position
	own     []*position
	pending []uint64
	lowest  uint64 // of those that were too many to list, or 0
}

// Groups returns how many groups belong to the cursor.
func (c *Cursor) Groups() int { return c.groups }

// Rewind makes the cursor look at every entry again.
func (c *Cursor) Rewind() {
	for _, p := range c.positions {
		if p != nil {
			own := p.lane.own
			last := len(own) - 1
			own[last].place = p.place
			own[p.place], own[last] = own[last], nil
			p.lane.own = own[:last]
		}
	}
	c.positions = nil
}

// Rewind makes all the queue's cursors look at every entry again.
func (q *Queue) Rewind() {
	for _, l := range q.lanes {
		l.rewind()
	}
}

func (l *lane) rewind() {
	for _, p := range l.own {
		p.cursor.positions[l.index] = nil
	}
	clear(l.own)
	l.own, l.pending, l.lowest = l.own[:0], l.pending[:0], 0
}

func (c *Cursor) ownPosition(l *lane) *position {
	if l.index < len(c.positions) {
		return c.positions[l.index]
	}
	return nil
}

func (c *Cursor) positionIn(l *lane) *position {
	p := c.ownPosition(l)
	if p == nil {
		return &l.front
	}
	l.passOnOffers()
	return p
}

// Detach ends a cursor. Its groups are free once their messages have come back.
func (q *Queue) Detach(c *Cursor) {
	c.Rewind()
	c.ReleasesGroups = true
	if c.groups == 0 {
		return
	}
	for hash, g := range q.groups {
		if g.owner == c {
			q.updateGroup(hash, g)
		}
	}
}

// offer tells one cursor, or with nil all, that an entry has become Ready.
func (l *lane) offer(entry uint64, only *Cursor) {
	l.front.offer(entry)
	switch {
	case len(l.own) == 0:
	case only != nil:
		if p := only.ownPosition(l); p != nil {
			p.offer(entry)
		}
	case l.lowest != 0:
		l.lowest = min(l.lowest, entry)
	case len(l.pending) < min(max(maxOfferWork/len(l.own), leastOffers), maxOffered):
		l.pending = append(l.pending, entry)
	default:
		l.lowest, l.pending = min(slices.Min(l.pending), entry), l.pending[:0]
	}
}

func (l *lane) passOnOffers() {
	if len(l.pending) == 0 && l.lowest == 0 {
		return
	}
	for _, p := range l.own {
		for _, entry := range l.pending {
			p.offer(entry)
		}
		if l.lowest != 0 {
			p.goBack(l.lowest)
		}
	}
	l.pending, l.lowest = l.pending[:0], 0
}

func (p *position) offer(entry uint64) {
	if entry >= p.next {
		return
	}
	p.offered.Push(id(entry))
	if len(p.offered) > maxOffered {
		p.goBack(entry)
	}
}

// goBack makes the position look at every entry from one on, and at those that it has been offered.
func (p *position) goBack(entry uint64) {
	if entry >= p.next {
		return
	}
	if len(p.offered) > 0 {
		entry = min(entry, uint64(p.offered[0]))
	}
	p.next, p.offered = entry, nil
}

// Next returns the first Ready entry that the cursor has not passed and whose group is not another's, or nil. It returns
// the same one until that is taken, passed or changed. With more, it has done a slice of the search and should be asked again.
func (q *Queue) Next(c *Cursor) (next *Entry, more bool) {
	for range enrolSlice {
		next = q.firstFor(c)
		if next == nil || next.Group == 0 || q.isMember(next) {
			return next, false
		}
		q.enrolMore()
	}
	return nil, true
}

func (q *Queue) firstFor(c *Cursor) (first *Entry) {
	for _, l := range q.lanes {
		switch e := q.nextIn(l, c); {
		case e == nil:
		case !q.interleaves:
			return e
		case first == nil || q.overtakes(e, first):
			first = e
		}
	}
	return first
}

func (q *Queue) nextIn(l *lane, c *Cursor) *Entry {
	for l.ready > 0 || len(l.sentBack.entries) > 0 {
		switch e := c.positionIn(l).candidate(l); {
		case e == nil && len(l.sentBack.entries) == 0:
			return nil
		case e == nil: // this consumer has passed over all that is Ready, so let it see what was sent back
			q.readyFirstSentBack(l)
		case q.Owner(e) == nil || q.Owner(e) == c:
			return e
		default:
			c.pass(l, e)
		}
	}
	return nil
}

func (p *position) candidate(l *lane) *Entry {
	for ; len(p.offered) > 0; p.offered.Pop() {
		if e := l.find(uint64(p.offered[0]), readyState); e != nil {
			return e
		}
	}
	e := l.first(p.next, readyState)
	p.next = l.newest + 1
	if e != nil {
		p.next = e.ID
	}
	return e
}

// pass moves a cursor past its candidate in a lane.
func (c *Cursor) pass(l *lane, e *Entry) {
	switch p := c.ownPosition(l); {
	case p == nil: // then e is the lane's first Ready entry
		l.passOnOffers()
		for len(c.positions) <= l.index {
			c.positions = append(c.positions, nil)
		}
		c.positions[l.index] = &position{next: e.ID + 1, cursor: c, lane: l, place: len(l.own)}
		l.own = append(l.own, c.positions[l.index])
	case len(p.offered) > 0:
		p.offered.Pop()
	default:
		p.next = e.ID + 1
	}
}

// Skip moves a cursor past the entry that Next returned, which it does not want.
// If the entry's group is the cursor's, another consumer may take that over.
func (q *Queue) Skip(c *Cursor, e *Entry) {
	c.pass(q.lane(e.Priority), e)
	if q.Owner(e) == c {
		g := q.groups[e.Group]
		g.passedOver = true
		q.updateGroup(e.Group, g)
	}
}
