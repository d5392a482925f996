package queue

import (
	"slices"

	"github.com/sluicemq/sluice/core/journal"
)

// Replay may change entries in any order. A change to a chunk that is on disk is
// deferred, so that its block is read once for many changes and not once for each.

type changeKind uint8

const (
	put changeKind = iota
	update
	remove
)

type change struct {
	kind  changeKind
	entry journal.Entry // for remove, only its key
}

// Put implements journal.Index. A copy replaces an original that is not yet purged.
func (x *Index) Put(queue uint64, e *journal.Entry) { x.Queue(queue).change(put, e) }

// Update implements journal.Index.
func (x *Index) Update(queue uint64, e *journal.Entry) {
	if q := x.existing(queue); q != nil {
		q.change(update, e)
	}
}

// Remove implements journal.Index.
func (x *Index) Remove(queue uint64, key journal.Key) {
	if q := x.existing(queue); q != nil {
		q.change(remove, &journal.Entry{ID: key.ID, Priority: key.Priority})
	}
}

func (q *Queue) change(kind changeKind, stored *journal.Entry) {
	x, c := q.index, q.chunkOf(stored.Key())
	if c != nil && (c.block != nil || c.deferred != nil) {
		if c.deferred == nil {
			x.deferring = append(x.deferring, c)
		}
		c.deferred, x.deferred = append(c.deferred, change{kind, *stored}), x.deferred+1
		return
	}
	var e *Entry
	if c != nil {
		e = c.resident(stored.ID)
	}
	switch {
	case e == nil && kind == put:
		q.Insert(stored, Held)
	case e == nil:
	case kind == put:
		x.journal.Release(&e.Entry)
		q.countState(c, e, removed)
		e.Entry, c.oldestPage = *stored, min(c.oldestPage, stored.Ref.Page)
		q.countState(c, e, Held)
	case kind == update:
		// These three describe the message, which an update never changes, and the queue has counted by them.
		old := e.Entry
		e.Entry = *stored
		e.Ref, e.BodySize, e.Group = old.Ref, old.BodySize, old.Group
	default:
		x.journal.Release(&e.Entry)
		q.Remove(e)
	}
}

func (q *Queue) chunkOf(key journal.Key) *chunk {
	if l := q.lane(key.Priority); l != nil {
		return l.chunkOf(key.ID)
	}
	return nil
}

func (c *chunk) applyDeferred() {
	q, changes := c.lane.queue, c.deferred
	if changes == nil {
		return
	}
	c.deferred, q.index.deferred = nil, q.index.deferred-len(changes)
	c.loadAll()
	for i := range changes {
		q.change(changes[i].kind, &changes[i].entry)
	}
}

func (q *Queue) applyDeferredFor(key journal.Key) {
	for c := q.chunkOf(key); c != nil && c.deferred != nil; c = q.chunkOf(key) {
		c.applyDeferred()
	}
}

// applySomeDeferred works off the deferred changes once they are many, and reports whether it has done anything.
func (x *Index) applySomeDeferred() bool {
	x.applying = len(x.deferring) > 0 && (x.applying || x.deferred > x.residentLimit())
	if x.applying {
		c := x.deferring[0]
		x.deferring[0], x.deferring = nil, x.deferring[1:]
		c.applyDeferred()
	}
	return x.applying
}

func (x *Index) applyAllDeferred() {
	for more := true; more; {
		x.applying = true
		more = x.PageOut()
	}
}

// Clear implements journal.Index.
func (x *Index) Clear(queue uint64, keep []journal.Key) {
	q := x.existing(queue)
	if q == nil {
		return
	}
	x.applyAllDeferred()
	ids := make([]uint64, len(keep))
	for i, key := range keep {
		ids[i] = key.ID
	}
	slices.Sort(ids)
	keepsNone := func(from, to uint64) bool {
		i, _ := slices.BinarySearch(ids, from)
		return i == len(ids) || ids[i] > to
	}
	q.removeFunc(func(s *Summary) bool { return keepsNone(s.first, s.last) }, func(e *Entry) bool { return keepsNone(e.ID, e.ID) })
}

// Replayed implements journal.Index.
func (x *Index) Replayed() {
	x.applyAllDeferred()
	x.replayed = true
}
