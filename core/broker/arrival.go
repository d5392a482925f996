package broker

import (
	"github.com/dustin/go-humanize"

	"github.com/sluicemq/sluice/core/refusal"
)

// The bodies that are still arriving may total this much in the whole hub, or
// eight of the largest if that is more. A sender's first arrivalGrace does not
// count, so those who stall half-way cannot keep out ordinary messages.
const (
	minArriving  = 256 << 20
	arrivalGrace = 256 << 10
)

// An Arrival is one connection's share of the memory for messages that have
// not arrived whole. Only one goroutine may use it.
type Arrival struct {
	broker *Broker
	held   int64
}

// Arrival returns a share of nothing. Release it in the end.
func (b *Broker) Arrival() *Arrival { return &Arrival{broker: b} }

// Hold says that the connection now has size bytes of unfinished messages, or
// refuses with Unavailable if that is an increase for which the hub has no room.
func (a *Arrival) Hold(size int) error {
	more := int64(max(size-arrivalGrace, 0)) - a.held
	if more == 0 {
		return nil
	}
	limit := max(minArriving, 8*a.broker.limits.Load().MaxMessageSize)
	total := a.broker.arriving.Add(more)
	if total > limit && more > 0 {
		a.broker.arriving.Add(-more)
		return refusal.New(refusal.Unavailable, "too many large messages are arriving at once: they may total %s; try again later", humanize.IBytes(uint64(limit)))
	}
	a.held += more
	return nil
}

// Release is Hold(0).
func (a *Arrival) Release() { _ = a.Hold(0) }
