package broker

import (
	"strings"

	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/queue"
)

// An entry's flags, beside the journal's own. They are stored.
const (
	repeatFlag   journal.Flags = 1 << 1 // it is the model for a series; see advance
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
// letter, or the next of a series. That needs the message, which may be on disk,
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
		_ = h.do(c, data, false) // only staging can fail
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
	if err := h.journal.Throttle(); err != nil {
		return err
	}
	c := h.chores[0]
	var data []byte
	for e := c.queue.Find(c.key); e != nil && data == nil; e = c.queue.Find(c.key) {
		var err error
		if data, err = h.journal.Fetch(e.Ref); err != nil {
			return err
		}
	}
	h.chores[0], h.chores = chore{}, h.chores[1:]
	return h.do(c, data, true)
}

// A replacement is a message that takes a Held entry's place.
type replacement struct {
	message *message.Message
	content journal.Content
}

func replace(messages ...*message.Message) (all []*replacement) {
	for _, m := range messages {
		if m != nil {
			all = append(all, &replacement{m, journal.Content{Head: m.AppendHead(nil), Body: m.Body}})
		}
	}
	return all
}

// do carries out a chore. data is nil if the message is to be discarded.
func (h *host) do(c chore, data []byte, mayWait bool) error {
	q := c.queue
	e := q.Find(c.key)
	if e == nil {
		return nil
	}
	var m message.Message
	var replacements []*replacement
	var to grave
	reason := fateOf(e)
	switch {
	case data == nil || reason != 0 && h.discards(c, e):
	case m.Decode(data) != nil:
		h.log.Error("a stored message cannot be decoded, and stays where it is", "queue", q.name, "id", e.ID)
		return nil
	case reason == 0:
		noteRelease(&m, &e.Entry)
		replacements = replace(h.advance(&m))
	default:
		to = h.deadLetter(c, e, &m)
		replacements = replace(&m)
	}
	for _, r := range replacements {
		defer h.journal.Unstage(&r.content)
		if mayWait {
			if err := h.stage(r.message, &r.content); err != nil {
				return err
			}
		}
	}
	if e = q.Find(c.key); e == nil {
		return nil
	}
	h.journal.Begin()
	defer h.journal.End()
	if q.followed != nil {
		h.history.sending.moved = h.trackChore(q, e, len(replacements) > 0)
	}
	h.history.sending.repeat = reason == 0
	h.remove(q, e)
	q.totals.count(reason)
	for _, r := range replacements {
		if reason != 0 {
			h.inter(r.message, &r.content, to)
		} else if !q.deleted {
			_ = h.enqueue(r.message, &r.content, []*line{q}, repeats(r.message)) // a full queue misses one of the series
		}
	}
	h.history.sending = provenance{}
	h.dropIfSpent(q)
	return nil
}
