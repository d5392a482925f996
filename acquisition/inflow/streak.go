package inflow

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/flow"
)

// Once steps have failed alike on hold_after items, the flow leaves the rest at the source, and tries the
// first again and again. Since they may be bad after all, it also tries each of those behind once. If one
// passes while the first does not, the held ones are dead-lettered.
//
// An item of a listing is held by not storing its key, so the flow goes on past it. A broker's
// message must be acknowledged in its turn, so it stays at the front of those that wait to be stored.

// A streak is a flow's failures of steps since an item last passed them. It is safe for concurrent use.
type streak struct {
	mu       sync.Mutex
	failures flow.Streak
	// cause is the latest failure that held an item, as the status may have it.
	cause error
	// held has the keys of the listed items that are held, and bad those that get a last try.
	held, bad map[string]bool
	// givenUp says that an operator wants nothing held of what the source has now.
	givenUp bool
}

// errHeld is the outcome of an entry that is held.
var errHeld = errors.New("the item is held")

// judge takes what the steps made of an entry, and returns errHeld if that is not to be committed.
func (s *streak) judge(e *entry, passed bool, failure error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if passed {
		// A pass of an item that had failed shows that it was the steps that changed.
		if s.held[e.key] || s.bad[e.key] {
			s.held, s.bad = nil, nil
		}
		s.release()
		s.givenUp = false
	}
	if failure == nil || !e.mayBeHeld || s.givenUp || s.bad[e.key] || !s.failures.Holds(failure) {
		delete(s.held, e.key)
		delete(s.bad, e.key)
		return nil
	}
	s.cause = errors.New(broker.ForLog(failure))
	if e.listed {
		if s.held == nil {
			s.held = map[string]bool{}
		}
		s.held[e.key] = true
	}
	return errHeld
}

// release gives the held items their last try. It needs mu.
func (s *streak) release() {
	s.failures.Reset()
	if s.bad == nil {
		s.bad = s.held
	} else {
		maps.Copy(s.bad, s.held)
	}
	s.held = nil
}

func (s *streak) giveUp() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.release()
	s.givenUp = true
}

// hasGivenUp reports whether giveUp is in force.
func (s *streak) hasGivenUp() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.givenUp
}

// resume ends what giveUp began.
func (s *streak) resume() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.givenUp = false
}

// pick returns those of a listing's new items that are to be fetched: all but the held ones after
// the first. It forgets the items that are no longer among them.
func (s *streak) pick(keys []string, fresh []int) []int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.held)+len(s.bad) == 0 {
		return fresh
	}
	held, bad := map[string]bool{}, map[string]bool{}
	fresh = slices.DeleteFunc(fresh, func(i int) bool {
		key := keys[i]
		if s.bad[key] {
			bad[key] = true
		}
		if s.held[key] {
			held[key] = true
		}
		return s.held[key] && len(held) > 1
	})
	s.held, s.bad = held, bad
	return fresh
}

// left returns how many listed items are held and why, and how many are owed their last try.
func (s *streak) left() (held, bad int, cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.held), len(s.bad), s.cause
}

// reportHeld shows in the status that the flow holds items.
func (l *loop) reportHeld() {
	_, _, cause := l.streak.left()
	_ = l.flow.Held(l.secrets.Clean(cause))
}

// holdFirst returns when the first entry that waits, which is held, is to be tried again.
func (in *intake) holdFirst(ctx context.Context, wait time.Duration) {
	in.loop.reportHeld()
	if !in.lookAhead(ctx) {
		in.loop.flow.Sleep(ctx, wait)
	}
}

// lookAhead runs the steps on the waiting entries that have not been tried, and stores nothing.
// If one passes, those ahead of it are held no longer.
func (in *intake) lookAhead(ctx context.Context) (found bool) {
	waiting := in.takeWaiting()
	defer func() { in.putBack(waiting) }()
	for i := 1; i < len(waiting) && ctx.Err() == nil; i++ {
		e := &waiting[i]
		if e.tried || e.dead != 0 {
			continue
		}
		e.tried = true
		if in.store.passesSteps(e) {
			for ahead := range i {
				waiting[ahead].mayBeHeld = false
			}
			return true
		}
	}
	return false
}

func (s *store) passesSteps(e *entry) bool {
	tx := s.session.Begin()
	defer tx.Rollback()
	for _, m := range e.messages {
		if _, err := tx.Send(m); err != nil {
			return false
		}
	}
	passed, _ := tx.StepsOutcome()
	return passed
}
