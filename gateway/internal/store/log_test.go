package store

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/sluicemq/sluice/core/journal"
)

var quiet = slog.New(slog.DiscardHandler)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got error %v, want one with %q", err, part)
		}
	}
}

func openStore(t testing.TB, dir string) *Store {
	t.Helper()
	s, err := Open(dir, quiet)
	must(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func openLog(t testing.TB, s *Store, vhost string) journal.Log {
	t.Helper()
	l, err := s.Log(vhost)
	must(t, err)
	return l
}

// record gives each sequence a content of its own.
func record(seq uint64, size int) []byte {
	content := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(seq), byte(seq >> 8), byte(seq >> 16)}).Read(content)
	return content
}

func fill(t testing.TB, l journal.Log, first, last uint64, size int) {
	t.Helper()
	for seq := first; seq <= last; seq++ {
		must(t, l.Append(seq, record(seq, size)))
	}
}

func verify(l journal.Log, first, last uint64, size int) error {
	next := first
	err := l.Read(first, last, func(seq uint64, got []byte) error {
		if seq != next || !bytes.Equal(got, record(seq, size)) {
			return fmt.Errorf("record %d is wrong, or is not %d", seq, next)
		}
		next++
		return nil
	})
	if err == nil && next != last+1 {
		return fmt.Errorf("the read ended before %d", next)
	}
	return err
}

// wantRecords checks that the log holds exactly these records.
func wantRecords(t testing.TB, l journal.Log, first, last uint64, size int) {
	t.Helper()
	gotFirst, gotLast, err := l.Bounds()
	must(t, err)
	if gotFirst != first || gotLast != last {
		t.Fatalf("bounds are %d to %d, want %d to %d", gotFirst, gotLast, first, last)
	}
	must(t, verify(l, first, last, size))
	for _, outside := range []uint64{first - 1, last + 1} {
		wantError(t, verify(l, outside, outside, size), "the journal holds records")
	}
}

func TestRecordsOfEverySizeSurviveAReopening(t *testing.T) {
	dir := t.TempDir()
	sizes := []int{0, 1, 50, inlineBody, inlineBody + 1, batchBytes, maxRecord}
	s := openStore(t, dir)
	for _, size := range sizes {
		l := openLog(t, s, fmt.Sprint(size))
		wantRecords(t, l, 1, 0, size)
		fill(t, l, 1, 3, size)
		wantRecords(t, l, 1, 3, size)
	}
	must(t, s.Close())
	s = openStore(t, dir)
	for _, size := range sizes {
		wantRecords(t, openLog(t, s, fmt.Sprint(size)), 1, 3, size)
	}
}

func TestAnyNameIsAVirtualHostOfItsOwn(t *testing.T) {
	names := []string{"", "/", "..", "../../x", "a b", "A b", "a.b", "*", ">", "CON", "\x00\r\n", "\xff", "\xfe", "büro", strings.Repeat("n", 1000)}
	dir := t.TempDir()
	s := openStore(t, dir)
	for i, name := range names {
		fill(t, openLog(t, s, name), 1, 1, i)
	}
	must(t, s.Close())
	s = openStore(t, dir)
	if got, want := s.Hosts(), slices.Sorted(slices.Values(names)); !slices.Equal(got, want) {
		t.Fatalf("hosts are %q, want %q", got, want)
	}
	for i, name := range names {
		wantRecords(t, openLog(t, s, name), 1, 1, i)
	}
}

func TestABadAppendIsRefusedAndChangesNothing(t *testing.T) {
	l := openLog(t, openStore(t, t.TempDir()), "/")
	fill(t, l, 1, 2, 10)
	wantError(t, l.Append(2, nil), "the last record is 2")
	wantError(t, l.Append(4, nil), "the last record is 2")
	wantError(t, l.Append(3, make([]byte, maxRecord+1)), "the limit is")
	fill(t, l, 3, 3, 10)
	wantRecords(t, l, 1, 3, 10)
}

