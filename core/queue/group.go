package queue

import (
	"github.com/sluicemq/sluice/core/internal/minheap"
	"github.com/sluicemq/sluice/core/journal"
)

// maxIdleGroups is how many groups with no message a queue remembers the consumer of.
const maxIdleGroups = 100_000

// A group is delivered in the order of arrival, whatever the priorities, and to
// one consumer at a time. Only its first queued entry can be Ready.
type group struct {
	queued     minheap.Heap[member] // may hold entries that have left
	size       int                  // entries that are queued or in flight
	inFlight   int
	ready      journal.Key // zero if none is
	owner      *Cursor
	passedOver bool // the owner's selector has passed over the Ready entry
	idle       bool
}

type member journal.Key

func (m member) Rank() uint64 { return m.ID }

// Owner returns the cursor that the entry's group belongs to, or nil.
func (q *Queue) Owner(e *Entry) *Cursor {
	if !q.isMember(e) || q.groups[e.Group] == nil {
		return nil
	}
	return q.groups[e.Group].owner
}

// SetUnitOfOrder says whether a group may have only one message in flight.
func (q *Queue) SetUnitOfOrder(on bool) {
	if q.unitOfOrder != on {
		q.unitOfOrder = on
		for hash, g := range q.groups {
			q.updateGroup(hash, g)
		}
	}
}

// group returns the group with that hash, and makes it if there is none.
func (q *Queue) group(hash uint64) *group {
	g := q.groups[hash]
	if g == nil {
		if q.groups == nil {
			q.groups = map[uint64]*group{}
		}
		g = &group{}
		q.groups[hash] = g
	}
	return g
}

func (q *Queue) transitionInGroup(c *chunk, e *Entry, s State, by *Cursor) {
	g := q.group(e.Group)
	if e.state == removed {
		q.members++
	} else if s == removed {
		q.members--
	}
	if s == Ready {
		s = Waiting // until updateGroup finds that it is first
	}
	if e.state == Ready {
		g.ready = journal.Key{}
	}
	if s.Queued() && !e.state.Queued() {
		g.queued.Push(member(e.Key()))
	}
	g.count(e.state, -1)
	g.count(s, +1)
	if by != nil && g.owner == nil {
		g.owner = by
		by.groups++
	}
	q.countState(c, e, s)
	q.updateGroup(e.Group, g)
}

func (g *group) count(s State, n int) {
	if s == Unacked {
		g.inFlight += n
	}
	if s == Unacked || s.Queued() {
		g.size += n
	}
}

// updateGroup restores a group's rules after any change.
func (q *Queue) updateGroup(hash uint64, g *group) {
	freed := g.owner != nil && g.inFlight == 0 &&
		(g.owner.ReleasesGroups || g.passedOver || g.size == 0 && !g.idle && q.idleGroups >= maxIdleGroups)
	if freed {
		g.owner.groups--
		g.owner, g.passedOver = nil, false
	}
	if idle := g.size == 0 && g.owner != nil; idle != g.idle {
		g.idle = idle
		if idle {
			q.idleGroups++
		} else {
			q.idleGroups--
		}
	}
	if g.size == 0 {
		g.queued = nil
		if g.owner == nil {
			delete(q.groups, hash)
		}
		return
	}

	first := q.firstOf(g)
	if first != nil && (first.state == Delayed || q.unitOfOrder && g.inFlight > 0) {
		first = nil
	}
	if g.ready.ID != 0 && (first == nil || first.ID != g.ready.ID) {
		if e := q.Find(g.ready); e != nil {
			q.setGroupState(e, Waiting)
		}
		g.ready = journal.Key{}
	}
	if first != nil && (first.state == Waiting || freed) {
		g.ready = first.Key()
		q.setGroupState(first, Ready).offer(first.ID, g.owner)
	}
}

func (q *Queue) firstOf(g *group) *Entry {
	for ; len(g.queued) > 0; g.queued.Pop() {
		if e := q.lane(g.queued[0].Priority).find(g.queued[0].ID, queuedStates); e != nil {
			return e
		}
	}
	return nil
}

func (q *Queue) setGroupState(e *Entry, s State) *lane {
	c := q.chunkOf(e.Key())
	q.countState(c, e, s)
	return c.lane
}

// CloseGroup takes an entry's group from its cursor, so that any may have the group's next
// message, even while the earlier ones are in flight.
func (q *Queue) CloseGroup(e *Entry) {
	if q.Owner(e) == nil {
		return
	}
	g := q.groups[e.Group]
	g.owner.groups--
	g.owner, g.passedOver = nil, false
	if g.ready.ID != 0 {
		q.lane(g.ready.Priority).offer(g.ready.ID, nil)
	}
}
