package broker

import (
	"strings"

	"github.com/sluicemq/sluice/core/message"
)

// FlowSubscription names the durable subscription of the flow with that ID.
func FlowSubscription(id string) string { return "flow." + id }

func (q *line) isFlowsSubscription() bool {
	return strings.HasPrefix(q.user, FlowUserPrefix) && strings.HasPrefix(q.name, message.SubscriptionPrefix+FlowSubscription(""))
}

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
		if !q.isFlowsSubscription() || len(q.bindings) == 0 || inUse[strings.TrimPrefix(q.name, message.SubscriptionPrefix)] || h.fileSubscribes(q) {
			continue
		}
		count, _ := q.Total()
		if count == 0 && len(q.consumers) == 0 && q.promised == 0 && !q.changing {
			h.deleteQueue(q)
			continue
		}
		for b := range q.bindings {
			h.unbind(b)
		}
		left[q.destination()] = count
	}
	return left, nil
}
