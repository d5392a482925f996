package bulk

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"time"

	"github.com/sluicemq/sluice/core/internal/table"
	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/queue"
	"github.com/sluicemq/sluice/core/refusal"
)

// A job is a change that has been decided. Its list of entries is journalled as one
// group, which is what makes the change all or nothing: the work is then done a
// slice at a time, and recovery finishes it before anyone is served. Meanwhile the
// queue delivers nothing, and all others carry on.
type job struct {
	Transfer
	keys   []journal.Key // by id
	done   int
	waited time.Duration // for steps that have put a message off
}

// unlockAndRunJob does what is left of a job. It lets go of the lock between slices, and for steps.
func (r *Runner) unlockAndRunJob(j *job, progress func(done, total int)) (changed Changed, err error) {
	var peek journal.Peek
	for j.done < len(j.keys) {
		// One slice at a time is unwritten. With more, other senders would be throttled until the end.
		if err := cmp.Or(r.journal.Wait(r.journal.Tail()), r.journal.Err()); err != nil {
			return changed, err
		}
		if err := r.runJobSlice(j, &peek, &changed); err != nil {
			return changed, err
		}
		r.host.Yield(runtime.Gosched)
		if progress != nil {
			r.host.Yield(func() { progress(j.done, len(j.keys)) })
		}
	}
	r.journal.Begin()
	defer r.journal.End()
	jobEntries.Drop(r.journal)
	return changed, nil
}

// runJobSlice ends early at a message that is paged out, once it has read that. It lets go of the lock for the disk and for steps.
func (r *Runner) runJobSlice(j *job, peek *journal.Peek, changed *Changed) error {
	q, stored := j.From.Entries(), func() { r.noteDone(j.done + 1) }
	var m message.Message
	for left := sliceSize; left > 0 && j.done < len(j.keys); j.done++ {
		left -= 2
		e := q.Find(j.keys[j.done])
		if e == nil || !e.State().Queued() {
			continue // it has expired or been pushed out since
		}
		size := int64(e.BodySize)
		switch j.Action {
		case Delete:
			r.host.Delete(j.From, e)
		case DeliverNow:
			r.host.MakeDue(j.From, e)
		case Move, Copy, Replay:
			data := r.journal.Peek(peek, e.Ref)
			if data == nil {
				return r.journal.LoadPeek(peek, queue.Refs(q.Found(slices.Values(j.keys[j.done:]))))
			}
			left -= len(data) >> 9
			err := m.Decode(data)
			if err == nil {
				err = r.host.Transfer(&j.Transfer, e.Entry, &m, stored)
			}
			if refusal.Deferred(err) && r.mayWaitForStep(j) {
				r.unlockAndWaitForStep(j)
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

// noteDone keeps a copy from being made twice. Whatever else a job does can be repeated.
func (r *Runner) noteDone(count int) {
	var digits [20]byte
	r.journal.Advance(jobProgress.Name, "done", strconv.AppendInt(digits[:0], int64(count), 10))
}

// One table holds a job's list, and how many of its entries are done.
const jobEntries table.Blob = "job"

var jobProgress = table.Table[string, uint64]{Name: string(jobEntries), Key: table.Text, Value: table.Uint}

func (r *Runner) saveJob(j *job) {
	r.journal.Begin()
	defer r.journal.End()
	to := table.Destination.Encode(j.To)
	data := binary.AppendUvarint([]byte{byte(j.Action)}, j.From.ID())
	data = append(binary.AppendUvarint(data, uint64(len(to))), to...)
	previous := uint64(0)
	for _, key := range j.keys {
		data, previous = append(binary.AppendUvarint(data, key.ID-previous), key.Priority), key.ID
	}
	jobEntries.Save(r.journal, data)
	r.noteDone(0)
}

// finishJob completes a change that a stop or a crash has interrupted. It lets go of the lock.
func (r *Runner) finishJob() error {
	done, found, badCount := jobProgress.Get(r.journal, "done")
	if !found {
		return nil
	}
	in := jobEntries.Load(r.journal)
	j := &job{Transfer: Transfer{Action: Action(in.Byte()), From: r.host.QueueByID(in.Number())}, done: int(done)}
	to, badName := table.Destination.Decode(in.Text(in.Number()))
	j.To = to
	for id := uint64(0); in.Len() > 0; {
		id += in.Number()
		j.keys = append(j.keys, journal.Key{ID: id, Priority: in.Byte()})
	}
	if err := errors.Join(badCount, badName, in.Err); err != nil {
		return fmt.Errorf("an unfinished move or delete in the journal is damaged: %w", err)
	}
	if j.From == nil {
		j.done = len(j.keys) // its queue was not durable
	} else {
		r.log.Info("finishing an interrupted move or delete", "queue", j.From.Destination().Key, "messages", len(j.keys)-j.done)
	}
	_, err := r.unlockAndRunJob(j, nil)
	return err
}

// When a step puts a message off, a job waits for stepWait. maxJobWait bounds those
// waits in all, since its queue delivers nothing meanwhile.
const (
	stepWait   = time.Second
	maxJobWait = 30 * time.Second
)

// mayWaitForStep reports whether a job is to try such a message again, rather than leave it.
// One that recovery is finishing does not, since nobody is served until it is done.
func (r *Runner) mayWaitForStep(j *job) bool {
	return j.By != nil && j.waited < maxJobWait && !r.host.Stopping()
}

// unlockAndWaitForStep lets go of the lock until a job may try its message again.
func (r *Runner) unlockAndWaitForStep(j *job) {
	j.waited += stepWait
	stopped := r.host.Stopped()
	r.host.Yield(func() {
		select {
		case <-time.After(stepWait):
		case <-stopped:
			j.waited = maxJobWait
		}
	})
}
