package broker

import (
	"slices"
)

// A journalOwner is a host as its journal sees it.
type journalOwner host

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
	h.runQuickTasks()
	h.flush()
}

func (o *journalOwner) Warn(what string, cause error) { o.log.Warn(what, "cause", cause) }

// Failed is never called in the middle of an operation: the journal fails only
// in its own goroutines, or where it has let go of the lock.
func (o *journalOwner) Failed(err error) {
	h := (*host)(o)
	serving := h.ended.Load() == nil
	h.end(h.unavailable(err))
	for _, c := range h.waiting {
		c.abandon()
	}
	if serving {
		h.broker.keeper.Failed((*VirtualHost)(h), err)
	}
}
