package broker

import (
	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/naming"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/core/queue"
	"github.com/sluicemq/sluice/core/refusal"
)

// Pause stops activities on a queue, on a topic and the subscriptions to that very
// name, or with the zero destination on all of the virtual host. It lasts through
// restarts, and is for administrators.
func (s *Session) Pause(d message.Destination, what policy.Activities) error {
	return s.setPause(d, what, true)
}

// Resume undoes Pause. It also lifts, until the next start, what the configuration pauses.
func (s *Session) Resume(d message.Destination, what policy.Activities) error {
	return s.setPause(d, what, false)
}

func (s *Session) setPause(d message.Destination, what policy.Activities, on bool) error {
	h := s.enter()
	defer s.leave()
	whole := d == message.Destination{}
	switch err := s.needAdmin(); {
	case err != nil:
		return err
	case !d.IsQueue() && !d.IsTopic():
		return refusal.New(refusal.Invalid, "%s cannot be paused; only a queue, a subscription or a topic can", d)
	case d.IsQueue() && !whole && h.queues[d.Key] == nil:
		return s.conn.declarer.NoQueue(d.Key)
	}
	h.journal.Begin()
	defer h.journal.End()
	d = naming.Clone(d)
	if on {
		h.pauses.Pause(d, what, h.now)
	} else {
		h.pauses.Resume(d, what)
	}
	if d.IsTopic() {
		h.topicNames.Add(d.Key)
	}
	if whole {
		h.applyToQueues()
	} else {
		h.reapplyRules(d)
	}
	return nil
}

func (h *host) loadPauses() error {
	err := h.pauses.Load(h.journal)
	for d := range h.pauses.Destinations() {
		h.topicNames.Add(d.Key)
	}
	return err
}

func (h *host) pausedOfTopic(d message.Destination) policy.Activities {
	return h.pauses.Of(h.config.SettingsOf(d).PausedActivities(), d)
}

// checkPaused refuses a new message whole if one of its topics or queues takes none.
func (h *host) checkPaused(topics []string, queues []*Queue) error {
	for i := 0; (h.pauses.Any() || h.config.Uses.TopicPauses > 0) && i < len(topics); i++ {
		topic := message.Topic(topics[i])
		if err := refusePaused(topic, h.pausedOfTopic(topic)); err != nil {
			return err
		}
	}
	for _, q := range queues {
		if q.paused&(policy.Production|policy.Insertion) != 0 {
			q.totals.Refused++
			return refusePaused(q.Destination(), q.paused)
		}
	}
	return nil
}

func refusePaused(d message.Destination, paused policy.Activities) error {
	paused &= policy.Production | policy.Insertion
	if paused == 0 {
		return nil
	}
	return refusal.New(refusal.Full, "%s takes no messages while its %s is paused", d, paused.Names()[0])
}

// insertWithheld makes visible what waited for insertion to resume.
func (h *host) insertWithheld(q *Queue) {
	q.Sweep(func(s *queue.Summary) bool { return s.Count(queue.Delayed) > 0 && s.MinDue <= h.now.UnixMilli() }, func(e *queue.Entry) {
		if e.State() == queue.Delayed && h.due(&e.Entry) {
			q.Set(e, queue.Ready)
		}
	})
}

func (h *host) due(e *journal.Entry) bool { return isDue(e, h.now.UnixMilli()) }

func isDue(e *journal.Entry, now int64) bool { return e.Due <= now && e.Flags&repeatFlag == 0 }
