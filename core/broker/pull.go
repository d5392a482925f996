package broker

import (
	"cmp"
	"math"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/queue"
	"github.com/sluicemq/sluice/core/refusal"
)

// Pull hands a queue's consumers up to count of the messages that topics in pull
// mode have left in it, or with 0 all, and returns how many. Unless topic is zero,
// only that topic's count. It takes the right to read the queue, and lets go of the lock between slices.
func (s *Session) Pull(in, topic message.Destination, count int) (int, error) {
	h := s.enter()
	defer s.leave()
	if !in.IsQueue() || count < 0 {
		return 0, refusal.New(refusal.Invalid, "name the subscriber's queue or subscription, and a count that is not negative")
	}
	q, err := s.existing(in.Key, access.Read)
	if err != nil {
		return 0, err
	}
	release := h.history.Pull(q, topic, cmp.Or(count, math.MaxInt))
	h.unlockAndRelease(func() bool { return release.Done })
	return release.Pulled, s.ended()
}

// unlockAndPull lets a Get count as asking. One with a selector has to see them all.
func (h *host) unlockAndPull(q *Queue, selective bool) {
	switch {
	case !h.history.MayWithhold(q):
		return
	case selective:
		h.history.Pull(q, message.Destination{}, math.MaxInt)
	case q.Count(queue.Ready) == 0:
		h.history.Pull(q, message.Destination{}, 1)
	}
	h.unlockAndRelease(func() bool { return !h.history.Releasing(q) })
}

func (h *host) unlockAndRelease(done func() bool) {
	for !done() && h.ended.Load() == nil {
		h.yieldLock()
		h.history.ReleaseSome()
	}
}
