package queue_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/queue"
)

// filled returns a queue whose entries, from id 1 on, have those priorities.
func filled(t *testing.T, priorities ...uint8) (*queue.Queue, *queue.Cursor) {
	q, c := newQueue(t), new(queue.Cursor)
	for i, priority := range priorities {
		q.Insert(&journal.Entry{ID: uint64(i + 1), Priority: priority}, queue.Ready)
	}
	return q, c
}

func take(q *queue.Queue, c *queue.Cursor) *queue.Entry {
	e := next(q, c)
	q.Take(e, c)
	return e
}

func expectOrder(t *testing.T, q *queue.Queue, c *queue.Cursor, want ...uint64) {
	t.Helper()
	var got []uint64
	for next(q, c) != nil {
		got = append(got, take(q, c).ID)
	}
	if !slices.Equal(got, want) {
		t.Errorf("the order is %v, want %v", got, want)
	}
}

func TestInterleavingGivesEveryThirdTurnToTheOldest(t *testing.T) {
	q, c := filled(t, 0, 5, 5, 5, 5, 5, 0, 5, 5, 5)
	q.SetInterleaving(true)
	expectOrder(t, q, c, 2, 3, 1, 4, 5, 6, 8, 9, 7, 10)
}

func TestInterleavingPutsWhatCameBackFirst(t *testing.T) {
	q, c := filled(t, 0)
	q.SetInterleaving(true)
	e := take(q, c)
	e.Redelivered = true
	q.Set(e, queue.Ready)
	q.Insert(&journal.Entry{ID: 2, Priority: 5}, queue.Ready)
	expectOrder(t, q, c, 1, 2)
}

func TestAnEntrySentToTheBackComesBeforeLaterOnes(t *testing.T) {
	q, c := filled(t, 0, 0, 0)
	q.SendToBack(take(q, c))
	q.Insert(&journal.Entry{ID: 4}, queue.Ready)
	q.SendToBack(take(q, c))
	q.Insert(&journal.Entry{ID: 5}, queue.Ready)
	expectOrder(t, q, c, 3, 1, 4, 2, 5)
}

func TestAnEntryDoesNotWaitBehindOneThatNobodyWants(t *testing.T) {
	q, c := filled(t, 0, 0)
	q.Skip(c, next(q, c))
	q.SendToBack(take(q, c))
	expectOrder(t, q, c, 2)
}

// The broker looks for work only in a queue that has a Ready entry.
func TestSomethingIsReadyWhileEntriesWaitAtTheBack(t *testing.T) {
	for seed := range uint64(50) {
		random := rand.New(rand.NewPCG(seed, 2))
		q, c := filled(t)
		q.SetInterleaving(true)
		for id := range uint64(500) {
			switch n, other := random.IntN(20), q.FindID(random.Uint64N(id+1)); {
			case n < 6:
				q.Insert(&journal.Entry{ID: id + 1, Priority: uint8(n % 2), Group: uint64(n/4) * (seed % 2)}, queue.Ready)
			case n < 9 && other != nil:
				q.Remove(other)
			case n == 9:
				for each := id % 7; each <= id; each += 7 {
					if e := q.FindID(each); e != nil {
						q.Remove(e)
					}
				}
			case next(q, c) == nil:
			case n < 17:
				q.SendToBack(take(q, c))
			default:
				q.Remove(take(q, c))
			}
			if q.Count(queue.Waiting) > 0 && q.Count(queue.Ready) == 0 {
				t.Fatalf("seed %d: %d entries wait for nothing", seed, q.Count(queue.Waiting))
			}
		}
		for next(q, c) != nil {
			q.Remove(take(q, c))
		}
		if left, _ := q.Total(); left != 0 {
			t.Fatalf("seed %d: %d entries are offered to nobody", seed, left)
		}
	}
}
