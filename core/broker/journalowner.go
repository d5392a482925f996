package broker

import (
	"slices"

	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/queue"
)

// A journalOwner is a host as its journal sees it.
type journalOwner host

func (l *journalOwner) Insert(id uint64, e journal.Entry) {
	q := l.byID[id]
	if q == nil {
		q = &Queue{id: id}
		l.byID[id] = q
	}
	q.Insert(&e, queue.Held)
}

func (l *journalOwner) Remove(id uint64, key journal.Key) {
	if q := l.byID[id]; q != nil {
		if e := q.Find(key); e != nil {
			(*host)(l).forget(q, e)
		}
	}
}

func (l *journalOwner) Clear(id uint64, keep []journal.Key) {
	kept := map[uint64]bool{}
	for _, key := range keep {
		kept[key.ID] = true
	}
	if q := l.byID[id]; q != nil {
		(*host)(l).forgetAll(q, func(e *queue.Entry) bool { return !kept[e.ID] })
	}
}

func (l *journalOwner) Find(id uint64, key journal.Key) *journal.Entry {
	if q := l.byID[id]; q != nil {
		if e := q.Find(key); e != nil {
			return &e.Entry
		}
	}
	return nil
}

func (l *journalOwner) Older(page uint32, visit func(queue uint64, e *journal.Entry)) {
	for _, q := range l.byID {
		for at, more := queue.Start, true; more; {
			if at, more = q.OnPages(at, page, func(e *queue.Entry) { visit(q.id, &e.Entry) }); more {
				(*host)(l).yieldLock()
			}
		}
	}
}

func (l *journalOwner) Synced() {
	waiting := l.waiting
	l.waiting = l.waiting[:0]
	// Go runs first the goroutine that was woken last. Let that one carry a confirm,
	// so that its sender gets on with the next message while the deliveries leave.
	if i, last := slices.IndexFunc(waiting, func(c *Conn) bool { return c.replyBytes > 0 }), len(waiting)-1; i >= 0 {
		waiting[i], waiting[last] = waiting[last], waiting[i]
	}
	for _, c := range waiting {
		c.waiting = false
		c.notifyTaker()
	}
	clear(waiting[len(l.waiting):])
}

func (l *journalOwner) Loaded() {
	h := (*host)(l)
	h.readClock()
	for _, q := range h.stalled {
		q.stalled = false
		h.markDirty(q)
	}
	h.stalled = nil
	h.flush()
}

// Failed is never called in the middle of an operation: the journal fails only
// in its own goroutines, or where it has let go of the lock.
func (l *journalOwner) Failed(err error) {
	h := (*host)(l)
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
