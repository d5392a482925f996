package broker

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/sluicemq/sluice/core/internal/annotation"
	"github.com/sluicemq/sluice/core/internal/encryption"
	"github.com/sluicemq/sluice/core/internal/rewrite"
	"github.com/sluicemq/sluice/core/internal/table"
	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/core/queue"
	"github.com/sluicemq/sluice/core/refusal"
)

// A job is a change that has been decided. Its list of entries is journalled as one
// group, which is what makes the change all or nothing: the work is then done a
// slice at a time, and recovery finishes it before anyone is served. Meanwhile the
// queue delivers nothing, and all others carry on.
type job struct {
	action Action
	queue  *Queue
	to     message.Destination
	keys   []journal.Key // by id
	done   int
	by     *actor        // nil after a restart
	waited time.Duration // for steps that have put a message off
}

// unlockAndRunJob does what is left of a job. It lets go of the lock between slices, and for steps.
func (h *host) unlockAndRunJob(j *job, progress func(done, total int)) (changed Changed, err error) {
	var peek journal.Peek
	for j.done < len(j.keys) {
		// One slice at a time is unwritten. With more, other senders would be throttled until the end.
		if err := cmp.Or(h.journal.Wait(h.journal.Tail()), h.journal.Err()); err != nil {
			return changed, err
		}
		if err := h.runJobSlice(j, &peek, &changed); err != nil {
			return changed, err
		}
		h.runQuickTasks()
		h.flush()
		h.yieldLock()
		if progress != nil {
			h.mu.Unlock()
			progress(j.done, len(j.keys))
			h.lock()
		}
	}
	h.journal.Begin()
	defer h.journal.End()
	jobEntries.Drop(h.journal)
	return changed, nil
}

// runJobSlice ends early at a message that is paged out, once it has read that. It lets go of the lock for the disk and for steps.
func (h *host) runJobSlice(j *job, peek *journal.Peek, changed *Changed) error {
	q := j.queue
	var m message.Message
	for left := sliceSize; left > 0 && j.done < len(j.keys); j.done++ {
		left -= 2
		e := q.Find(j.keys[j.done])
		if e == nil || !e.State().Queued() {
			continue // it has expired or been pushed out since
		}
		size := int64(e.BodySize)
		switch j.action {
		case Delete:
			h.deleteEntry(q, e)
		case DeliverNow:
			e.Due = h.now.UnixMilli()
			h.journal.Update(q.id, &e.Entry)
			q.Set(e, h.schedule(q, &e.Entry))
		case Move, Copy, Replay:
			data := h.journal.Peek(peek, e.Ref)
			if data == nil {
				return h.journal.LoadPeek(peek, e.Ref)
			}
			left -= len(data) >> 9
			err := m.Decode(data)
			if err == nil {
				err = h.moveMessage(j, e.Entry, &m)
			}
			if refusal.Deferred(err) && h.unlockAndWaitForStep(j) {
				return nil
			}
			if refusal.CodeOf(err) == refusal.Unavailable {
				return err
			} else if err != nil {
				changed.Left, changed.Refusal = changed.Left+1, cmp.Or(changed.Refusal, refusal.ForLog(err))
				continue
			}
		}
		changed.Messages, changed.Bytes = changed.Messages+1, changed.Bytes+size
	}
	return nil
}

func (h *host) deleteEntry(q *Queue, e *queue.Entry) {
	q.totals.Deleted++
	if h.failurePolicy(q, "").AsksFor(policy.Deleted) {
		h.scheduleDeadLetter(q, e, task{reason: policy.Deleted})
		return
	}
	h.dropped[policy.Deleted]++
	h.remove(q, e)
}

