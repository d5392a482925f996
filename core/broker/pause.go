package broker

import (
	"fmt"
	"strings"

	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/naming"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/core/queue"
	"github.com/sluicemq/sluice/core/refusal"
)

// A pause is what operators have said of a destination, or with the zero
// destination of a whole virtual host. The latest word holds.
type pause struct {
	paused  policy.Activities
	resumed policy.Activities // in spite of the virtual host's pause
	lifted  policy.Activities // in spite of the configuration, until the next start
	// When insertion was paused, and the newest id then. They tell recovery which
	// messages were not yet visible.
	at    int64
	after uint64
}

const pauseFormat = "%d %d %d %d"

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
		return h.noQueue(d.Key)
	}
	h.journal.Begin()
	defer h.journal.End()
	for other, p := range h.pauses {
		if whole && other != d {
			p.paused, p.resumed, p.lifted = p.paused&^what, p.resumed&^what, p.lifted&^what
			h.savePause(other, p)
		}
	}
	p := h.pauses[d]
	if on {
		if what&^p.paused&policy.Insertion != 0 {
			p.at, p.after = h.now.UnixMilli(), h.journal.LastID()
		}
		p.paused, p.resumed, p.lifted = p.paused|what, p.resumed&^what, p.lifted&^what
	} else {
		p.paused, p.lifted = p.paused&^what, p.lifted|what
		if !whole {
			p.resumed |= what & h.pauses[message.Destination{}].paused
		}
	}
	h.savePause(naming.Clone(d), p)
	if d.IsTopic() {
		h.topicNames.Add(strings.Clone(d.Key))
	}
	if whole {
		h.applyToQueues()
	} else {
		h.reapplyRules(d)
	}
	return nil
}

func (s *Session) needAdmin() error {
	if err := s.ended(); err != nil {
		return err
	}
	if user := s.conn.options.User; !user.Admin() {
		return refusal.New(refusal.Forbidden, "user %q is not an administrator", user.Name())
	}
	return nil
}

// storedName spells a destination, and the zero one as nothing.
func storedName(d message.Destination) string {
	if d == (message.Destination{}) {
		return ""
	}
	return d.String()
}

func (h *host) savePause(d message.Destination, p pause) {
	if h.pauses[d] = p; p.paused|p.resumed != 0 {
		h.journal.Set(pauseTable, storedName(d), fmt.Sprintf(pauseFormat, p.paused, p.resumed, p.at, p.after))
		return
	}
	if h.journal.Unset(pauseTable, storedName(d)); p.lifted == 0 {
		delete(h.pauses, d)
	}
}

func (h *host) loadPauses() error {
	for key, text := range h.journal.All(pauseTable) {
		var d message.Destination
		var p pause
		_, err := fmt.Sscanf(text, pauseFormat, &p.paused, &p.resumed, &p.at, &p.after)
		if err == nil && key != "" {
			d, err = message.ParseDestination(key)
		}
		if err != nil {
			return fmt.Errorf("the pause of %q in the journal is damaged: %w", key, err)
		}
		h.pauses[d] = p
		h.topicNames.Add(d.Key)
	}
	return nil
}

// pausedOf works out what is paused, from the configuration's word and those on
// the virtual host and on each of the destinations in turn.
func (h *host) pausedOf(configured policy.Activities, destinations ...message.Destination) policy.Activities {
	whole := h.pauses[message.Destination{}]
	paused := whole.paused
	configured &^= whole.lifted
	for _, d := range destinations {
		if d != (message.Destination{}) {
			p := h.pauses[d]
			paused, configured = paused&^p.resumed|p.paused, configured&^p.lifted
		}
	}
	return paused | configured
}

func (h *host) pausedOfTopic(d message.Destination) policy.Activities {
	return h.pausedOf(h.config.SettingsOf(d).PausedActivities(), d)
}

// checkPaused refuses a new message whole if one of its topics or queues takes none.
func (h *host) checkPaused(topics []string, queues []*Queue) error {
	for i := 0; len(h.pauses)+h.config.Uses.TopicPauses > 0 && i < len(topics); i++ {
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
	if paused &= policy.Production | policy.Insertion; paused == 0 {
		return nil
	}
	return refusal.New(refusal.Full, "%s takes no messages while its %s is paused", d, paused.Names()[0])
}

// insertWithheld makes visible what waited for insertion to resume.
func (h *host) insertWithheld(q *Queue) {
	for e := range q.After(queue.Start) {
		if e.State() == queue.Delayed && h.due(&e.Entry) {
			q.Set(e, queue.Ready)
		}
	}
}

func (h *host) due(e *journal.Entry) bool {
	return e.Due <= h.now.UnixMilli() && e.Flags&repeatFlag == 0
}

// wasVisible reports, in recovery, whether an entry was there before insertion was paused.
func (h *host) wasVisible(q *Queue, e *journal.Entry) bool {
	for _, d := range []message.Destination{q.Destination(), q.Source, {}} {
		if p := h.pauses[d]; p.paused&policy.Insertion != 0 {
			return e.ID <= p.after && e.Due <= p.at
		}
	}
	return e.Due == 0
}
