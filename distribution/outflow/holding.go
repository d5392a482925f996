package outflow

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluicemq/sluice/core/flow"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/selector"
	"github.com/sluicemq/sluice/distribution"
)

// Once hold_after messages have been refused alike, a route holds the rest in their queue, and
// tries the first again and again. Since they may be bad after all, it also looks ahead, and tries
// each of those behind once. If one passes while the first does not, the held ones are dead-lettered.

const (
	// Between two waits firstLookAhead new messages are tried, and then twice as many each time, up to maxLookAhead.
	firstLookAhead, maxLookAhead = 50, 1600
	// maxLookAheadAttempts is how many turns a look may take over one message. Some far ends close
	// the connection on a message that they refuse, and their sink blames it only the second time.
	maxLookAheadAttempts = 4
)

// A heldMessages is a route's refusals since it last delivered a message. It is safe for concurrent use.
type heldMessages struct {
	firstWait time.Duration
	// active spares a route that works the lock.
	active, holding atomic.Bool

	mu       sync.Mutex
	refusals flow.FailureCounter
	// held spans the messages that have been held, and bad those that a later one has shown to be at fault.
	held, atFault serialRange
	// Messages received until releasedAt are not held.
	releasedAt    time.Time
	nextLookAhead time.Time
	lookAheadSize int // how many the next look may try
}

// A serialRange is a range of serials. The zero span is empty.
type serialRange struct{ first, last uint64 }

func (r serialRange) has(serial uint64) bool {
	return r.first != 0 && r.first <= serial && serial <= r.last
}

func (r serialRange) with(serial uint64) serialRange {
	if r.first == 0 {
		return serialRange{serial, serial}
	}
	return serialRange{min(r.first, serial), max(r.last, serial)}
}

// recordRefusal counts a refusal, and reports whether the message is to stay in its queue.
func (h *heldMessages) recordRefusal(m *message.Message, refusal error) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.atFault.has(m.Serial) || !m.Received.After(h.releasedAt) {
		return false
	}
	h.active.Store(true)
	if !h.refusals.Record(refusal) {
		return false
	}
	if !h.holding.Load() {
		h.nextLookAhead = time.Now().Add(h.firstWait / 2) // the first gets another try before any goes past it
		h.lookAheadSize = firstLookAhead
		h.holding.Store(true)
	}
	h.held = h.held.with(m.Serial)
	return true
}

// recordSuccess is for a message that has been delivered, which ahead says was found by looking ahead.
func (h *heldMessages) recordSuccess(m *message.Message, ahead bool) {
	if !h.active.Load() {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if ahead {
		h.atFault = h.held
	} else if h.atFault.has(m.Serial) { // so it was the far end that changed
		h.atFault = serialRange{}
	}
	h.refusals.Reset()
	h.held, h.releasedAt = serialRange{}, time.Time{}
	h.holding.Store(false)
	h.active.Store(h.atFault != serialRange{})
}

// releaseAll lets the messages that are there now become dead letters, until one passes.
func (h *heldMessages) releaseAll() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.holding.Load() {
		h.holding.Store(false)
		h.refusals.Reset()
		h.held, h.releasedAt = serialRange{}, time.Now()
	}
}

func (h *heldMessages) heldRange() serialRange {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.held
}

// hasRefused reports whether the far end may have refused m for good before.
func (h *heldMessages) hasRefused(m *message.Message) bool {
	if !h.active.Load() {
		return false
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.held.has(m.Serial) || h.atFault.has(m.Serial) || !m.Received.After(h.releasedAt)
}

// beginLookAhead returns how many messages to try, if it is time to look ahead. Then endLookAhead must follow.
func (h *heldMessages) beginLookAhead() (most int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.holding.Load() || time.Now().Before(h.nextLookAhead) {
		return 0
	}
	h.nextLookAhead = time.Now().Add(time.Hour) // keeps the other workers out
	most, h.lookAheadSize = h.lookAheadSize, min(2*h.lookAheadSize, maxLookAhead)
	return most
}

// endLookAhead keeps the search through a long backlog to a tenth of the time.
func (h *heldMessages) endLookAhead(searched time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.nextLookAhead = time.Now().Add(9 * searched)
}

// A heldError ends a turn whose message is held.
type heldError struct{ error }

// errPassed ends a look ahead that has delivered a message.
var errPassed = errors.New("a message has passed")

// lookAhead tries messages that have not been held yet, and reports whether one has passed.
func (w *worker) lookAhead() bool {
	left := w.heldMessages.beginLookAhead()
	if left == 0 {
		return false
	}
	began, sending := time.Now(), time.Duration(0)
	defer func() { w.heldMessages.endLookAhead(time.Since(began) - sending) }()
	for attempts := 0; left > 0 && attempts < maxLookAheadAttempts && w.ctx.Err() == nil; attempts++ {
		untried, err := w.untried()
		if err != nil {
			return false
		}
		err = w.consume(untried, func(t *subscription) {
			sending += t.tryEach(left)
			if t.newlyHeld > 0 {
				left, attempts = left-t.newlyHeld, 0
			}
		})
		switch _, deferred := errors.AsType[*distribution.Refusal](err); {
		case err == nil, errors.Is(err, errPaused), errors.Is(err, errPassed):
			return errors.Is(err, errPassed)
		case !deferred:
			w.disconnect()
		}
	}
	return false
}

func (w *worker) untried() (*selector.Selector, error) {
	held := w.heldMessages.heldRange()
	text := fmt.Sprintf("JMS_SLUICE_Serial NOT BETWEEN %d AND %d", held.first, held.last)
	if own := w.selector().String(); own != "" {
		text += " AND (" + own + ")"
	}
	return selector.Parse(text)
}

// tryEach writes one message at a time, and returns how long the writes took. Those that are held
// stay unsettled until the turn ends.
func (s *subscription) tryEach(most int) (sending time.Duration) {
	s.lookingAhead = true
	for s.running() && s.newlyHeld < most {
		s.consumer.SetPrefetch(s.newlyHeld + 1)
		events, err := s.consumer.Await(s.ctx, time.Millisecond)
		s.fail(err)
		if len(events) == 0 {
			break
		}
		began := time.Now()
		s.handle(events)
		s.drain()
		sending += time.Since(began)
	}
	return sending
}