// moveMessage admits the message of an entry to its new destination, or says why it stays. It may let go of the lock.
func (h *host) moveMessage(j *job, from journal.Entry, m *message.Message) error {
	q, pass := j.queue, routingPass{origin: fromMove}
	if j.action != Replay || !rewrite.WasStopped(m) {
		pass.by = j.by
	}
	h.upgrade.InferPassed(q.Destination(), m)
	rewrite.NoteRelease(m, from.Due)
	annotation.ForgetRoute(m)
	h.restrictReaders(m, q.Destination())
	m.Destination = j.to
	if j.action == Replay {
		pass.origin = fromReplay
		h.undoDeadLetter(m)
	}
	encryption.LiftRestriction(m, h.sealerAt(m.Destination))

	a := h.newAdmission(nil)
	defer h.recycle(a)
	a.first, a.durable = pass, from.Durable()
	if err := a.admit(m); err != nil {
		return err
	}
	if !a.routed || wentNowhere(a.placements, a.drops) {
		return refusal.New(refusal.NotFound, "no queue is there for a message to %s", m.Destination)
	}
	if a.stepped { // Session.approve knew only what it was before
		if err := h.checkRoom(false, a); err != nil {
			return err
		}
	}
	e := q.Find(from.Key())
	if e == nil || !e.State().Queued() {
		return refusal.New(refusal.NotFound, "message %d has left %s meanwhile", from.ID, q.Destination())
	}
	h.atomically(func(w *write) {
		switch {
		case !h.history.FollowsAny():
		case j.action == Copy:
			a.moved = h.history.Copied(q, e, m.Destination)
		case j.action == Replay:
			a.moved = h.history.Replayed(q, e, m.Destination)
		default:
			a.moved = h.history.Moved(q, e, m.Destination)
		}
		if j.action != Copy {
			q.totals.Moved++
			h.remove(q, e)
		}
		a.refresh()
		_ = a.store(w) // only a partial write can be refused
		j.noteDone(h, j.done+1)
	})
	return nil
}

// noteDone keeps a copy from being made twice. Whatever else a job does can be repeated.
func (j *job) noteDone(h *host, count int) {
	var digits [20]byte
	h.journal.Advance(jobProgress.Name, "done", strconv.AppendInt(digits[:0], int64(count), 10))
}

// One table holds a job's list, and how many of its entries are done.
const jobEntries table.Blob = "job"

var jobProgress = table.Table[string, uint64]{Name: string(jobEntries), Key: table.Text, Value: table.Uint}

func (h *host) saveJob(j *job) {
	h.journal.Begin()
	defer h.journal.End()
	to := table.Destination.Encode(j.to)
	data := binary.AppendUvarint([]byte{byte(j.action)}, j.queue.id)
	data = append(binary.AppendUvarint(data, uint64(len(to))), to...)
	previous := uint64(0)
	for _, key := range j.keys {
		data, previous = append(binary.AppendUvarint(data, key.ID-previous), key.Priority), key.ID
	}
	jobEntries.Save(h.journal, data)
	j.noteDone(h, 0)
}

// finishJob completes a change that a stop or a crash has interrupted. It lets go of the lock.
func (h *host) finishJob() error {
	done, found, badCount := jobProgress.Get(h.journal, "done")
	if !found {
		return nil
	}
	in := jobEntries.Load(h.journal)
	j := &job{action: Action(in.Byte()), queue: cmp.Or(h.byID[in.Number()], new(Queue)), done: int(done)}
	to, badName := table.Destination.Decode(in.Text(in.Number()))
	j.to = to
	for id := uint64(0); in.Len() > 0; {
		id += in.Number()
		j.keys = append(j.keys, journal.Key{ID: id, Priority: in.Byte()})
	}
	if err := errors.Join(badCount, badName, in.Err); err != nil {
		return fmt.Errorf("an unfinished move or delete in the journal is damaged: %w", err)
	}
	h.log.Info("finishing an interrupted move or delete", "queue", j.queue.Name, "messages", len(j.keys)-j.done)
	_, err := h.unlockAndRunJob(j, nil)
	return err
}
