package broker

import (
	"context"

	"github.com/dustin/go-humanize"

	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/refusal"
)

// fits reports whether size more bytes of messages may be accepted, now or once garbage has been reclaimed.
func (b *Broker) fits(size int) bool { return b.budget.Shortage(int64(size)) == journal.NoShortage }

// unlockAndAwaitDisk slows new messages while the disk is behind or garbage is in their way, and refuses them while live data fills it.
func (c *Conn) unlockAndAwaitDisk(size int) error {
	h := c.host
	if h.broker.fits(size) {
		if err := h.journal.Throttle(); err != nil {
			return h.unavailable(err)
		}
		h.journal.AwaitSpace(int64(size), func() bool { return c.ended() == nil && h.broker.fits(size) })
		if err := c.ended(); err != nil {
			return err
		}
	}
	switch h.broker.budget.Shortage(int64(size)) {
	case journal.AtLimit:
		limit := humanize.IBytes(uint64(h.broker.limits.Load().Disk))
		return c.block(size, refusal.New(refusal.NoSpace, "the journal has reached limits.disk (%s); messages are accepted again once consumers make room", limit))
	case journal.VolumeFull:
		return c.block(size, errVolumeFull)
	case journal.NoShortage:
	}
	if c.unblocked != nil && h.broker.fits(c.wanted) { // it has tried again before reviewRoom came round
		c.unblock()
		c.push(Event{Kind: Unblocked})
	}
	return nil
}

var errVolumeFull = refusal.New(refusal.NoSpace, "the volume of the data folder is nearly full; messages are accepted again once consumers or an operator make room")

// unlockAndAwaitReclaim slows work that writes messages again, and that limits.disk does not refuse, while garbage is in its way.
func (h *host) unlockAndAwaitReclaim(size int) {
	h.journal.AwaitSpace(int64(size), func() bool { return h.ended.Load() == nil })
}

// block tells the client that a send of that size is refused, and returns err.
func (c *Conn) block(size int, err *refusal.Error) error {
	h := c.host
	if len(h.blocked) == 0 {
		h.log.Warn("refusing senders", "reason", err.Text)
	}
	c.wanted = size
	if c.unblocked == nil {
		c.unblocked = make(chan struct{})
		h.blocked[c] = struct{}{}
		c.push(Event{Kind: Blocked, Data: []byte(err.Text)})
	}
	return err
}

// reviewRoom tells refused senders when there is room again.
func (h *host) reviewRoom() {
	for c := range h.blocked {
		if h.broker.fits(c.wanted) {
			c.unblock()
			c.push(Event{Kind: Unblocked})
		}
	}
}

func (c *Conn) unblock() {
	if c.unblocked != nil {
		close(c.unblocked)
		c.unblocked = nil
		delete(c.host.blocked, c)
	}
}

// AwaitRoom returns when a send that was refused with NoSpace is worth trying again.
func (c *Conn) AwaitRoom(ctx context.Context) error {
	c.host.mu.Lock()
	unblocked := c.unblocked
	c.host.flush()
	c.host.mu.Unlock()
	if unblocked != nil {
		select {
		case <-unblocked:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return c.Err()
}
