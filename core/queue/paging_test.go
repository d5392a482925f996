package queue_test

import (
	"testing"
	"testing/synctest"

	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/journal/journaltest"
	"github.com/sluicemq/sluice/core/queue"
)

// insert journals a message of that size, and adds it to a queue.
func (s *store) insert(id uint64, e journal.Entry, size int, state queue.State) journal.Key {
	e.ID, e.BodySize = s.NextID(), uint32(size)
	places := []journal.Place{{Queue: id, Entry: e}}
	s.Put(&journal.Content{Body: make([]byte, size)}, places)
	s.index.Queue(id).Insert(&places[0].Entry, state)
	return e.Key()
}

func TestMessagesThatAreDueTogetherStayOnDiskWhenOthersAmongThemFire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const count, soon, later = 20_000, int64(1e12), int64(1e12 + 3_600_000)
		sizes := tiny
		sizes.Block, sizes.Resident = 256, 500
		s := open(t, new(journaltest.Disk), sizes, 0)
		defer func() { _ = s.close() }()
		for i := range count {
			e := journal.Entry{Due: later}
			if i%sizes.Block == 0 {
				e.Due = soon
			}
			s.insert(1, e, 1, queue.Delayed)
		}
		s.rest(0)
		q := s.index.Queue(1)
		fire := func(now int64) { q.Fire(now, 2*count, func(e *queue.Entry) { q.Set(e, queue.Ready) }) }
		fire(soon)
		s.rest(0)
		resident := 0
		q.Inspect(func(*queue.Summary) bool { return false }, func(*queue.Entry) { resident++ })
		if resident > 3*sizes.Resident {
			t.Errorf("%d of %d entries are in memory", resident, count)
		}
		fire(later)
		if ready := q.Count(queue.Ready); ready != count {
			t.Errorf("%d of %d entries have fallen due", ready, count)
		}
	})
}

func TestAnEntryIsFoundOnAnEarlierPageThatItHasMovedTo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := open(t, new(journaltest.Disk), tiny, 1<<20)
		defer func() { _ = s.close() }()
		transient := journal.Entry{Flags: journal.Transient}
		s.insert(1, transient, 10, queue.Ready) // opens the page for small transient messages
		key := s.insert(2, transient, 2*tiny.Inline, queue.Ready)
		s.Replace(&journal.Content{Body: []byte("small")}, []journal.Place{{Queue: 2, Entry: s.index.Queue(2).Find(key).Entry}})
		found := false
		s.index.Older(s.index.Queue(2).Find(key).Ref.Page, func(_ uint64, e *journal.Entry) { found = found || e.Key() == key }, func() {})
		if !found {
			t.Error("copying its page forward would leave the entry behind")
		}
	})
}
