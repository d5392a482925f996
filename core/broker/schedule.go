package broker

import (
	"github.com/sluicemq/sluice/core/internal/rewrite"
	"github.com/sluicemq/sluice/core/message"
)

// repeat admits to q the delivery that a model is due for, which a full queue misses, and the model for the next.
func (a *admission) repeat(q *Queue, model *message.Message) error {
	now, later := rewrite.NextInSeries(model, a.host.now)
	a.first = routingPass{origin: fromSchedule, queue: q}
	if err := a.admit(now); err != nil || later == nil {
		return err
	}
	a.first.origin = fromSeries
	return a.admit(later)
}

// noteRelease gives a stored message the time at which an operator released it. Only
// its entry has that, and the message would be held back again wherever it went next.
func noteRelease(m *message.Message, due int64) {
	if due != 0 && m.DeliverAt.UnixMilli() > due {
		m.DeliverAt = timeOf(due)
	}
}
