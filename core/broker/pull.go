package broker

import (
	"maps"
	"math"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/queue"
	"github.com/sluicemq/sluice/core/refusal"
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
func (h *host) setPull(q *Queue, pull bool) {
	a, holds := q.archive, h.history.holds
	switch {
	case pull && a.hold == 0 && len(holds) == maxHold:
		h.log.Warn("too many topics are in pull mode, so this one pushes", "topic", a.of, "limit", maxHold)
	case pull && a.hold == 0:
		// The low numbers are mostly taken, so the search starts after them and wraps.
		for a.hold = uint16(len(holds)) + 1; holds[a.hold] != freeHold; a.hold = a.hold%maxHold + 1 {
		}
		holds[a.hold] = usedHold
	case !pull && a.hold != 0:
		h.endHold(a.hold)
		a.hold = 0
	}
}

// A holdState says what a hold number stands for. An ended one is not free until its messages are due.
type holdState uint8

const (
	freeHold holdState = iota
	usedHold
	endedHold
)

func (h *host) endHold(hold uint16) {
	h.history.holds[hold] = endedHold
	for _, q := range h.byID {
		h.queueRelease(q, hold, math.MaxInt)
	}
	h.releaseSome()
}

// loadHolds goes on with the changes to push mode that a stop has interrupted.
func (h *host) loadHolds() {
	ended := map[uint16]bool{}
	for _, q := range h.byID {
		for e := range q.After(queue.Start) {
			if hold := holdOf(&e.Entry); hold != 0 {
				if q.withholds = true; h.history.holds[hold] == freeHold {
					ended[hold] = true
				}
			}
		}
	}
	for hold := range ended {
		h.endHold(hold)
	}
}

// A release makes up to count withheld messages of a queue due: those of one hold, or
// with 0 of any. It works a slice at a time, and until it is done the queue delivers
// nothing, so that no newer message overtakes them.
type release struct {
	queue         *Queue
	hold          uint16
	count, pulled int
	at            journal.Key
	done          bool
}

func (h *host) queueRelease(q *Queue, hold uint16, count int) *release {
	if !q.withholds && q.releases == 0 {
		return &release{done: true}
	}
	r := &release{queue: q, hold: hold, count: count, at: queue.Start}
	q.withholds = false // until the release leaves one behind
	q.releases++
	h.history.releases = append(h.history.releases, r)
	return r
}

// pull begins a release, and finishes a short one.
func (h *host) pull(q *Queue, hold uint16, count int) *release {
	r := h.queueRelease(q, hold, count)
	h.releaseSome()
	return r
}

// releaseSome does one slice of the releases, and leaves the rest to the clock.
func (h *host) releaseSome() {
	y := &h.history
	for left := sliceSize; len(y.releases) > 0; y.releases[0], y.releases = nil, y.releases[1:] {
		r := y.releases[0]
		if r.done = h.advanceRelease(r, &left); !r.done {
			wake(h.wakeClock)
			return
		}
		r.queue.releases--
		h.markDirty(r.queue)
	}
	maps.DeleteFunc(y.holds, func(_ uint16, state holdState) bool { return state == endedHold })
}

func (h *host) advanceRelease(r *release, left *int) (done bool) {
	q := r.queue
	for e := range q.After(r.at) {
		if r.pulled == r.count {
			q.withholds = true
			break
		}
		if *left--; *left < 0 {
			return false
		}
		r.at = e.Key()
		switch hold := holdOf(&e.Entry); {
		case hold == 0:
		case r.hold != 0 && hold != r.hold || e.State() != queue.Delayed && r.count != math.MaxInt:
			q.withholds = true
		default:
			e.Due &= ownDue
			if h.journal.Update(q.id, &e.Entry); e.State() == queue.Delayed {
				q.Set(e, h.schedule(q, &e.Entry))
			}
			r.pulled++
		}
	}
	return true
}

// pullForGet lets a Get count as asking. One with a selector has to see them all.
// It may let go of the lock.
func (h *host) pullForGet(q *Queue, selective bool) {
	switch {
	case !q.withholds && q.releases == 0:
		return
	case selective:
		h.pull(q, 0, math.MaxInt)
	case q.Count(queue.Ready) == 0:
		h.pull(q, 0, 1)
	}
	h.unlockUntil(func() bool { return q.releases == 0 })
}

// unlockUntil lets go of the lock between slices.
func (h *host) unlockUntil(done func() bool) {
	for !done() && h.ended.Load() == nil {
		h.yieldLock()
		h.releaseSome()
	}
}

// Pull hands a queue's consumers up to count of the messages that topics in pull
// mode have left in it, or with 0 all, and returns how many. Unless topic is zero,
// only that topic's count. It takes the right to read the queue.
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
	var hold uint16
	if topic != (message.Destination{}) {
		if hold = h.holdAmong(h.config.Lineage(topic.Key)); hold == 0 || !topic.IsTopic() {
			return 0, nil
		}
	}
	if count == 0 {
		count = math.MaxInt
	}
	r := h.pull(q, hold, count)
	h.unlockUntil(func() bool { return r.done })
	return r.pulled, s.ended()
}
