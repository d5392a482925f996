package queue_test

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/journal/journaltest"
	"github.com/sluicemq/sluice/core/queue"
)

func newQueue(t *testing.T) *queue.Queue { return journaltest.OpenIndex(t).Queue(1) }

func next(q *queue.Queue, c *queue.Cursor) *queue.Entry {
	for {
		if e, more := q.Next(c); !more {
			return e
		}
	}
}

// Replay inserts copies out of order, and in numbers that span many chunks.
func TestEntriesComeOutInOrderHoweverTheyWentIn(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		index := journaltest.OpenIndex(t)
		q := index.Queue(1)
		var cursor queue.Cursor
		present := map[journal.Key]bool{}
		for range 60 {
			start, priority, removing := random.Uint64N(5000)+1, uint8(random.IntN(2)), random.IntN(3) == 0
			for id := start; id < start+random.Uint64N(3000); id += 1 + random.Uint64N(2) {
				key := journal.Key{ID: id, Priority: priority}
				switch e := q.Find(key); {
				case (e != nil) != present[key]:
					t.Fatalf("seed %d: finding %v gives %v", seed, key, e)
				case e != nil && removing:
					q.Remove(e)
					delete(present, key)
				case e == nil && !removing:
					q.Insert(&journal.Entry{ID: id, Priority: priority, Ref: journal.Ref{Page: id}}, queue.Ready)
					present[key] = true
				}
			}
			next(q, &cursor)
		}
		var want, got []journal.Key
		old := 0
		for key := range present {
			want = append(want, key)
			if key.ID <= 2500 {
				old++
			}
		}
		index.Older(2500, func(uint64, *journal.Entry) { old-- }, func() {})
		slices.SortFunc(want, func(a, b journal.Key) int {
			return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.ID, b.ID))
		})
		for e := next(q, &cursor); e != nil; e = next(q, &cursor) {
			got = append(got, e.Key())
			q.Take(e, &cursor)
		}
		if !slices.Equal(got, want) || old != 0 {
			t.Fatalf("seed %d: got %d entries, want %d in order; %d on old pages were missed", seed, len(got), len(want), old)
		}
	}
}

func TestASearchInSlicesVisitsEachEntryOnceWhileTheQueueGrows(t *testing.T) {
	for _, step := range []uint64{1, 3} {
		index := journaltest.OpenIndex(t)
		q := index.Queue(1)
		var last uint64
		add := func(count int) {
			for range count {
				last += step
				q.Insert(&journal.Entry{ID: last}, queue.Ready)
			}
		}
		add(3*32_768 - 100)
		seen := map[uint64]int{}
		index.Older(1, func(_ uint64, e *journal.Entry) { seen[e.ID]++ }, func() { add(10) })
		for id := step; id <= (3*32_768-100)*step; id += step {
			if seen[id] != 1 {
				t.Fatalf("with ids %d apart, entry %d was visited %d times", step, id, seen[id])
			}
		}
	}
}

func TestASelectiveCursorLooksAtEachEntryOnce(t *testing.T) {
	q := newQueue(t)
	var picky queue.Cursor
	looks := 0
	for id := range uint64(2000) {
		q.Insert(&journal.Entry{ID: id + 1}, queue.Ready)
		for e := next(q, &picky); e != nil; e = next(q, &picky) {
			looks++
			q.Skip(&picky, e)
		}
	}
	if looks != 2000 {
		t.Errorf("the cursor looked %d times at 2000 entries", looks)
	}
}

func TestGroupsKeepTheirOrderAndOwnerUnderRandomUse(t *testing.T) {
	for seed := range uint64(50) {
		random := rand.New(rand.NewPCG(seed, 1))
		s := open(t, new(journaltest.Disk), tiny, 1<<20)
		q := s.index.Queue(1)
		q.SetUnitOfOrder(seed%2 == 0)
		cursors := []*queue.Cursor{{}, {}, {ReleasesGroups: true}}
		holders := map[journal.Key]*queue.Cursor{}
		var held []journal.Key
		take := func(c *queue.Cursor) bool {
			e := next(q, c)
			if e == nil {
				return false
			}
			for other := range q.After(queue.Start) {
				holder := holders[other.Key()]
				if other.Group == e.Group && (holder == nil && other.ID < e.ID || holder != nil && (holder != c || seed%2 == 0)) {
					t.Fatalf("seed %d: entry %d is offered despite entry %d", seed, e.ID, other.ID)
				}
			}
			holders[e.Key()], held = c, append(held, e.Key())
			q.Take(e, c)
			return true
		}
		settle := func(requeue bool) {
			i := random.IntN(len(held))
			if e := q.Find(held[i]); requeue {
				q.Set(e, queue.Ready)
			} else {
				q.Remove(e)
			}
			delete(holders, held[i])
			held = slices.Delete(held, i, i+1)
		}
		for id := range uint64(600) {
			for more := seed%4 < 2; more; {
				more = s.index.PageOut()
			}
			switch n, which := random.IntN(20), random.IntN(3); {
			case n < 6 || id < seed*4: // a backlog, which is enrolled only as cursors reach it
				q.Insert(&journal.Entry{ID: id + 1, Priority: uint8(which), Group: random.Uint64N(4) + 1}, queue.Ready)
			case n < 13:
				take(cursors[which])
			case n == 13:
				q.Detach(cursors[which])
				cursors[which] = &queue.Cursor{}
			case len(held) > 0:
				settle(n < 16)
			}
		}
		for len(held) > 0 || slices.ContainsFunc(cursors, take) {
			settle(false)
		}
		if left, _ := q.Total(); left != 0 {
			t.Fatalf("seed %d: %d entries are offered to nobody", seed, left)
		}
		if err := s.close(); err != nil {
			t.Fatal(err)
		}
	}
}
