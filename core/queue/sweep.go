package queue

import "github.com/sluicemq/sluice/core/journal"

// Inspect shows visit every resident entry, and those of each block that may wants to see, in no order.
// It brings nothing into memory. visit may neither change nor keep an entry, nor use the index.
func (q *Queue) Inspect(may func(*Summary) bool, visit func(*Entry)) {
	for _, l := range q.lanes {
		for _, c := range l.chunks {
			c.eachResident(visit)
			if c.block == nil || !may(&c.block.Summary) {
				continue
			}
			stored := c.readBlock()
			for i := range stored {
				if stored[i].state != removed {
					visit(&stored[i])
				}
			}
		}
	}
}

// Sweep is Inspect in order, and visit may change an entry and its state. It takes entries out of memory behind it,
// so the caller may hold no entry of the queue.
func (q *Queue) Sweep(may func(*Summary) bool, visit func(*Entry)) {
	for _, l := range q.lanes {
		for _, c := range l.chunks {
			loads := c.block != nil && may(&c.block.Summary)
			if loads {
				c.loadAll()
			}
			c.eachResident(visit)
			if loads && q.index.isOver(8) {
				c.pageOut()
			}
		}
	}
}

// Any is for a caller of Inspect or Sweep that wants every entry.
func Any(*Summary) bool { return true }

// WithFlags is for one that wants the entries with any of those flags.
func WithFlags(flags journal.Flags) func(*Summary) bool {
	return func(s *Summary) bool { return s.Flags&flags != 0 }
}

func (c *chunk) eachResident(visit func(*Entry)) {
	for _, e := range c.entries {
		if e.state != removed {
			visit(e)
		}
	}
}
