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
	// Between two waits firstAhead new messages are tried, and then twice as many each time, up to maxAhead.
	firstAhead, maxAhead = 50, 1600
	// maxAheadInVain is how many turns a look may take over one message. Some far ends close
	// the connection on a message that they refuse, and their sink blames it only the second time.
	maxAheadInVain = 4
)

// A streak is a route's refusals since it last delivered a message. It is safe for concurrent use.
type streak struct {
	firstWait time.Duration
	// begun spares a route that works the lock.
	begun, holding atomic.Bool

	mu       sync.Mutex
	refusals flow.Streak
	// held spans the messages that have been held, and bad those that a later one has shown to be at fault.
	held, bad span
	// Messages received until givenUp are not held.
	givenUp  time.Time
	nextLook time.Time
	ahead    int // how many the next look may try
}

// A span is a range of serials. The zero span is empty.
type span struct{ first, last uint64 }

func (s span) has(serial uint64) bool { return s.first != 0 && s.first <= serial && serial <= s.last }

func (s span) with(serial uint64) span {
	if s.first == 0 {
		return span{serial, serial}
	}
	return span{min(s.first, serial), max(s.last, serial)}
}

// holds counts a refusal, and reports whether the message is to stay in its queue.
func (s *streak) holds(m *message.Message, refusal error) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.bad.has(m.Serial) || !m.Received.After(s.givenUp) {
		return false
	}
	s.begun.Store(true)
	if !s.refusals.Holds(refusal) {
		return false
	}
	if !s.holding.Load() {
		s.nextLook = time.Now().Add(s.firstWait / 2) // the first gets another try before any goes past it
		s.ahead = firstAhead
		s.holding.Store(true)
	}
	s.held = s.held.with(m.Serial)
	return true
}

// end is for a message that has been delivered, which ahead says was found by looking ahead.
func (s *streak) end(m *message.Message, ahead bool) {
	if !s.begun.Load() {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if ahead {
		s.bad = s.held
	} else if s.bad.has(m.Serial) { // so it was the far end that changed
		s.bad = span{}
	}
	s.refusals.Reset()
	s.held, s.givenUp = span{}, time.Time{}
	s.holding.Store(false)
	s.begun.Store(s.bad != span{})
}

// giveUp lets the messages that are there now become dead letters, until one passes.
func (s *streak) giveUp() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.holding.Load() {
		s.holding.Store(false)
		s.refusals.Reset()
		s.held, s.givenUp = span{}, time.Now()
	}
}

func (s *streak) heldSoFar() span {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.held
}

// hasRefused reports whether the far end may have refused m for good before.
func (s *streak) hasRefused(m *message.Message) bool {
	if !s.begun.Load() {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.held.has(m.Serial) || s.bad.has(m.Serial) || !m.Received.After(s.givenUp)
}

// beginLook returns how many messages to try, if it is time to look ahead. Then endLook must follow.
func (s *streak) beginLook() (most int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.holding.Load() || time.Now().Before(s.nextLook) {
		return 0
	}
	s.nextLook = time.Now().Add(time.Hour) // keeps the other lanes out
	most, s.ahead = s.ahead, min(2*s.ahead, maxAhead)
	return most
}

// endLook keeps the search through a long backlog to a tenth of the time.
func (s *streak) endLook(searched time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.nextLook = time.Now().Add(9 * searched)
}

// A heldError ends a turn whose message is held.
type heldError struct{ error }

// errPassed ends a look ahead that has delivered a message.
var errPassed = errors.New("a message has passed")

// lookAhead tries messages that have not been held yet, and reports whether one has passed.
func (l *lane) lookAhead() bool {
	left := l.streak.beginLook()
	if left == 0 {
		return false
	}
	began, sending := time.Now(), time.Duration(0)
	defer func() { l.streak.endLook(time.Since(began) - sending) }()
	for inVain := 0; left > 0 && inVain < maxAheadInVain && l.ctx.Err() == nil; inVain++ {
		untried, err := l.untried()
		if err != nil {
			return false
		}
		err = l.takeTurn(untried, func(t *turn) {
			sending += t.tryEach(left)
			if t.kept > 0 {
				left, inVain = left-t.kept, 0
			}
		})
		switch _, deferred := errors.AsType[*distribution.Refusal](err); {
		case err == nil, errors.Is(err, errPaused), errors.Is(err, errPassed):
			return errors.Is(err, errPassed)
		case !deferred:
			l.disconnect()
		}
	}
	return false
}

func (l *lane) untried() (*selector.Selector, error) {
	held := l.streak.heldSoFar()
	text := fmt.Sprintf("JMS_SLUICE_Serial NOT BETWEEN %d AND %d", held.first, held.last)
	if own := l.selector().String(); own != "" {
		text += " AND (" + own + ")"
	}
	return selector.Parse(text)
}

// tryEach writes one message at a time, and returns how long the writes took. Those that are held
// stay unsettled until the turn ends.
func (t *turn) tryEach(most int) (sending time.Duration) {
	t.ahead = true
	for t.going() && t.kept < most {
		t.consumer.SetPrefetch(t.kept + 1)
		events, err := t.consumer.Await(t.ctx, time.Millisecond)
		t.fail(err)
		if len(events) == 0 {
			break
		}
		began := time.Now()
		t.handle(events)
		t.drain()
		sending += time.Since(began)
	}
	return sending
}
