package broker

import (
	"context"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/sluicemq/sluice/core/refusal"
)

// maxReserve is the most that is kept free on the volume, so that
// acknowledgements and copy-forward still have room when senders have none.
const maxReserve = 256 << 20

func (b *Broker) watchVolume() {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for {
		select {
		case <-b.stop:
			return
		case <-ticker.C:
			b.measureVolume()
		}
	}
}

func (b *Broker) measureVolume() {
	if b.options.FreeSpace == nil {
		return
	}
	used := b.budget.Disk()
	free, err := b.options.FreeSpace()
	if err != nil {
		b.options.Logger.Warn("cannot measure the free space for the data folder", "error", err)
		return
	}
	b.volume.Store(used + free - min(maxReserve, (used+free)/3))
}

// fits reports whether size more bytes of messages may be accepted.
func (b *Broker) fits(size int) bool {
	used, limit := b.budget.Disk(), b.limits.Load().Disk
	return (limit == 0 || used < limit) && used+int64(size) <= b.volume.Load()
}

// unlockAndAwaitDisk refuses new messages while the disk is full, and slows them while it is behind.
func (c *Conn) unlockAndAwaitDisk(size int) error {
	h := c.host
	if h.broker.fits(size) {
		if c.unblocked != nil && h.broker.fits(c.wanted) { // it has tried again before reviewRoom came round
			c.unblock()
			c.push(Event{Kind: Unblocked})
		}
		h.reclaimEarly()
		if err := h.journal.Throttle(); err != nil {
			return h.unavailable(err)
		}
		return c.ended()
	}
	err := refusal.New(refusal.NoSpace, "the volume of the data folder is nearly full; messages are accepted again once consumers or an operator make room")
	if limit := h.broker.limits.Load().Disk; limit > 0 && h.broker.budget.Disk() >= limit {
		err = refusal.New(refusal.NoSpace, "the journal has reached limits.disk (%s); messages are accepted again once consumers make room", humanize.IBytes(uint64(limit)))
	}
	if len(h.blocked) == 0 {
		h.log.Warn("refusing senders", "reason", err.Text)
		h.journal.RequestSpace()
	}
	c.wanted = size
	if c.unblocked == nil {
		c.unblocked = make(chan struct{})
		h.blocked[c] = struct{}{}
		c.push(Event{Kind: Blocked, Data: []byte(err.Text)})
	}
	return err
}

// reclaimEarly reclaims space as the journal nears its limit. Left alone, the journal
// saves up for a large purge, and senders would be refused for the sake of garbage.
func (h *host) reclaimEarly() {
	b := h.broker
	used, limit := b.budget.Disk(), b.volume.Load()
	if set := b.limits.Load().Disk; set > 0 {
		limit = min(limit, set)
	}
	margin := min(limit/2, 2*int64(b.options.Sizes.Purge))
	h.reclaimedAt = min(h.reclaimedAt, used)
	if limit-used < margin && used-h.reclaimedAt >= margin/8 {
		h.reclaimedAt = used
		h.journal.RequestSpace()
	}
}

// reviewRoom tells refused senders when there is room again.
func (h *host) reviewRoom() {
	if !h.broker.fits(0) || len(h.blocked) > 0 {
		h.journal.RequestSpace()
	}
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
