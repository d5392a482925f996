package queue

import (
	"slices"

	"github.com/sluicemq/sluice/core/journal"
)

// Purge removes the entries that picks picks, from the queue and from the journal. That is all or nothing across a crash.
// picks must pick every queued entry that has no flag of its owner's, so that most blocks need not be read.
// Each is shown to removed first, unless that is nil. It returns how many there were.
func (q *Queue) Purge(durable bool, picks func(*Entry) bool, removed func(*Entry)) int {
	j := q.index.journal
	j.Begin()
	defer j.End()
	before := q.total
	plain := func(s *Summary) bool { return s.Flags&^journal.Transient == 0 && s.Count(Held) == 0 }
	var keep []journal.Key
	q.Inspect(func(s *Summary) bool { return !plain(s) }, func(e *Entry) {
		if !picks(e) && len(keep) <= journal.MaxKept {
			keep = append(keep, e.Key())
		}
	})
	oneByOne := len(keep) > journal.MaxKept
	if !oneByOne && durable {
		j.Clear(q.id, keep)
	}
	q.removeFunc(func(s *Summary) bool {
		return plain(s) && !oneByOne && removed == nil && (s.grouped == 0 || s.first > q.enrolled)
	}, func(e *Entry) bool {
		if !picks(e) {
			return false
		}
		if oneByOne {
			j.Remove(q.id, &e.Entry)
		}
		if removed != nil {
			removed(e)
		}
		return true
	})
	return before - q.total
}

// removeFunc drops each block for which whole is true, and each other entry for which unwanted is, and releases their messages.
func (q *Queue) removeFunc(whole func(*Summary) bool, unwanted func(*Entry) bool) {
	x := q.index
	for _, l := range q.lanes {
		for _, c := range l.chunks {
			if c.block != nil && whole(&c.block.Summary) {
				x.dying = append(x.dying, c.dropBlock())
				x.journal.RequestPageOut()
			}
			loads := c.block != nil
			c.loadAll()
			c.eachResident(func(e *Entry) {
				if unwanted(e) {
					x.journal.Release(&e.Entry)
					q.transition(c, e, removed, nil)
				}
			})
			c.dropTombstones()
			if loads && x.isOver(8) {
				c.pageOut()
			}
		}
		l.chunks = slices.DeleteFunc(l.chunks, func(c *chunk) bool {
			if c.live == 0 {
				q.timers.forget(c)
			}
			return c.live == 0
		})
	}
}

// releaseSome releases the messages of a few purged blocks, and reports whether there were any.
func (x *Index) releaseSome() bool {
	n := min(len(x.dying), pageOutSlice)
	for _, b := range x.dying[:n] {
		stored := x.read(b, nil)
		for i := range stored {
			if stored[i].state != removed {
				x.journal.Release(&stored[i].Entry)
			}
		}
		x.journal.Blocks().Free(b.stored)
	}
	clear(x.dying[:n])
	x.dying = x.dying[n:]
	return n > 0
}
