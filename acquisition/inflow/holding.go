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

// A heldItems is a flow's failures of steps since an item last passed them. It is safe for concurrent use.
type heldItems struct {
	mu       sync.Mutex
	failures flow.FailureCounter
	// cause is the latest failure that held an item, as the status may have it.
	cause error
	// held has the keys of the listed items that are held, and bad those that get a last try.
	held, lastTry map[string]bool
	// suspended says that an operator wants nothing held of what the source has now.
	suspended bool
}

// errHeld is the outcome of an entry that is held.
var errHeld = errors.New("the item is held")

// recordOutcome takes what the steps made of an entry, and returns errHeld if that is not to be committed.
func (h *heldItems) recordOutcome(e *entry, passed bool, failure error) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if passed {
		// A pass of an item that had failed shows that it was the steps that changed.
		if h.held[e.key] || h.lastTry[e.key] {
			h.held, h.lastTry = nil, nil
		}
		h.releaseLocked()
		h.suspended = false
	}
	if failure == nil || !e.mayBeHeld || h.suspended || h.lastTry[e.key] || !h.failures.Record(failure) {
		delete(h.held, e.key)
		delete(h.lastTry, e.key)
		return nil
	}
	h.cause = errors.New(broker.ForLog(failure))
	if e.listed {
		if h.held == nil {
			h.held = map[string]bool{}
		}
		h.held[e.key] = true
	}
	return errHeld
}

// releaseLocked gives the held items their last try. It needs mu.
func (h *heldItems) releaseLocked() {
	h.failures.Reset()
	if h.lastTry == nil {
		h.lastTry = h.held
	} else {
		maps.Copy(h.lastTry, h.held)
	}
	h.held = nil
}

func (h *heldItems) suspend() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.releaseLocked()
	h.suspended = true
}

// isSuspended reports whether deadline is in force.
func (h *heldItems) isSuspended() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.suspended
}

// resume ends what deadline began.
func (h *heldItems) resume() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.suspended = false
}

// selectToFetch returns those of a listing's new items that are to be fetched: all but the held ones after
// the first. It forgets the items that are no longer among them.
func (h *heldItems) selectToFetch(keys []string, fresh []int) []int {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.held)+len(h.lastTry) == 0 {
		return fresh
	}
	held, lastTry := map[string]bool{}, map[string]bool{}
	fresh = slices.DeleteFunc(fresh, func(i int) bool {
		key := keys[i]
		if h.lastTry[key] {
			lastTry[key] = true
		}
		if h.held[key] {
			held[key] = true
		}
		return h.held[key] && len(held) > 1
	})
	h.held, h.lastTry = held, lastTry
	return fresh
}

// counts returns how many listed items are held and why, and how many are owed their last try.
func (h *heldItems) counts() (held, lastTry int, cause error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.held), len(h.lastTry), h.cause
}

// reportHeld shows in the status that the flow holds items.
func (l *loop) reportHeld() {
	_, _, cause := l.heldItems.counts()
	_ = l.flow.Held(l.secrets.RedactError(cause))
}

// waitWhileHeld returns when the first entry that waits, which is held, is to be tried again.
func (in *intake) waitWhileHeld(ctx context.Context, wait time.Duration) {
	in.loop.reportHeld()
	if !in.lookAhead(ctx) {
		in.loop.flow.Sleep(ctx, wait)
	}
}

// lookAhead runs the steps on the waiting entries that have not been tried, and stores nothing.
// If one passes, those ahead of it are held no longer.
func (in *intake) lookAhead(ctx context.Context) (found bool) {
	waiting := in.takeWaiting()
	defer func() { in.requeue(waiting) }()
	for i := 1; i < len(waiting) && ctx.Err() == nil; i++ {
		e := &waiting[i]
		if e.tried || e.deadReason != 0 {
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
