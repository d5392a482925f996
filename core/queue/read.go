package queue

import (
	"iter"

	"github.com/sluicemq/sluice/core/journal"
)

// Read returns the message of an entry that Next has returned, and reads ahead what the queue's consumers
// will take after it. If it returns nil, the journal's owner is told when to try again.
func (q *Queue) Read(c *Cursor, e *Entry) []byte {
	ahead := &q.ahead
	if len(c.positions) > 0 && c.ownPosition(q.lane(e.Priority)) != nil {
		ahead = &c.ahead
	}
	return q.index.journal.Read(ahead, e.Ref, func(yield func(journal.Ref) bool) {
		left := q.counts[Ready] + q.counts[Waiting]
		for next := range q.after(before(e), readyState|1<<Waiting) {
			left--
			if !yield(next.Ref) || left == 0 {
				return
			}
		}
	})
}

// ReadInOrder is Read for a reader that goes through all entries, whatever their states.
func (q *Queue) ReadInOrder(ahead *journal.ReadAhead, e *Entry) []byte {
	return q.index.journal.Read(ahead, e.Ref, func(yield func(journal.Ref) bool) { Refs(q.After(before(e)))(yield) })
}

// before returns the key that e is the first entry after.
func before(e *Entry) journal.Key { return journal.Key{ID: e.ID - 1, Priority: e.Priority} }

// Refs yields where the entries' messages are.
func Refs(entries iter.Seq[*Entry]) iter.Seq[journal.Ref] {
	return func(yield func(journal.Ref) bool) {
		for e := range entries {
			if !yield(e.Ref) {
				return
			}
		}
	}
}

// Found yields those of the keys' entries that are there.
func (q *Queue) Found(keys iter.Seq[journal.Key]) iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) {
		for key := range keys {
			if e := q.Find(key); e != nil && !yield(e) {
				return
			}
		}
	}
}
