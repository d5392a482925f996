package queue

// This file has the two ways in which RabbitMQ's quorum queues leave the order of priority and
// id. Neither is stored, so a restart returns to that order.

// In a queue that interleaves, one delivery in oldestEvery is of the oldest entry, whatever its priority.
const oldestEvery = 3

// SetInterleaving says whether lower priorities get a share of the deliveries, and
// entries that have come back go before all others.
func (q *Queue) SetInterleaving(on bool) { q.interleaves = on }

func (q *Queue) countTurn(e *Entry) {
	if q.interleaves && !e.Redelivered {
		q.turn = (q.turn + 1) % oldestEvery
	}
}

// overtakes reports whether an entry goes before one of a higher priority, in a queue that interleaves.
func (q *Queue) overtakes(low, high *Entry) bool {
	if low.Redelivered != high.Redelivered {
		return low.Redelivered
	}
	return low.ID < high.ID && (low.Redelivered || q.turn == oldestEvery-1)
}

// sentBack holds a lane's entries that are Waiting for those that were ahead of them.
type sentBack struct {
	entries []sentBackEntry
	passed  int // how many Ready entries have gone while any was waiting
}

type sentBackEntry struct {
	id      uint64
	readyAt int // in terms of passed
}

// SendToBack makes an entry Ready once all of its priority that are Ready now have gone. In a
// queue with groups, which must keep their order, it is Ready at once.
func (q *Queue) SendToBack(e *Entry) {
	l := q.lane(e.Priority)
	if len(q.groups) > 0 || q.grouped > 0 || l.ready == 0 {
		q.Set(e, Ready)
		return
	}
	q.Set(e, Waiting)
	back := &l.sentBack
	back.entries = append(back.entries, sentBackEntry{e.ID, back.passed + l.ready + len(back.entries)})
}

// advanceSentBack follows the departure of a Ready entry from a lane that has entries sent to the back.
func (q *Queue) advanceSentBack(l *lane) {
	back := &l.sentBack
	back.passed++
	for len(back.entries) > 0 && (l.ready == 0 || back.entries[0].readyAt <= back.passed) {
		q.readyFirstSentBack(l)
	}
}

func (q *Queue) readyFirstSentBack(l *lane) {
	e := l.find(l.sentBack.entries[0].id, 1<<Waiting)
	l.sentBack.entries = l.sentBack.entries[1:]
	if e != nil {
		q.Set(e, Ready)
	}
}
