package broker

import (
	"context"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/bulk"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/core/queue"
	"github.com/sluicemq/sluice/core/refusal"
)

// Purge removes the messages that are waiting in a queue, all or nothing, and returns
// how many. Those with a consumer stay, and so do those that the user may not read.
func (s *Session) Purge(name string) (int, error) {
	count, selective, err := s.purgeAll(name)
	if selective == nil {
		return count, err
	}
	changed, err := s.Change(context.Background(), bulk.Change{Action: bulk.Delete, In: selective.Destination()})
	return changed.Messages, err
}

// purgeAll reads no message. It does nothing, and returns the queue, if some could be hidden from the user.
func (s *Session) purgeAll(name string) (count int, selective *Queue, err error) {
	c, h := s.conn, s.enter()
	defer s.leave()
	q, err := s.existing(name, access.Read)
	switch {
	case err != nil:
		return 0, nil, err
	case q.stream != nil:
		return 0, nil, refusal.NotForStream("purging", q.Destination().String())
	case h.bulk.IsChanging(q):
		return 0, nil, bulk.ErrChanging(q)
	case c.mayMissMessages():
		return 0, q, nil
	}
	c.observe(q)
	count, _ = q.Queued()
	queued := func(e *queue.Entry) bool { return e.State().Queued() }
	q.totals.Deleted += uint64(count)
	if h.failurePolicy(q, "").AsksFor(policy.Deleted) {
		h.scheduleDeadLetters(q, policy.Deleted, queued)
	} else {
		h.dropped[policy.Deleted] += uint64(h.clear(q, queued))
	}
	return count, nil, nil
}
