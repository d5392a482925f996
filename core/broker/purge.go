package broker

import (
	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/queue"
)

// Purge removes the messages that are waiting in a queue, all or nothing, and
// returns how many. Those with a consumer stay.
func (s *Session) Purge(name string) (int, error) {
	h := s.enter()
	defer s.leave()
	q, err := s.existing(name, access.Read)
	if err != nil {
		return 0, err
	}
	if q.changing {
		return 0, q.beingChanged()
	}
	s.observe(q)
	count, _ := q.Queued()
	queued := func(e *queue.Entry) bool { return e.State().Queued() }
	if q.totals.Deleted += uint64(count); h.policy(q, "").asksFor(Deleted) {
		h.condemnAll(q, Deleted, queued)
	} else {
		h.clear(q, queued)
	}
	return count, nil
}
