package broker

import (
	"math"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/queue"
)

// A topic in pull mode routes as ever, but its messages wait in each subscriber's
// queue as ones that are not yet due. So selectors, limits and order need nothing
// new, and a change of mode has nothing to copy and nothing to lose. Such a due time
// has the bit withheld, then the topic's hold number, then the message's own due time.
const (
	withheld  = 1 << 62
	holdShift = 48
	ownDue    = 1<<holdShift - 1
	maxHold   = withheld>>holdShift - 1
)

func withholdFor(hold uint16, e *journal.Entry) {
	e.Due = withheld | int64(hold)<<holdShift | min(e.Due, ownDue)
}

func holdOf(e *journal.Entry) uint16 {
	if e.Due < withheld {
		return 0
	}
	return uint16(e.Due >> holdShift & maxHold)
}

// setPull changes the mode of the topic that q retains. The caller saves q in the same group.
func (h *host) setPull(q *line, pull bool) {
	a, holds := q.archive, h.history.holds
	switch {
	case pull && a.hold == 0 && len(holds) == maxHold:
		h.log.Warn("too many topics are in pull mode, so this one pushes", "topic", a.of, "limit", maxHold)
	case pull && a.hold == 0:
		for a.hold = 1; holds[a.hold] != nil; a.hold++ {
		}
		holds[a.hold] = q
	case !pull && a.hold != 0:
		for _, each := range h.byID {
			if each.archive == nil && each.Count(queue.Delayed)+each.Count(queue.Held) > 0 {
				h.pull(each, a.hold, math.MaxInt)
			}
		}
		delete(holds, a.hold)
		a.hold = 0
	}
}

// pull makes up to count withheld messages of a queue due: those of one hold, or with 0 of any.
func (h *host) pull(q *line, hold uint16, count int) (pulled int) {
	for e := range q.After(queue.Start) {
		if pulled == count {
			break
		}
		of := holdOf(&e.Entry)
		if of == 0 || hold != 0 && of != hold || e.State() != queue.Delayed && count != math.MaxInt {
			continue
		}
		e.Due &= ownDue
		if h.journal.Update(q.id, &e.Entry); e.State() == queue.Delayed {
			q.Set(e, h.schedule(q, &e.Entry))
		}
		pulled++
	}
	h.markDirty(q)
	return pulled
}

// pullForGet lets a Get count as asking. One with a selector has to see them all.
func (h *host) pullForGet(q *line, selective bool) {
	switch {
	case len(h.history.holds) == 0 || q.Count(queue.Delayed) == 0:
	case selective:
		h.pull(q, 0, math.MaxInt)
	case q.Count(queue.Ready) == 0:
		h.pull(q, 0, 1)
	}
}

// Pull hands a queue's consumers up to count of the messages that topics in pull
// mode have left in it, or with 0 all, and returns how many. Unless topic is zero,
// only that topic's count. It takes the right to read the queue.
func (s *Session) Pull(in, topic message.Destination, count int) (int, error) {
	h := s.enter()
	defer s.leave()
	if !in.IsQueue() || count < 0 {
		return 0, refuse(Invalid, "name the subscriber's queue or subscription, and a count that is not negative")
	}
	q, err := s.existing(in.Key, access.Read)
	if err != nil {
		return 0, err
	}
	var hold uint16
	if topic != (message.Destination{}) {
		if hold = h.topicWatch(topic).hold; hold == 0 {
			return 0, nil
		}
	}
	if count == 0 {
		count = math.MaxInt
	}
	return h.pull(q, hold, count), nil
}
