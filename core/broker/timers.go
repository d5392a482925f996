package broker

import (
	"cmp"
	"runtime"
	"slices"
	"time"

	"github.com/sluicemq/sluice/core/history"
	"github.com/sluicemq/sluice/core/internal/minheap"
	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/core/queue"
)

// A timer asks for a look at an entry, or with no key at a queue. Nothing cancels
// one: it finds out for itself whether there is still anything to do.
type timer struct {
	at    int64 // in milliseconds
	queue uint64
	key   journal.Key
}

func (t timer) Rank() uint64 { return uint64(t.at) }

type timers struct {
	heap    minheap.Heap[timer]
	sweepAt int // the size at which stale ones are dropped
}

func (h *host) setTimer(t timer) {
	if len(h.timers.heap) == 0 || t.at < h.timers.heap[0].at {
		wake(h.wakeClock)
	}
	h.timers.heap.Push(t)
}

// sweepTimers keeps acknowledged messages with long lives from leaving timers behind.
func (h *host) sweepTimers() {
	if len(h.timers.heap) < h.timers.sweepAt {
		return
	}
	// A sweep holds the lock, and is not worth that while timers are fewer than entries.
	entries := 0
	for _, q := range h.byID {
		count, _ := q.Total()
		entries += count
	}
	if len(h.timers.heap) <= entries {
		return
	}
	kept := slices.DeleteFunc(h.timers.heap, func(t timer) bool {
		q := h.byID[t.queue]
		return q == nil || t.key.ID != 0 && q.Find(t.key) == nil
	})
	slices.SortFunc(kept, func(a, b timer) int { return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.key.ID, b.key.ID)) })
	h.timers.heap = slices.Clone(slices.Compact(kept))
	h.timers.sweepAt = 2*len(h.timers.heap) + 4096
}

// schedule returns the state for an entry that is to wait, and sets its timer.
func (h *host) schedule(q *Queue, e *journal.Entry) queue.State {
	state, at := queue.Ready, int64(0)
	if history.IsWithheld(e) {
		state = queue.Delayed
	} else if !h.due(e) {
		state, at = queue.Delayed, max(e.Due, 1)
	} else if q.paused&policy.Insertion != 0 {
		state = queue.Delayed
	}
	if e.Expires != 0 {
		at = earlier(at, e.Expires+1)
	}
	if at != 0 {
		h.setTimer(timer{at, q.id, e.Key()})
	}
	return state
}

func (h *host) expired(e *queue.Entry) bool { return e.Expires != 0 && e.Expires < h.now.UnixMilli() }

// uptime measures time-outs. Unlike the time of day it never steps, so setting
// the machine's clock does not end a wait early or draw it out.
func (b *Broker) uptime() time.Duration { return time.Since(b.started) }

// A clock is a host's time.
type clock struct {
	now       time.Time     // as of the current operation
	uptime    time.Duration // likewise
	lastRead  reading
	wakeClock chan struct{}
}

// A reading is the time of day, and the uptime at which it was read.
type reading struct {
	time   time.Time
	uptime time.Duration
}

// readClock sets h.now and h.uptime. For a millisecond after reading the time of day it only adds
// the time that has elapsed, which costs half as much.
func (h *host) readClock() {
	h.uptime = h.broker.uptime()
	if h.uptime-h.lastRead.uptime >= time.Millisecond || h.lastRead.time.IsZero() {
		h.lastRead = reading{h.broker.options.Now(), h.uptime}
	}
	h.now = h.lastRead.time.Add(h.uptime - h.lastRead.uptime)
}

func timeOf(ms int64) time.Time {
	if ms == 0 {
		return time.Time{}
	}
	return time.UnixMilli(ms)
}

// fireTimers handles a slice of the timers that are due, in the order in which
// their entries arrived, which a heap would not keep for equal times.
func (h *host) fireTimers() {
	var due []timer
	for now, heap := h.now.UnixMilli(), &h.timers.heap; len(*heap) > 0 && (*heap)[0].at <= now; {
		if n := len(due); n >= sliceSize && (*heap)[0].at != due[n-1].at {
			break
		}
		due = append(due, heap.Pop())
	}
	slices.SortFunc(due, func(a, b timer) int { return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.key.ID, b.key.ID)) })
	for _, t := range due {
		if q := h.byID[t.queue]; q != nil && t.key.ID == 0 {
			h.deleteIfUnused(q)
		} else if q != nil {
			h.fire(q, q.Find(t.key))
		}
	}
	h.runQuickTasks()
}

func (h *host) fire(q *Queue, e *queue.Entry) {
	switch {
	case e == nil || !e.State().Queued():
	case h.expired(e):
		h.scheduleDeadLetter(q, e, task{reason: policy.Expired})
	case e.State() != queue.Delayed || e.Due > h.now.UnixMilli():
	case e.Flags&repeatFlag != 0 && h.bulk.IsChanging(q): // the next of the series would have an id that the change does not know
		h.setTimer(timer{h.now.Add(100 * time.Millisecond).UnixMilli(), q.id, e.Key()})
	case e.Flags&repeatFlag != 0:
		q.Set(e, queue.Held)
		h.tasks = append(h.tasks, task{queue: q, key: e.Key()})
	default:
		q.Set(e, h.schedule(q, &e.Entry))
		h.markDirty(q)
	}
}

// runTimers runs timers, carries on with deferred scans, and does the housekeeping.
// It never sleeps for more than a second, so a step of the clock is soon noticed.
func (h *host) runTimers() {
	alarm, ticker := time.NewTimer(0), time.NewTicker(time.Second)
	defer alarm.Stop()
	defer ticker.Stop()
	for {
		ticked := false
		select {
		case <-h.stop:
			return
		case <-ticker.C:
			ticked = true
		case <-alarm.C:
		case <-h.wakeClock:
		}
		h.lock()
		if h.ended.Load() != nil {
			h.mu.Unlock()
			return
		}
		h.fireTimers()
		if ticked {
			h.housekeep()
		}
		h.history.ReleaseSome()
		h.deferred.resume(h)
		h.flush()
		if len(h.timers.heap) > 0 {
			alarm.Reset(min(timeOf(h.timers.heap[0].at).Sub(h.now), time.Second))
		}
		h.mu.Unlock()
		runtime.Gosched()
	}
}

// housekeep runs once a second: time-outs, disk space, and the expiry of keys and history. It lets go of the lock between slices.
func (h *host) housekeep() {
	timeOuts := false
	for _, q := range h.queues {
		timeOuts = timeOuts || q.rules.AckTimeout > 0 || q.rules.ConsumerTimeout > 0
		if q.aboveThreshold() {
			q.totals.AboveThreshold += time.Second
		}
	}
	for _, c := range h.conns {
		c.timeOutSuspects()
		for s := range c.sessions {
			s.timeOutTransactions()
			if timeOuts {
				s.timeOutDeliveries()
			}
		}
	}
	h.runQuickTasks()
	h.reviewRoom()
	h.sweepTimers()
	for h.dedup.Expire(h.now, h.uptime, h.broker.Limits().DedupWindow, sliceSize) {
		h.yieldLock()
	}
	for _, l := range h.history.Expire() {
		for h.ended.Load() == nil && l.Trim(sliceSize, h.now) {
			h.yieldLock()
		}
	}
}
