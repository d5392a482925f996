package stream_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/journal/journaltest"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/core/queue"
	"github.com/sluicemq/sluice/core/stream"
)

var start = time.Unix(1_800_000_000, 0)

type testLog struct {
	*stream.Log
	journal *journal.Journal
}

func newLog(t *testing.T, keep policy.Keep) testLog {
	index := journaltest.OpenIndex(t)
	j := index.Journal()
	l := stream.New(index, j.NextID(), stream.Options{Removed: func(*queue.Entry) {}})
	l.Keep = keep
	return testLog{l, j}
}

// add appends 100 bytes, that many seconds after the start, and returns their position.
func (l testLog) add(second int, hidden bool) uint64 {
	at := start.Add(time.Duration(second) * time.Second)
	places := []journal.Place{l.NewPlace(100, hidden, at)}
	places[0].Entry.ID = l.journal.NextID()
	l.journal.Put(&journal.Content{Body: make([]byte, 100)}, places)
	l.Add(&places[0].Entry, at)
	return places[0].Entry.ID
}

type reader struct {
	at    uint64
	woken int
}

func (r *reader) Position() uint64 { return r.at }
func (r *reader) Wake()            { r.woken++ }
func (r *reader) Review()          {}

func TestAnOffsetFindsItsFirstEntry(t *testing.T) {
	l := newLog(t, policy.Keep{})
	first, second, third := l.add(0, false), l.add(60, false), l.add(30, false) // the clock has stepped back
	l.add(90, true)
	for text, want := range map[string]uint64{
		"first": first, "last": third, "next": 0, fmt.Sprint(second): second, "1m": second, "2m": first, "1s": 0,
		start.Add(45 * time.Second).Format(time.RFC3339): second,
	} {
		offset, err := stream.ParseOffset(text)
		if err != nil {
			t.Fatal(err)
		}
		position, _ := l.Locate(offset, start.Add(100*time.Second))
		var got uint64
		if e := l.Next(position); e != nil {
			got = e.ID
		}
		if got != want {
			t.Errorf("%s: got %d, want %d", text, got, want)
		}
	}
}

func TestWhatAReaderHasYetToSeeIsSparedUntilTwiceTheBound(t *testing.T) {
	l := newLog(t, policy.Keep{MaxBytes: 300})
	slow := &reader{at: l.ID()}
	l.Attach(slow)
	for range 6 {
		l.add(0, false)
	}
	if count, _ := l.Entries().Total(); count != 6 || l.HasTrimmed(slow.at) || slow.woken != 0 {
		t.Fatalf("it has %d entries, and has woken the reader %d times", count, slow.woken)
	}
	l.add(0, false)
	if !l.HasTrimmed(slow.at) || slow.woken == 0 {
		t.Fatal("the reader is not told that it has fallen behind")
	}
	l.Detach(slow)
	l.Trim(100, start)
	if count, _ := l.Entries().Total(); count != 3 {
		t.Fatalf("it has %d entries", count)
	}
}

func TestOnlyAVisibleEntryWakesThoseWhoWait(t *testing.T) {
	l, r := newLog(t, policy.Keep{}), new(reader)
	l.Attach(r)
	l.Await(r)
	l.add(0, true)
	if r.woken != 0 {
		t.Fatal("a hidden entry has woken the reader")
	}
	l.add(0, false)
	l.add(0, false)
	if r.woken != 1 {
		t.Fatalf("it was woken %d times", r.woken)
	}
}
