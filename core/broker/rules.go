package broker

import (
	"cmp"

	"github.com/sluicemq/sluice/core/policy"
)

// applyRules works out a queue's rules afresh.
func (h *host) applyRules(q *Queue) {
	pausedBefore, unusedBefore := q.paused, q.rules.UnusedFor
	q.rules = h.config.RulesOf(&q.Definition)
	if q.rules.AsksForStream && !q.Deleted {
		h.makeStream(q)
	}
	if q.stream != nil {
		q.stream.Keep = q.rules.Keep
		q.stream.ReviewReaders()
	}
	q.sealer = h.keys.Sealer(q.rules.Encrypt, cmp.Or(q.Source, q.Destination()))
	q.paused = h.pauses.Of(q.rules.Paused, q.Source, q.Destination())
	if c := h.conns[q.ExclusiveTo]; c != nil {
		q.rules.LimitTo(c.quota())
	}
	if pausedBefore&^q.paused&policy.Insertion != 0 {
		h.insertWithheld(q)
	}
	q.SetUnitOfOrder(q.rules.UnitOfOrder)
	q.SetInterleaving(q.rules.Interleaves())
	q.sortConsumers()
	if q.rules.UnusedFor != unusedBefore {
		q.expiryTimerSet = false // its timer may be set for too late
		h.touch(q)
	}
	h.markDirty(q)
}

// failurePolicy returns what happens to a queue's messages that fail with a user, or with nobody.
func (h *host) failurePolicy(q *Queue, user string) policy.FailurePolicy {
	return h.config.OnFailure(&q.Definition, &q.rules, user)
}
