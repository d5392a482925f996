package broker

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/message"
)

// A job is a change that has been decided. Its list of entries is journalled as one
// group, which is what makes the change all or nothing: the work is then done a
// slice at a time, and recovery finishes it before anyone is served. Meanwhile the
// queue delivers nothing, and all others carry on.
type job struct {
	action Action
	queue  *line
	to     message.Destination
	keys   []journal.Key // by id
	done   int
	by     *access.User // nil after a restart
}

// work does what is left of a job. It lets go of the lock between slices.
func (h *host) work(j *job, progress func(done, total int)) (changed Changed, err error) {
	var peek journal.Peek
	for j.done < len(j.keys) {
		// One slice at a time is unwritten. With more, other senders would be throttled until the end.
		if err := cmp.Or(h.journal.Wait(h.journal.Tail()), h.journal.Err()); err != nil {
			return changed, err
		}
		var missing journal.Ref
		h.atomically(func() {
			missing = h.workSlice(j, &peek, &changed)
			h.journal.Set(jobTable, "done", strconv.Itoa(j.done))
		})
		h.doChores()
		h.flush()
		if missing.Page != 0 {
			if err := h.journal.Turn(&peek, missing); err != nil {
				return changed, err
			}
		}
		if h.breathe(); progress != nil {
			h.mu.Unlock()
			progress(j.done, len(j.keys))
			h.lock()
		}
	}
	h.journal.Begin()
	defer h.journal.End()
	h.dropParts(jobTable)
	return changed, nil
}

// workSlice stops early at a message that is paged out, and returns that.
func (h *host) workSlice(j *job, peek *journal.Peek, changed *Changed) (missing journal.Ref) {
	q := j.queue
	var m message.Message
	for left := scanSlice; left > 0 && j.done < len(j.keys); j.done++ {
		left -= 2
		e := q.Find(j.keys[j.done])
		if e == nil || !e.State().Queued() {
			continue // it has expired or been pushed out since
		}
		size := int64(e.BodySize)
		switch j.action {
		case Delete:
			if q.totals.Deleted++; h.policy(q, "").asksFor(Deleted) {
				h.condemn(q, e, chore{reason: Deleted})
			} else {
				h.remove(q, e)
			}
		case Hasten:
			e.Due = h.now.UnixMilli()
			h.journal.Update(q.id, &e.Entry)
			q.Set(e, h.schedule(q, &e.Entry))
		case Move, Copy, Replay:
			data := h.journal.Peek(peek, e.Ref)
			if data == nil {
				return e.Ref
			}
			if left -= len(data) >> 9; m.Decode(data) != nil || !h.forward(j, &e.Entry, &m) {
				changed.Left++
				continue
			}
		}
		changed.Messages, changed.Bytes = changed.Messages+1, changed.Bytes+size
	}
	return journal.Ref{}
}

// forward writes a message again for its new destination, and reports whether any queue took it.
func (h *host) forward(j *job, from *journal.Entry, m *message.Message) bool {
	key := from.Key()
	noteRelease(m, from)
	h.confine(m, j.queue.destination())
	if m.Destination = j.to; j.action == Replay {
		revive(m)
	}
	h.rehome(m)
	targets := h.route(m, nil)
	if len(targets) == 0 && !h.retains(m.Destination) || len(targets) > journal.MaxPlaces || j.by != nil && h.checkBypass(j.by, m.Destination, targets) != nil {
		return false
	}
	if j.queue.followed != nil {
		h.history.sending.moved = h.trackChange(j, j.queue.Find(key), m.Destination)
	}
	h.head = m.AppendHead(h.head[:0])
	h.approved = true
	_ = h.enqueue(m, &journal.Content{Head: h.head, Body: m.Body}, targets, false) // what is approved is not refused
	h.approved, h.history.sending = false, provenance{}
	if e := j.queue.Find(key); e != nil && j.action != Copy {
		j.queue.totals.Moved++
		h.remove(j.queue, e)
	}
	return true
}

// A job's table holds its list, in parts, and how many of the entries are done.
func (h *host) saveJob(j *job) {
	h.journal.Begin()
	defer h.journal.End()
	to := storedName(j.to)
	data := binary.AppendUvarint([]byte{byte(j.action)}, j.queue.id)
	data = append(binary.AppendUvarint(data, uint64(len(to))), to...)
	previous := uint64(0)
	for _, key := range j.keys {
		data, previous = append(binary.AppendUvarint(data, key.ID-previous), key.Priority), key.ID
	}
	h.saveParts(jobTable, data)
	h.journal.Set(jobTable, "done", "0")
}

// finishJob completes a change that a stop or a crash has interrupted.
func (h *host) finishJob() error {
	done, found := h.journal.Get(jobTable, "done")
	if !found {
		return nil
	}
	in := h.loadParts(jobTable)
	j := &job{action: Action(in.byte()), queue: cmp.Or(h.byID[in.number()], new(line))}
	var err error
	if to := in.Next(int(in.number())); len(to) > 0 {
		j.to, err = message.ParseDestination(string(to))
	}
	for id := uint64(0); in.Len() > 0; {
		id += in.number()
		j.keys = append(j.keys, journal.Key{ID: id, Priority: in.byte()})
	}
	if err = errors.Join(err, in.err); err == nil {
		j.done, err = strconv.Atoi(done)
	}
	if err != nil {
		return fmt.Errorf("an unfinished move or delete in the journal is damaged: %w", err)
	}
	h.log.Info("finishing an interrupted move or delete", "queue", j.queue.name, "messages", len(j.keys)-j.done)
	_, err = h.work(j, nil)
	return err
}
