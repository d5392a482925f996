package broker

import (
	"slices"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/queue"
)

// An outward is what a connection's steps made of a message on its way out: new
// bytes, or else what becomes of the delivery.
type outward struct {
	data       []byte
	settlement Settlement
}

// runOut needs no lock. Nobody can be refused on the way out, so a message that is
// stopped becomes a dead letter, and one that is filtered out counts as acknowledged.
func (c Chain) runOut(data []byte, maxSize int64) outward {
	var m message.Message
	if err := m.Decode(data); err != nil {
		return outward{settlement: Settlement{Outcome: Reject, Reason: Failed, Detail: err.Error()}}
	}
	switch results, stopped := c.run(&m, maxSize, nil); {
	case stopped != nil:
		return outward{settlement: Settlement{Outcome: Reject, Reason: stopped.reason, Detail: stopped.Error()}}
	case len(results) == 0:
		return outward{}
	case len(results) > 1 || results[0].Destination != m.Destination:
		return outward{settlement: Settlement{
			Outcome: Reject, Reason: Failed, Detail: "A step on the way out cannot split or redirect a message; put that step on the destination.",
		}}
	default:
		return outward{data: append(results[0].AppendHead(nil), results[0].Body...)}
	}
}

// sendOut passes taken events through the connection's steps, without the lock, and
// returns those that are to leave.
func (c *Conn) sendOut(events []Event) []Event {
	h, chain := c.host, c.chains.Out
	results := make([]outward, len(events))
	h.flush()
	h.mu.Unlock()
	for i := range events {
		if events[i].awaitsSteps() {
			results[i] = chain.runOut(events[i].Data, h.broker.limits.Load().MaxMessageSize)
		}
	}
	h.lock()
	for i := range events {
		e, result := &events[i], results[i]
		if !e.awaitsSteps() {
			continue
		}
		if e.Data = result.data; e.Data == nil {
			e.Consumer.credit++ // the client never hears of it
			e.Consumer.wake()
		}
		if e.Kind == Browsed {
			continue
		}
		switch d := e.Session.unacked.withTag(e.Tag); {
		case d == nil:
			e.Data = nil // withdrawn meanwhile
		case e.Data == nil:
			if entry := d.queue.Find(d.key()); entry != nil && entry.State() == queue.Unacked {
				h.conclude(d.queue, entry, result.settlement, settler{user: c.options.User.Name(), keep: true})
			}
			e.Session.letGo(d)
		default:
			e.Session.handOver(e.Tag)
		}
	}
	h.doChores()
	return slices.DeleteFunc(events, func(e Event) bool { return e.awaitsSteps() && e.Data == nil })
}

// awaitsSteps is false for Got, since Get has to know the outcome and runs them itself.
func (e *Event) awaitsSteps() bool { return e.Kind == Delivery || e.Kind == Browsed }
