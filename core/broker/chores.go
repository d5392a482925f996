package broker

import (
	"errors"
	"math"
	"strings"
	"time"

	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/queue"
)

// An entry's flags, beside the journal's own. They are stored.
const (
	repeatFlag   journal.Flags = 1 << 1 // a chore replaces it when it is due: it is the model for a series, or waits for a delayed exchange
	keepFlag     journal.Flags = 1 << 2 // its dead letter may not be discarded
	preparedFlag journal.Flags = 1 << 3 // a prepared transaction has sent or settled it
	fateShift                  = 4
	fateMask     journal.Flags = 0xf << fateShift // the Reason for which it is to be dead-lettered
)

func fateOf(e *queue.Entry) Reason { return Reason(e.Flags >> fateShift) }

func fateFlags(reason Reason, keep bool) journal.Flags {
	if keep {
		return journal.Flags(reason)<<fateShift | keepFlag
	}
	return journal.Flags(reason) << fateShift
}

// A chore replaces a Held entry with something made from its message: a dead
// letter, the next of a series, or what a delayed exchange routes. That needs the message, which may be on disk,
// and may itself push other messages out of a full queue; so chores wait in line,
// and are done at the end of an operation or, if slow, in the background.
type chore struct {
	queue  *line
	key    journal.Key
	reason Reason
	detail string
	user   string // with whom the message failed
	keep   bool
}

// condemn sets an entry aside to be dead-lettered. The verdict is journalled, so
// it holds even if the hub stops before the chore is done.
func (h *host) condemn(q *line, e *queue.Entry, c chore) {
	e.Flags |= fateFlags(c.reason, c.keep)
	h.journal.Update(q.id, &e.Entry)
	q.Set(e, queue.Held)
	c.queue, c.key, c.detail = q, e.Key(), strings.Clone(c.detail)
	h.chores = append(h.chores, c)
	h.markDirty(q)
}

func (h *host) condemnAll(q *line, reason Reason, doomed func(*queue.Entry) bool) {
	h.journal.Begin()
	defer h.journal.End()
	for e := range q.After(queue.Start) {
		if doomed(e) {
			h.condemn(q, e, chore{reason: reason})
		}
	}
}

// doChores does those that are quick, so that a client sees the dead letter that
// it has just caused.
func (h *host) doChores() {
	if len(h.chores) == 0 || h.slowChore {
		return
	}
	for n := 0; len(h.chores) > 0; n++ {
		c := h.chores[0]
		e := c.queue.Find(c.key)
		var data []byte
		if e != nil && !h.discards(c, e) {
			if data = h.journal.Bytes(e.Ref); data == nil || len(data) > h.broker.options.Sizes.Inline || n >= scanSlice {
				wake(h.wakeChores)
				return
			}
		}
		h.chores[0], h.chores = chore{}, h.chores[1:]
		_ = h.do(c, data, inline) // only letting go of the lock can fail
	}
}

// doSlowChores does those that read from the disk or write a large message.
func (h *host) doSlowChores() {
	for {
		select {
		case <-h.stop:
			return
		case <-h.wakeChores:
		}
		h.lock()
		for h.doChores(); len(h.chores) > 0 && h.ended.Load() == nil; h.doChores() {
			h.slowChore = true
			err := h.doFirstChore()
			if h.slowChore = false; err != nil {
				break // the journal has failed, and says so itself
			}
			h.flush()
			h.breathe()
		}
		h.flush()
		h.mu.Unlock()
	}
}

func (h *host) doFirstChore() error {
	c := h.chores[0]
	data, err := h.fetchFor(c)
	if err != nil {
		return err
	}
	h.chores[0], h.chores = chore{}, h.chores[1:]
	return h.do(c, data, withDisk)
}

// doStepChores does those whose message has to pass steps, so that a slow step holds up no other chore.
func (h *host) doStepChores() {
	var deferred []chore
	var again <-chan time.Time
	for {
		select {
		case <-h.stop:
			return
		case <-h.wakeSteps:
			h.lock()
			deferred = append(deferred, h.workThrough(&h.stepChores, math.MaxInt)...)
		case <-again:
			h.lock()
			still := h.workThrough(&deferred, maxDeferredChores)
			deferred, again = append(deferred, still...), nil
		}
		h.mu.Unlock()
		if again == nil && len(deferred) > 0 {
			again = time.After(firstDeferral)
		}
	}
}

// workThrough takes step chores off a list until that many have been put off, and returns those. It lets go of the lock.
func (h *host) workThrough(list *[]chore, most int) (deferred []chore) {
	for len(*list) > 0 && len(deferred) < most && h.ended.Load() == nil && !h.broker.draining.Load() {
		c := (*list)[0]
		(*list)[0], *list = chore{}, (*list)[1:]
		data, err := h.fetchFor(c)
		if err == nil {
			err = h.do(c, data, withSteps)
		}
		if Deferred(err) {
			deferred = append(deferred, c)
		} else if err != nil {
			break // the virtual host is ending, and its next start does the chore
		}
		h.doChores()
		h.flush()
		h.breathe()
	}
	return deferred
}

// fetchFor lets go of the lock to read a chore's message. It returns nil if that has gone.
func (h *host) fetchFor(c chore) (data []byte, err error) {
	err = h.journal.Throttle()
	for e := c.queue.Find(c.key); e != nil && data == nil && err == nil; e = c.queue.Find(c.key) {
		data, err = h.journal.Fetch(e.Ref)
	}
	return data, err
}

// A choreMode says for what a chore may let go of the lock.
type choreMode uint8

const (
	inline choreMode = iota
	withDisk
	withSteps // and the disk
)

// do carries out a chore. data is nil if the message is to be discarded.
func (h *host) do(c chore, data []byte, mode choreMode) error {
	q := c.queue
	e := q.Find(c.key)
	if e == nil {
		return nil
	}
	reason := fateOf(e)
	if data == nil || reason != 0 && h.discards(c, e) {
		h.dropped[reason]++
		h.replaceEntry(q, e, &admission{host: h})
		return nil
	}
	var m message.Message
	if m.Decode(data) != nil {
		h.log.Error("a stored message cannot be decoded, and stays where it is", "queue", q.name, "id", e.ID)
		return nil
	}
	h.inferPassed(q, &m)
	a := h.newAdmission(nil)
	defer h.recycle(a)
	a.holdLock, a.durable = mode != withSteps, e.Durable()
	var err error
	switch {
	case reason != 0:
		err = a.deadLetterEntry(c, e, &m)
	case q.holdsDelayed():
		noteRelease(&m, &e.Entry)
		err = a.endDelay(&m)
	case !q.deleted:
		noteRelease(&m, &e.Entry)
		err = a.repeat(q, &m)
	}
	if err == nil && mode != inline {
		err = a.stage()
	}
	switch {
	case errors.Is(err, errNeedsUnlock):
		h.stepChores = append(h.stepChores, c)
		wake(h.wakeSteps)
		return nil
	case err != nil:
		return err
	}
	if e = q.Find(c.key); e != nil {
		h.replaceEntry(q, e, a)
	}
	return nil
}

// replaceEntry removes an entry, and in the same write stores what has been made of its message.
func (h *host) replaceEntry(q *line, e *queue.Entry, a *admission) {
	h.atomically(func(w *write) {
		if q.followed != nil {
			a.moved = h.trackChore(q, e, len(a.placements) > 0)
		}
		q.totals.count(fateOf(e))
		h.remove(q, e)
		a.refresh()
		w.partial = !a.stepped
		_ = a.store(w) // a queue that refuses it makes a dead letter of it
		h.dropIfSpent(q)
	})
}
