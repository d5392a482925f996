package queue_test

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/queue"
)

// Replay inserts copies out of order, and in numbers that span many chunks.
func TestEntriesComeOutInOrderHoweverTheyWentIn(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		var q queue.Queue
		var cursor queue.Cursor
		q.Attach(&cursor)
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
					q.Insert(&journal.Entry{ID: id, Priority: priority, Ref: journal.Ref{Page: uint32(id)}}, queue.Ready)
					present[key] = true
				}
			}
			q.Next(&cursor)
		}
		var want, got []journal.Key
		old := 0
		for key := range present {
			want = append(want, key)
			if key.ID <= 2500 {
				old++
			}
		}
		for at, more := queue.Start, true; more; {
			at, more = q.OnPages(at, 2500, func(e *queue.Entry) {
				if e.Ref.Page <= 2500 {
					old--
				}
			})
		}
		slices.SortFunc(want, func(a, b journal.Key) int {
			return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.ID, b.ID))
		})
		for e := q.Next(&cursor); e != nil; e = q.Next(&cursor) {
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
		var q queue.Queue
		var last uint64
		add := func(count int) {
			for range count {
				last += step
				q.Insert(&journal.Entry{ID: last}, queue.Ready)
			}
		}
		add(2*16_384 - 100)
		seen := map[uint64]int{}
		for at, more := queue.Start, true; more; add(10) {
			at, more = q.OnPages(at, 1, func(e *queue.Entry) { seen[e.ID]++ })
		}
		for id := step; id <= last-10*step; id += step {
			if seen[id] != 1 {
				t.Fatalf("with ids %d apart, entry %d was visited %d times", step, id, seen[id])
			}
		}
	}
}

func TestASelectiveCursorLooksAtEachEntryOnce(t *testing.T) {
	var q queue.Queue
	var picky queue.Cursor
	q.Attach(&picky)
	looks := 0
	for id := range uint64(2000) {
		q.Insert(&journal.Entry{ID: id + 1}, queue.Ready)
		for e := q.Next(&picky); e != nil; e = q.Next(&picky) {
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
		var q queue.Queue
		q.SetUnitOfOrder(seed%2 == 0)
		cursors := []*queue.Cursor{{}, {}, {ReleasesGroups: true}}
		for _, c := range cursors {
			q.Attach(c)
		}
		holders := map[journal.Key]*queue.Cursor{}
		var held []journal.Key
		take := func(c *queue.Cursor) bool {
			e := q.Next(c)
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
			switch n, which := random.IntN(20), random.IntN(3); {
			case n < 6:
				q.Insert(&journal.Entry{ID: id + 1, Priority: uint8(which), Group: random.Uint64N(4) + 1}, queue.Ready)
			case n < 13:
				take(cursors[which])
			case n == 13:
				q.Detach(cursors[which])
				cursors[which] = &queue.Cursor{}
				q.Attach(cursors[which])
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
	}
}
