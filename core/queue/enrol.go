package queue

import "math"

// A group knows its entries only up to the id Queue.enrolled. A short queue enrols each as it comes. A long one leaves
// that until a consumer gets there, so that a backlog takes no memory for its groups, and a start need not read it.
// Until then an entry keeps the state that it was given, and is never handed out.

const (
	// eagerShare is the part of the resident limit up to which a queue enrols entries as they come.
	eagerShare = 4
	// enrolSlice is how many times one call of Next enrols a chunk of each lane.
	enrolSlice = 4
)

func (q *Queue) isMember(e *Entry) bool { return e.Group != 0 && e.ID <= q.enrolled }

// enrolNew is for an entry that is about to get its first state.
func (q *Queue) enrolNew(e *Entry) {
	if e.Group != 0 && q.recovered && q.members == q.grouped && q.members <= q.index.residentLimit()/eagerShare {
		q.enrolled = max(q.enrolled, e.ID)
	}
}

// enrolMore enrols the entries up to the end of the chunk that comes next in any lane.
func (q *Queue) enrolMore() {
	from, upTo := q.enrolled+1, uint64(math.MaxUint64)
	var next []*chunk
	for _, l := range q.lanes {
		if at := l.locateAfter(q.enrolled); at < len(l.chunks) {
			next, upTo = append(next, l.chunks[at]), min(upTo, l.chunks[at].last)
		}
	}
	if len(next) == 0 {
		q.members = q.grouped // they differ only after a block has been lost
		return
	}
	q.enrolled = upTo
	var touched []uint64
	for _, c := range next {
		if b := c.block; b != nil && b.grouped > 0 && b.first <= upTo && b.last >= from {
			c.loadAll()
		}
		for _, e := range c.entries[c.search(from):c.search(upTo+1)] {
			if e.Group != 0 && e.state != removed {
				q.join(c, e)
				touched = append(touched, e.Group)
			}
		}
	}
	for _, hash := range touched {
		if g := q.groups[hash]; g != nil {
			q.updateGroup(hash, g)
		}
	}
}

// join adds an entry to its group in the state that it has. updateGroup must follow.
func (q *Queue) join(c *chunk, e *Entry) {
	g := q.group(e.Group)
	q.members++
	if e.state == Ready {
		q.countState(c, e, Waiting)
	}
	if e.state.Queued() {
		g.queued.Push(member(e.Key()))
	}
	g.count(e.state, +1)
}
