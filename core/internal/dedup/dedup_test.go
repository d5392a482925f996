package dedup_test

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/core/internal/dedup"
	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/journal/journaltest"
)

var now = time.Unix(1_800_000_000, 0)

func load(t *testing.T, j *journal.Journal) *dedup.Store {
	t.Helper()
	store := new(dedup.Store)
	if err := store.Load(j, now, time.Hour); err != nil {
		t.Fatal(err)
	}
	return store
}

func TestASeriesKnowsItsNumbersInAnyOrderAndAfterALoad(t *testing.T) {
	j, random, accepted := journaltest.Open(t), rand.New(rand.NewPCG(2, 2)), map[uint64]bool{}
	store := load(t, j)
	series := store.Resume("ann", "orders", 1)
	for range 600 {
		n := 1 + random.Uint64N(1000)
		store.NoteNumber(series, n, true, now)
		accepted[n] = true
	}
	if err := j.Wait(j.Tail()); err != nil {
		t.Fatal(err)
	}
	loaded := load(t, j)
	for n := uint64(1); n <= 1100; n++ {
		if seen, err := series.Seen(n); seen != accepted[n] || err != nil {
			t.Fatalf("%d: seen is %v, %v", n, seen, err)
		}
	}
	again, others := loaded.Resume("ann", "orders", 2), loaded.Resume("bob", "orders", 3)
	for n := uint64(1); n <= 1100; n++ {
		seen, _ := again.Seen(n)
		if seenByOther, _ := others.Seen(n); seen != accepted[n] || seenByOther {
			t.Fatalf("%d: seen is %v, and %v for another user", n, seen, seenByOther)
		}
	}
}

func TestAKeyLastsForTheWindow(t *testing.T) {
	store := load(t, journaltest.Open(t))
	store.Note("old", now, time.Hour)
	store.Note("new", now, time.Hour+time.Minute)
	store.Expire(now, time.Hour+90*time.Second, time.Minute, 10)
	if store.Seen("old") || !store.Seen("new") {
		t.Fatalf("old is %v, and new is %v", store.Seen("old"), store.Seen("new"))
	}
}

func TestADamagedRowStopsTheLoad(t *testing.T) {
	for name, value := range map[string]string{"dedup": "yesterday", "links": "short", "series": "\x80"} {
		j := journaltest.Open(t)
		j.Set(name, "key", value)
		if err := new(dedup.Store).Load(j, now, 0); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
