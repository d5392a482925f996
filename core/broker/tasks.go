package broker

import (
	"errors"
	"math"
	"time"

	"github.com/sluicemq/sluice/core/internal/rewrite"
	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/core/queue"
	"github.com/sluicemq/sluice/core/refusal"
)

// A task replaces a Held entry with something made from its message: a dead letter, the next delivery of a
// repeating message, or a message whose delayed exchange now routes it. That needs the message, which may be on
// disk, and may push other messages out of a full queue. So tasks are queued, and one of three runners does them:
// runQuickTasks at the end of each operation, and runSlowTasks and runStepTasks in the background.
type task struct {
	queue  *Queue
	key    journal.Key
	reason policy.Reason
	detail string // for the dead letter's dead_detail
	user   string // with whom the message failed
	keep   bool   // the dead letter may not be discarded
}

// A taskQueue is a host's tasks.
type taskQueue struct {
	tasks     []task
	slowTask  bool   // the first is being done without the lock
	stepTasks []task // have to pass steps

	wakeTasks, wakeSteps chan struct{}
}

// runQuickTasks does the tasks whose message is small and in memory, so that a client sees the dead
// letter that it has just caused. It keeps the lock.
func (h *host) runQuickTasks() {
	if len(h.tasks) == 0 || h.slowTask {
		return
	}
	for n := 0; len(h.tasks) > 0; n++ {
		t := h.tasks[0]
		e := t.queue.Find(t.key)
		var data []byte
		if e != nil && !h.discards(t, e) {
			data = h.journal.Bytes(e.Ref)
			if data == nil || len(data) > h.broker.options.Sizes.Inline || n >= sliceSize {
				wake(h.wakeTasks)
				return
			}
		}
		h.tasks[0], h.tasks = task{}, h.tasks[1:]
		_ = h.runTask(t, data, keepLock) // only letting go of the lock can fail
	}
}

// runSlowTasks is the goroutine for tasks that read from the disk or write a large message.
func (h *host) runSlowTasks() {
	for {
		select {
		case <-h.stop:
			return
		case <-h.wakeTasks:
		}
		h.lock()
		for h.runQuickTasks(); len(h.tasks) > 0 && h.ended.Load() == nil; h.runQuickTasks() {
			h.slowTask = true
			err := h.runFirstTask()
			h.slowTask = false
			if err != nil {
				break // the journal has failed, and says so itself
			}
			h.flush()
			h.yieldLock()
		}
		h.flush()
		h.mu.Unlock()
	}
}

// runFirstTask lets go of the lock for the disk.
func (h *host) runFirstTask() error {
	t := h.tasks[0]
	data, err := h.unlockAndFetch(t)
	if err != nil {
		return err
	}
	h.tasks[0], h.tasks = task{}, h.tasks[1:]
	return h.runTask(t, data, unlockForDisk)
}

// runStepTasks is the goroutine for tasks whose message has to pass steps, so that a slow step holds up no other task.
func (h *host) runStepTasks() {
	var deferred []task
	var again <-chan time.Time
	for {
		select {
		case <-h.stop:
			return
		case <-h.wakeSteps:
			h.lock()
			deferred = append(deferred, h.unlockAndRunTasks(&h.stepTasks, math.MaxInt)...)
		case <-again:
			h.lock()
			still := h.unlockAndRunTasks(&deferred, maxDeferredTasks)
			deferred, again = append(deferred, still...), nil
		}
		h.mu.Unlock()
		if again == nil && len(deferred) > 0 {
			again = time.After(firstDeferral)
		}
	}
}

// unlockAndRunTasks takes step tasks off a list until that many have been put off, and returns those. It lets go of the lock.
func (h *host) unlockAndRunTasks(list *[]task, most int) (deferred []task) {
	for len(*list) > 0 && len(deferred) < most && h.ended.Load() == nil && !h.broker.draining.Load() {
		t := (*list)[0]
		(*list)[0], *list = task{}, (*list)[1:]
		data, err := h.unlockAndFetch(t)
		if err == nil {
			err = h.runTask(t, data, unlockForSteps)
		}
		if refusal.Deferred(err) {
			deferred = append(deferred, t)
		} else if err != nil {
			break // the virtual host is ending, and its next start does the task
		}
		h.runQuickTasks()
		h.flush()
		h.yieldLock()
	}
	return deferred
}

// unlockAndFetch lets go of the lock to read a task's message. It returns nil if that has gone.
func (h *host) unlockAndFetch(t task) (data []byte, err error) {
	err = h.journal.Throttle()
	for e := t.queue.Find(t.key); e != nil && data == nil && err == nil; e = t.queue.Find(t.key) {
		data, err = h.journal.Fetch(e.Ref)
	}
	return data, err
}

// A taskMode says for what a task may let go of the lock.
type taskMode uint8

const (
	keepLock taskMode = iota
	unlockForDisk
	unlockForSteps // and the disk
)

// runTask carries out a task, and lets go of the lock if the mode allows. data is nil if the message is to be discarded.
func (h *host) runTask(t task, data []byte, mode taskMode) error {
	q := t.queue
	e := q.Find(t.key)
	if e == nil {
		return nil
	}
	reason := deadLetterReason(e)
	if data == nil || reason != 0 && h.discards(t, e) {
		h.dropped[reason]++
		h.replaceEntry(q, e, &admission{host: h})
		return nil
	}
	var m message.Message
	if m.Decode(data) != nil {
		h.log.Error("a stored message cannot be decoded, and stays where it is", "queue", q.Name, "id", e.ID)
		return nil
	}
	h.upgrade.InferPassed(q.Destination(), &m)
	a := h.newAdmission(nil)
	defer h.recycle(a)
	a.holdLock, a.durable = mode != unlockForSteps, e.Durable()
	var err error
	switch {
	case reason != 0:
		err = a.deadLetterEntry(t, e, &m)
	case q.HoldsDelayed():
		rewrite.NoteRelease(&m, e.Due)
		err = a.endDelay(&m)
	case !q.Deleted:
		rewrite.NoteRelease(&m, e.Due)
		err = a.repeat(q, &m)
	}
	if err == nil && mode != keepLock {
		err = a.unlockAndStage()
	}
	switch {
	case errors.Is(err, errNeedsUnlock):
		h.stepTasks = append(h.stepTasks, t)
		wake(h.wakeSteps)
		return nil
	case err != nil:
		return err
	}
	e = q.Find(t.key)
	if e != nil {
		h.replaceEntry(q, e, a)
	}
	return nil
}

// replaceEntry removes an entry, and in the same write stores what has been made of its message.
func (h *host) replaceEntry(q *Queue, e *queue.Entry, a *admission) {
	h.atomically(func(w *write) {
		if reason := deadLetterReason(e); reason != 0 {
			a.moved = h.history.Died(q, e, reason, len(a.placements) == 0)
		} else {
			a.moved = h.history.FellDue(q, e)
		}
		q.totals.CountDeath(deadLetterReason(e))
		h.remove(q, e)
		a.refresh()
		w.partial = !a.stepped
		_ = a.store(w) // a queue that refuses it makes a dead letter of it
		h.finishDelete(q)
	})
}
