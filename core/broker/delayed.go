package broker

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/sluicemq/sluice/core/message"
)

// A delayed exchange routes a message when its delay ends, as RabbitMQ's plug-in does. Until
// then the message waits in delayedQueue, and takes no room and no place in any other.

const (
	delayedQueue  = message.ReservedPrefix + "delayed"
	delayProperty = "x-delay"
)

func (q *line) holdsDelayed() bool { return q.name == delayedQueue }

// delayOf returns the milliseconds of x-delay, which may be any kind of number, or text.
func delayOf(m *message.Message) int64 {
	value, found := m.Properties.Get(delayProperty)
	if !found {
		return 0
	}
	if ms, err := strconv.ParseFloat(value.String(), 64); err == nil && ms >= 1 {
		return int64(min(ms, float64(10*maxSpan.Milliseconds())))
	}
	return 0
}

// holdBack places a message that x is to route later. Its x-delay turns negative, so that
// neither the next exchange nor a consumer who sends its headers on delays it again.
func (a *admission) holdBack(m *message.Message, l leg, x *exchange) error {
	h, waiting, ms := a.host, *m, delayOf(m)
	waiting.Properties = slices.Clone(m.Properties)
	waiting.Properties.Set(delayProperty, message.Int(-ms))
	if due := h.now.Add(span(ms)); due.After(m.DeliverAt) {
		waiting.DeliverAt = due
	}
	annotate(&waiting, func(n *annotations) { n.delayedBy, n.keep = x.name, l.keep })

	holding := []*line{h.ownQueue(delayedQueue)}
	ahead := h.newRouting(&leg{exchange: x, keys: l.keys}, nil)
	ahead.everywhere = true
	ahead.run(m)
	if l.heedsPauses() {
		if err := h.checkPaused(ahead.topics, slices.Concat(ahead.queues, holding)); err != nil {
			return err
		}
	}
	a.routed = a.routed || len(ahead.queues) > 0
	l.topics, l.guard = nil, cmp.Or(l.guard, h.guardOf(ahead.topics, ahead.queues))
	return a.place(&waiting, &l, holding, nil, nil)
}

// endDelay routes a message whose delay is over.
func (a *admission) endDelay(m *message.Message) error {
	noted := annotationsOf(m)
	annotate(m, func(n *annotations) { n.delayedBy, n.keep = "", false })
	x := a.host.exchanges[noted.delayedBy]
	if x == nil {
		m.DeliverAt = time.Time{}
		return a.finish(a.deadLetter(m, leg{}, death{reason: DestinationDeleted, detail: a.host.noExchange(noted.delayedBy).Text, from: m.Destination}))
	}
	return a.finish(a.routeOrKeep(m, leg{origin: fromDelay, exchange: x, keys: noted.keys, keep: noted.keep}))
}
