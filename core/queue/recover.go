package queue

// A Recovery gives an entry that replay has left Held its state, and may set Redelivered. It is applied to an entry on
// disk only when that is read, so it must give the same answer whenever it is asked. For entries with the same flags, the
// state may depend only on the id and the due time, and may change only once as either of them rises.
type Recovery func(*Entry) State

// Recover ends a queue's replay.
func (q *Queue) Recover(recovery Recovery) {
	var lastUnacked uint64
	q.recovery = recovery
	paged := false
	for _, l := range q.lanes {
		l.queuedFrom, l.front = 0, position{}
		for _, c := range l.chunks {
			for _, e := range c.entries {
				switch e.state {
				case Held:
					q.countState(c, e, recovery(e))
				case Unacked:
					recovery(e) // for Redelivered
					lastUnacked = max(lastUnacked, e.ID)
				}
			}
			if c.block != nil {
				paged = true
				c.recoverBlock()
			}
		}
	}
	q.recovered = true
	for q.grouped > q.members && (q.enrolled < lastUnacked || !paged) {
		q.enrolMore()
	}
}

// recoverBlock reads the block only if its summary does not tell that all its entries get one state.
func (c *chunk) recoverBlock() {
	b, q := c.block, c.lane.queue
	var earliest, latest Entry
	earliest.ID, earliest.Due, earliest.Expires, latest.ID, latest.Due = b.first, b.MinDue, b.MinExpires, b.last, b.MaxDue
	earliest.Priority, latest.Priority, earliest.Flags, latest.Flags = c.lane.priority, c.lane.priority, b.Flags, b.Flags
	earliest.state = q.recovery(&earliest)
	if b.Flags == b.commonFlags && earliest.state.Queued() && earliest.state == q.recovery(&latest) {
		c.countBlock(-1)
		b.counts, b.queuedBytes, b.wake = [states]uint16{}, b.bytes, earliest.wake()
		b.counts[earliest.state] = uint16(b.count)
		c.countBlock(+1)
	} else {
		c.summarise()
	}
	if c.block != nil {
		q.timers.arm(c, c.block.wake)
	}
}

// summarise reads a stale block, to learn what it holds now.
func (c *chunk) summarise() {
	stored := c.readBlock()
	c.countBlock(-1)
	c.block.Summary = Summary{}
	c.loadOf(stored, func(*Entry) bool { return false })
	if c.block != nil {
		c.countBlock(+1)
	}
}
