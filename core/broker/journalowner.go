package broker

import (
	"slices"

	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/queue"
)

// A journalOwner is a host as its journal sees it. Replay takes every id for a queue; loadQueues hands the logs among them to history.
type journalOwner host

func (o *journalOwner) Insert(id uint64, e journal.Entry) {
	q := o.byID[id]
	if q == nil {
		q = &Queue{id: id}
		o.byID[id] = q
	}
	q.Insert(&e, queue.Held)
}

func (o *journalOwner) Remove(id uint64, key journal.Key) {
	if q := o.byID[id]; q != nil {
		if e := q.Find(key); e != nil {
			(*host)(o).forget(q, e)
		}
	}
}

func (o *journalOwner) Clear(id uint64, keep []journal.Key) {
	kept := map[uint64]bool{}
	for _, key := range keep {
		kept[key.ID] = true
	}
	if q := o.byID[id]; q != nil {
		q.RemoveFunc(func(e *queue.Entry) bool {
			if !kept[e.ID] {
				o.journal.Release(e.Ref)
			}
			return !kept[e.ID]
		})
	}
}

func (o *journalOwner) Find(id uint64, key journal.Key) *journal.Entry {
	if s := (*host)(o).storeOf(id); s != nil {
		if e := s.Entries().Find(key); e != nil {
			return &e.Entry
		}
	}
	return nil
}

// Older lets go of the lock between slices.
func (o *journalOwner) Older(page uint32, visit func(queue uint64, e *journal.Entry)) {
	for s := range (*host)(o).allStores {
		for at, more := queue.Start, true; more; {
			at, more = s.Entries().OnPages(at, page, func(e *queue.Entry) { visit(s.ID(), &e.Entry) })
			if more {
				(*host)(o).yieldLock()
			}
		}
	}
}

func (o *journalOwner) Synced() {
	waiting := o.waiting
	o.waiting = o.waiting[:0]
	// Go runs first the goroutine that was woken last. Let that one carry a confirm,
	// so that its sender gets on with the next message while the deliveries leave.
	if i, last := slices.IndexFunc(waiting, func(c *Conn) bool { return c.replyBytes > 0 }), len(waiting)-1; i >= 0 {
		waiting[i], waiting[last] = waiting[last], waiting[i]
	}
	for _, c := range waiting {
		c.waiting = false
		c.notifyTaker()
	}
	clear(waiting[len(o.waiting):])
}

func (o *journalOwner) Loaded() {
	h := (*host)(o)
	h.readClock()
	h.stalled.resume(h)
	h.flush()
}

// Failed is never called in the middle of an operation: the journal fails only
// in its own goroutines, or where it has let go of the lock.
func (o *journalOwner) Failed(err error) {
	h := (*host)(o)
	serving := h.ended.Load() == nil
	h.end(h.unavailable(err))
	for _, c := range h.waiting {
		c.abandon()
	}
	if serving && h.broker.options.Placed {
		h.log.Warn("this node can no longer write the journal; dropping connections", "cause", err)
	} else if serving {
		h.log.Error("the journal has failed; dropping connections and recovering from disk", "error", err)
		h.broker.workers.Go(func() { h.broker.rebuild(h) })
	}
}
