package broker

import (
	"strings"

	"github.com/sluicemq/sluice/core/message"
)

// RetireFlowSubscriptions stops those of the flows that are gone from collecting. inUse has the names
// of the others. An empty one is deleted; for the rest it returns how many messages each still holds.
func (s *Session) RetireFlowSubscriptions(inUse map[string]bool) (left map[message.Destination]int, _ error) {
	h := s.enter()
	defer s.leave()
	if err := s.readKeys(); err != nil {
		return nil, err
	}
	left = map[message.Destination]int{}
	h.journal.Begin()
	defer h.journal.End()
	for _, q := range h.queues {
		if !q.IsFlowSubscription() || len(q.Bindings) == 0 || inUse[strings.TrimPrefix(q.Name, message.SubscriptionPrefix)] || h.config.NamesSubscription(q.Name) {
			continue
		}
		count, _ := q.Total()
		if count == 0 && len(q.consumers) == 0 && q.prepared == 0 && h.bulk.queue != q {
			h.deleteQueue(q)
			continue
		}
		h.topology.UnbindAll(q)
		left[q.Destination()] = count
	}
	return left, nil
}
