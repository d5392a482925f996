package broker

import (
	"bytes"
	"slices"
	"sync/atomic"

	"github.com/sluicemq/sluice/core/memory"
)

// These parts of limits.memory are for what is on its way in, for what is on its way out, and for
// the pages that outboxes point into. Senders and consumers have separate pools, so that neither
// waits for the other. The journals' caches have whatever is not in use.
const arrivingParts, leavingParts, pinnedParts = 4, 2, 8

// maxPages is how many journal pages an outbox may keep in memory by pointing into them.
const maxPages = 4

// pools are where a hub's senders and deliveries wait for memory.
type pools struct {
	arriving, leaving *memory.Pool
	pinnedPages       atomic.Int64
}

// Arrival returns memory for a sender that has no connection yet. Release it in the end.
func (b *Broker) Arrival() *memory.Arrival { return b.arriving.Arrival() }

// Arrival returns the memory for what the client sends. It has the connection's transactions already.
// A listener holds in it what it has received, before it reads more, and releases it in the end.
func (c *Conn) Arrival() *memory.Arrival { return c.arrival }

// outboxMemory is what a connection's deliveries hold, from before they are read from disk until they have left.
type outboxMemory struct {
	meter      memory.Meter
	claim      *memory.Claim
	takenBytes int // of the messages that the taker has

	awaitsMemory bool // the claim is in line
	reserving    bool // it is on the host's list
	gets         int  // calls of Get under way, which keep what the claim is granted
	// reservedFor has a large message of reservedSize for this connection, and may be reading it from disk.
	reservedFor  waiter
	reservedSize int

	pages, takenPages []uint64
}

func (c *Conn) openMemory() {
	b := c.host.broker
	c.arrival, c.meter = b.Arrival(), b.budget.Memory.Meter()
	c.claim = b.leaving.Claim(func() { go c.memoryGranted() }) // the caller may hold any host's lock
}

func (c *Conn) heldBytes() int64 { return int64(c.messageBytes + c.takenBytes) }

// inSteps rounds a claim up, so that it seldom has to change.
func inSteps(size int64) int64 { return (size + memory.Free - 1) / memory.Free * memory.Free }

// reserveMemory reserves what a consumer needs to be given a body of that size from a queue or log.
// If it returns false, the consumer is served again once that may have changed. The consumer is nil for a Get.
func (c *Conn) reserveMemory(consumer *Consumer, from waiter, size int) bool {
	need, large := c.heldBytes()+int64(size+eventCost), size > memory.Free/2
	if need <= memory.Free {
		return true
	}
	if !c.awaitsMemory && !c.claim.Has(need) {
		granted := c.claim.Try(inSteps(need))
		// What a consumer has must leave first, or a client that does not read would stand in line for more.
		if !granted && (consumer == nil || large && c.heldBytes() <= memory.Free) {
			c.awaitsMemory = !c.claim.Request(inSteps(need) + memory.Free)
		}
	}
	if !c.claim.Has(need) {
		if consumer != nil {
			c.blockConsumer(consumer)
		}
		return false
	}
	if large {
		c.reservedFor, c.reservedSize = from, size
	}
	c.noteReservation()
	return true
}

func (c *Conn) noteReservation() {
	if !c.reserving {
		c.reserving = true
		c.host.reservers = append(c.host.reservers, c)
	}
}

func (c *Conn) memoryGranted() {
	h := c.host
	h.lock()
	defer h.mu.Unlock()
	c.awaitsMemory = false
	if c.cause == nil {
		c.noteReservation()
		c.wakeBlockedConsumers()
		c.drained.Broadcast()
		h.flush()
	}
}

// keepsReservation reports whether memory beyond what the outbox holds is about to be used.
func (c *Conn) keepsReservation() bool {
	return c.awaitsMemory || c.gets > 0 || c.reservedFor != nil && c.host.stalled.has[c.reservedFor]
}

// returnUnusedMemory follows a dispatch, in which another consumer may have had the message.
func (h *host) returnUnusedMemory() {
	h.reservers = slices.DeleteFunc(h.reservers, func(c *Conn) bool {
		c.returnMemory()
		c.reserving = c.cause == nil && c.keepsReservation()
		return !c.reserving
	})
}

// returnMemory counts what the outbox holds, and gives back the rest of its claim.
func (c *Conn) returnMemory() {
	if c.cause != nil {
		return
	}
	c.meter.Set(c.heldBytes())
	if !c.keepsReservation() {
		c.reservedFor = nil
		c.claim.Shrink(inSteps(c.heldBytes()))
	}
}

// holdMessage counts a message that goes in the outbox. One that lies in a page keeps all of that in
// memory, so it returns a copy if too many are kept already.
func (c *Conn) holdMessage(data []byte, page uint64) []byte {
	c.messageBytes += len(data) + eventCost
	c.meter.Set(c.heldBytes())
	if len(data) >= c.reservedSize {
		c.reservedFor = nil
	}
	if len(data) > c.host.broker.options.Sizes.Inline || slices.Contains(c.pages, page) {
		return data
	}
	pinned := len(c.pages) < maxPages && c.host.pin(page)
	if !pinned {
		return bytes.Clone(data)
	}
	c.pages = append(c.pages, page)
	return data
}

func (h *host) pin(page uint64) bool {
	b := h.broker
	if h.pins[page] == 0 {
		if b.pinnedPages.Load() >= max(b.budget.Memory.Limit()/pinnedParts/int64(b.options.Sizes.Page), maxPages) {
			return false
		}
		b.pinnedPages.Add(1)
	}
	h.pins[page]++
	return true
}

func (h *host) unpin(pages []uint64) []uint64 {
	for _, page := range pages {
		h.pins[page]--
		if h.pins[page] == 0 {
			delete(h.pins, page)
			h.broker.pinnedPages.Add(-1)
		}
	}
	return pages[:0]
}

// dropTaken lets go of the events that were taken last, but for kept bytes of messages.
func (c *Conn) dropTaken(kept int) {
	clear(c.taken)
	c.takenPages = c.host.unpin(c.takenPages)
	freed := kept < c.takenBytes
	c.takenBytes = kept
	if freed {
		c.returnMemory()
	}
	if freed && len(c.blockedConsumers) > 0 && c.cause == nil {
		c.host.readClock()
		c.wakeBlockedConsumers()
		c.host.flush()
	}
}

// DropTaken says that the events of the last Take are no longer needed, for a taker that may not take again soon.
func (c *Conn) DropTaken() {
	c.host.mu.Lock()
	defer c.host.mu.Unlock()
	c.dropTaken(0)
}

func (c *Conn) closeMemory() {
	c.meter.Set(0)
	c.claim.Release()
	c.pages, c.takenPages = c.host.unpin(c.pages), c.host.unpin(c.takenPages)
}

// gather copies a large body to where the journal can take it over.
func gather(body []byte) *Parcel {
	parcel := new(Parcel)
	parcel.Grow(len(body))
	parcel.Append(body)
	return parcel
}
