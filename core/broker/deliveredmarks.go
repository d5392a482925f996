package broker

import (
	"github.com/sluicemq/sluice/core/internal/table"
	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/queue"
)

// A deliveredMark says which entries of one priority may have been delivered, so that
// recovery can flag them without a write for each delivery.
type deliveredMark struct {
	priority  uint8
	upTo      uint64
	at        journal.Position // where upTo was written
	delivered uint64           // the highest id that really was
	bytes     int64            // of the durable bodies delivered since the start
}

// A queue that has delivered warmUp messages, or warmUpBytes under one mark, marks markAhead at a
// time. Otherwise each step through a backlog would wait for a sync, and for the senders' writes before it.
const (
	warmUp      = 256
	warmUpBytes = 16 << 20
	markAhead   = 1024
)

func (q *Queue) mark(priority uint8) *deliveredMark {
	for i := range q.marks {
		if q.marks[i].priority == priority {
			return &q.marks[i]
		}
	}
	q.marks = append(q.marks, deliveredMark{priority: priority})
	return &q.marks[len(q.marks)-1]
}

// markDelivered returns the position that a delivery of e has to wait for. The
// mark follows the entry's put, so that position covers both.
func (h *host) markDelivered(q *Queue, e *queue.Entry) journal.Position {
	if !e.Durable() {
		return q.barrier
	}
	m := q.mark(e.Priority)
	m.bytes += int64(e.BodySize)
	m.delivered = max(m.delivered, e.ID)
	if e.ID > m.upTo {
		m.upTo = e.ID
		if q.totals.Delivered >= warmUp || m.bytes >= warmUpBytes {
			m.upTo = q.Ahead(e, markAhead)
		}
		h.saveMark(q, m)
	}
	return max(m.at, q.barrier)
}

func (h *host) saveMark(q *Queue, m *deliveredMark) {
	marks.Set(h.journal, [2]uint64{q.id, uint64(m.priority)}, m.upTo)
	m.at = h.journal.Tail()
}

// narrowMarks makes the marks exact at a graceful stop.
func (h *host) narrowMarks(q *Queue) {
	for i := range q.marks {
		if m := &q.marks[i]; m.delivered < m.upTo {
			m.upTo = m.delivered
			h.saveMark(q, m)
		}
	}
}

// marks has deliveredMark.upTo, by queue id and priority.
var marks = table.Table[[2]uint64, uint64]{Name: "marks", Key: table.Pair, Value: table.Uint}

func (h *host) loadMarks() error {
	return marks.Each(h.journal, func(key [2]uint64, upTo uint64) {
		if q := h.byID[key[0]]; q != nil {
			m := q.mark(uint8(key[1]))
			m.upTo, m.delivered = upTo, upTo
		}
	})
}