func TestAStreamHasOneWriter(t *testing.T) {
	s := openStore(t, t.TempDir())
	old := openLog(t, s, "/")
	fill(t, old, 1, 1, 10)
	current := openLog(t, s, "/")
	wantError(t, old.Append(2, nil), "closed")
	wantError(t, old.Purge(2), "closed")
	fill(t, current, 2, 2, 10)
	must(t, s.Close())
	wantError(t, current.Append(3, nil), "closed")
	wantError(t, verify(current, 1, 2, 10), "closed")
}

func TestPurgeDropsAPrefixAndReturnsItsSpace(t *testing.T) {
	const size = 300_000
	dir := t.TempDir()
	s := openStore(t, dir)
	l := openLog(t, s, "/")
	fill(t, l, 1, 40, size)
	must(t, l.Purge(0))
	must(t, l.Purge(1))
	wantError(t, l.Purge(42), "the last record is 40")
	wantRecords(t, l, 1, 40, size)

	must(t, l.Purge(30))
	must(t, l.Purge(20))
	wantRecords(t, l, 30, 40, size)
	if left := blockFiles(t, dir); len(left) > 2 {
		t.Fatalf("blocks left: %q", left)
	}
	must(t, l.Purge(41))
	wantRecords(t, l, 41, 40, size)

	must(t, s.Close())
	l = openLog(t, openStore(t, dir), "/")
	wantRecords(t, l, 41, 40, size)
	fill(t, l, 41, 42, size)
	wantRecords(t, l, 41, 42, size)
}

func TestReadStopsAtTheCallersError(t *testing.T) {
	l := openLog(t, openStore(t, t.TempDir()), "/")
	fill(t, l, 1, 4, batchBytes)
	enough := errors.New("enough")
	if err := l.Read(1, 4, func(uint64, []byte) error { return enough }); !errors.Is(err, enough) {
		t.Fatalf("got %v", err)
	}
	wantRecords(t, l, 1, 4, batchBytes)
}

func TestReadsRunBesideAppendsAndPurges(t *testing.T) {
	const size = 100_000
	l := openLog(t, openStore(t, t.TempDir()), "/")
	fill(t, l, 1, 80, size)
	var wg sync.WaitGroup
	defer wg.Wait()
	for range 3 {
		wg.Go(func() {
			for range 3 {
				if err := verify(l, 60, 80, size); err != nil {
					t.Error(err)
				}
			}
		})
	}
	for seq := uint64(81); seq <= 100; seq++ {
		fill(t, l, seq, seq, size)
		must(t, l.Purge((seq-80)*3))
	}
	wantRecords(t, l, 60, 100, size)
}

func TestAReadCrossesFromTheStreamIntoTheTail(t *testing.T) {
	l := openLog(t, openStore(t, t.TempDir()), "/")
	fill(t, l, 1, 5, 300_000)
	for last := uint64(5); last < 30; last += 8 {
		wantRecords(t, l, 1, last, 300_000)
		fill(t, l, last+1, last+8, 300_000)
	}
}

// Whatever becomes of an append that was given up on, the reopened log knows.
func TestAnAbandonedAppendDoesNotLandUnnoticed(t *testing.T) {
	s := openStore(t, t.TempDir())
	l := openLog(t, s, "/")
	fill(t, l, 1, 1, large)
	for range 4 {
		_, last, err := l.Bounds()
		must(t, err)
		w := l.(*hostLog).writer.Load()
		must(t, w.send(root, nil, record(last+1, large)))
		w.engine.fail(errNoAnswer) // as the watchdog does
		must(t, l.Close())

		l = openLog(t, s, "/")
		_, last, err = l.Bounds()
		must(t, err)
		fill(t, l, last+1, last+1, large)
		must(t, verify(l, last, last+1, large))
	}
}

func TestAnAppendIsRefusedAfterAnotherWritersRecord(t *testing.T) {
	s := openStore(t, t.TempDir())
	l := openLog(t, s, "/")
	intruder, err := s.engine.dial()
	must(t, err)
	_, err = intruder.request(root, nil, record(1, 10))
	must(t, err)
	wantError(t, l.Append(1, nil), "wrong last sequence")
	wantRecords(t, openLog(t, s, "/"), 1, 1, 10)
}
