package queue

import "github.com/sluicemq/sluice/core/internal/minheap"

// A Cursor is one consumer's way through a queue. It looks at each entry once,
// so a selective consumer never rescans a backlog: an entry that becomes Ready
// behind the cursor is offered to it by id.
type Cursor struct {
	// ReleasesGroups makes the cursor keep a group only while it holds one of the group's messages.
	ReleasesGroups bool

	positions []position // by lane index
	groups    int
	index     int // among the queue's cursors
}

type position struct {
	next    uint64           // entries from this id on have not been looked at
	offered minheap.Heap[id] // ids below next; some may no longer be Ready
}

type id uint64

func (i id) Rank() uint64 { return uint64(i) }

// maxOffered bounds the memory of a cursor that is not being moved.
const maxOffered = 4096

// Groups returns how many groups belong to the cursor.
func (c *Cursor) Groups() int { return c.groups }

// Rewind makes the cursor look at every entry again.
func (c *Cursor) Rewind() { c.positions = nil }

// Rewind makes all the queue's cursors look at every entry again.
func (q *Queue) Rewind() {
	for _, c := range q.cursors {
		c.Rewind()
	}
}

func (c *Cursor) positionIn(l *lane) *position {
	for len(c.positions) <= l.index {
		c.positions = append(c.positions, position{})
	}
	return &c.positions[l.index]
}

// Attach starts a cursor at the front of the queue.
func (q *Queue) Attach(c *Cursor) { c.index, q.cursors = len(q.cursors), append(q.cursors, c) }

// Detach ends a cursor. Its groups are free once their messages have come back.
func (q *Queue) Detach(c *Cursor) {
	last := len(q.cursors) - 1
	q.cursors[last].index = c.index
	q.cursors[c.index], q.cursors[last] = q.cursors[last], nil
	q.cursors = q.cursors[:last]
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
func (q *Queue) offer(l *lane, entry uint64, only *Cursor) {
	if only != nil {
		only.positionIn(l).offer(entry)
		return
	}
	for _, c := range q.cursors {
		c.positionIn(l).offer(entry)
	}
}

func (p *position) offer(entry uint64) {
	if entry >= p.next {
		return
	}
	p.offered.Push(id(entry))
	if len(p.offered) > maxOffered {
		*p = position{next: uint64(p.offered[0])}
	}
}

// Next returns the first Ready entry that the cursor has not passed and whose
// group is not another's, or nil. It returns the same one until that is taken,
// passed or changed.
func (q *Queue) Next(c *Cursor) (next *Entry) {
	for _, l := range q.lanes {
		switch e := q.nextIn(l, c); {
		case e == nil:
		case !q.interleaves:
			return e
		case next == nil || q.overtakes(e, next):
			next = e
		}
	}
	return next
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
			c.positionIn(l).pass(e)
		}
	}
	return nil
}

func (p *position) candidate(l *lane) *Entry {
	for ; len(p.offered) > 0; p.offered.Pop() {
		if e := l.find(uint64(p.offered[0])); e != nil && e.state == Ready {
			return e
		}
	}
	e := l.firstReady(p.next)
	p.next = l.newest + 1
	if e != nil {
		p.next = e.ID
	}
	return e
}

func (p *position) pass(e *Entry) {
	if len(p.offered) > 0 {
		p.offered.Pop()
	} else {
		p.next = e.ID + 1
	}
}

// Skip moves a cursor past the entry that Next returned, which it does not want.
// If the entry's group is the cursor's, another consumer may take that over.
func (q *Queue) Skip(c *Cursor, e *Entry) {
	c.positionIn(q.lane(e.Priority)).pass(e)
	if q.Owner(e) == c {
		g := q.groups[e.Group]
		g.passedOver = true
		q.updateGroup(e.Group, g)
	}
}
