package bridges

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A Window holds the messages that await their outcome on one producer. It is safe for concurrent use.
type Window struct {
	sink    *Sink
	ctx     context.Context
	cancel  context.CancelCauseFunc
	stall   func() string
	abort   func(error)
	sending atomic.Bool

	mu       sync.Mutex
	emptied  sync.Cond
	writes   map[uint64]write
	deadline time.Time // when the far broker must have said something
}

type write struct {
	key   string
	alone bool
	done  func(error)
}

// Size returns the most messages that the window holds.
func (w *Window) Size() int { return cmp.Or(w.sink.Settings.Window, defaultInFlight) }

// Answer gives message n its outcome: nil once it is safe at the far broker, or an error from SuspectMessage,
// distribution.Reject or distribution.Defer. It ignores a message that has one already.
func (w *Window) Answer(n uint64, outcome error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if write, ok := w.writes[n]; ok {
		delete(w.writes, n)
		w.extendDeadlineLocked(0)
		write.done(w.sink.classify(write, outcome, false))
	}
	if len(w.writes) == 0 {
		w.emptied.Broadcast()
	}
}

// Fail ends the producer, and gives err to every message that has no outcome.
func (w *Window) Fail(err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.cancel(err)
	for _, n := range slices.Sorted(maps.Keys(w.writes)) {
		w.writes[n].done(w.sink.classify(w.writes[n], err, true))
	}
	clear(w.writes)
	w.emptied.Broadcast()
}

// ExplainStalls, which only Sink.Open may call, supplies the far broker's reason
// for not answering, if it has given one.
func (w *Window) ExplainStalls(reason func() string) { w.stall = reason }

// AbortWith, which only Sink.Open may call, supplies the way to end a Send that
// is stuck on a far broker which reads nothing.
func (w *Window) AbortWith(abort func(cause error)) { w.abort = abort }

// timeOut is Fail, and also aborts a Send that is stuck.
func (w *Window) timeOut(err error) {
	w.Fail(err)
	if w.abort != nil && w.sending.Load() {
		w.abort(err)
	}
}

// extendDeadlineLocked restarts the time that the far broker has to answer, with extra time for a body of that
// size. The caller holds mu.
func (w *Window) extendDeadlineLocked(size int) {
	w.deadline = time.Now().Add(w.sink.Target.Timeout * time.Duration(1+min(size/chunkSize, 1000)))
}

// watch fails a producer whose broker sends heartbeats but confirms nothing.
func (w *Window) watch() {
	timeout := w.sink.Target.Timeout
	tick := time.NewTicker(max(timeout/4, time.Millisecond))
	defer tick.Stop()
	for {
		select {
		case <-w.ctx.Done():
			return
		case now := <-tick.C:
			w.mu.Lock()
			overdue := len(w.writes) > 0 && now.After(w.deadline)
			w.mu.Unlock()
			if overdue {
				w.timeOut(SafeErrorf("%s", cmp.Or(w.stall(), fmt.Sprintf("the far broker has confirmed nothing for %v", timeout))))
			}
		}
	}
}

func (w *Window) awaitEmpty() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for len(w.writes) > 0 {
		w.emptied.Wait()
	}
}

func (w *Window) add(n uint64, write write, size int) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := context.Cause(w.ctx); err != nil {
		return err
	}
	if len(w.writes) == 0 || size >= chunkSize {
		w.extendDeadlineLocked(size)
	}
	w.writes[n] = write
	return nil
}
