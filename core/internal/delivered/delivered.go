// Package delivered marks how far each queue may have been delivered, so that recovery can flag
// redeliveries without a write for each delivery. All of it needs the virtual host's lock.
package delivered

import (
	"slices"

	"github.com/sluicemq/sluice/core/internal/table"
	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/queue"
)

// Marks are those of one queue.
type Marks struct {
	journal *journal.Journal
	id      uint64 // the queue's
	marks   []mark
}

// A mark is for the entries of one priority.
type mark struct {
	priority  uint8
	upTo      uint64           // the highest id that may have been delivered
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

// stored has mark.upTo, by queue id and priority.
var stored = table.Table[[2]uint64, uint64]{Name: "marks", Key: table.Pair, Value: table.Uint}

// New returns the marks of the queue that has that id in the journal.
func New(j *journal.Journal, id uint64) Marks { return Marks{journal: j, id: id} }

// Load reads what the journal has. of returns a queue's marks, or nil if there is no such queue.
func Load(j *journal.Journal, of func(id uint64) *Marks) error {
	return stored.Each(j, func(key [2]uint64, upTo uint64) {
		if marks := of(key[0]); marks != nil {
			m := marks.mark(uint8(key[1]))
			m.upTo, m.delivered = upTo, upTo
		}
	})
}

func (s *Marks) mark(priority uint8) *mark {
	for i := range s.marks {
		if s.marks[i].priority == priority {
			return &s.marks[i]
		}
	}
	s.marks = append(s.marks, mark{priority: priority})
	return &s.marks[len(s.marks)-1]
}

// Note marks an entry of q, which has made count deliveries since the start. It returns the position that the
// delivery has to wait for. The mark follows the entry's put, so that position covers both.
func (s *Marks) Note(q *queue.Queue, e *queue.Entry, count uint64) journal.Position {
	if !e.Durable() {
		return 0
	}
	m := s.mark(e.Priority)
	m.bytes += int64(e.BodySize)
	m.delivered = max(m.delivered, e.ID)
	if e.ID > m.upTo {
		m.upTo = e.ID
		if count >= warmUp || m.bytes >= warmUpBytes {
			m.upTo = q.Ahead(e, markAhead)
		}
		s.save(m)
	}
	return m.at
}

func (s *Marks) save(m *mark) {
	stored.Set(s.journal, [2]uint64{s.id, uint64(m.priority)}, m.upTo)
	m.at = s.journal.Tail()
}

// Narrow makes the marks exact, at a graceful stop.
func (s *Marks) Narrow() {
	for i := range s.marks {
		if m := &s.marks[i]; m.delivered < m.upTo {
			m.upTo = m.delivered
			s.save(m)
		}
	}
}

// Forget removes the stored marks of a queue that has been deleted.
func (s *Marks) Forget() {
	for _, m := range s.marks {
		stored.Unset(s.journal, [2]uint64{s.id, uint64(m.priority)})
	}
}

// Covered returns, in recovery, a test for the entries that may have been delivered. Later deliveries do not change its answers.
func (s *Marks) Covered() func(*queue.Entry) bool {
	marks := slices.Clone(s.marks)
	return func(e *queue.Entry) bool {
		return slices.ContainsFunc(marks, func(m mark) bool { return m.priority == e.Priority && e.ID <= m.upTo })
	}
}
