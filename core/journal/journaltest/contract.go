package journaltest

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/sluicemq/sluice/core/journal"
)

// Content gives each record a content of its own.
func Content(seq uint64, size int) []byte {
	content := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(seq), byte(seq >> 8), byte(seq >> 16)}).Read(content)
	return content
}

// Fill appends such records, each under a sync of its own.
func Fill(t testing.TB, l journal.Log, first, last uint64, size int) {
	t.Helper()
	for seq := first; seq <= last; seq++ {
		must(t, journal.AppendOne(l, seq, Content(seq, size)))
	}
}

// Verify reads them back.
func Verify(l journal.Log, first, last uint64, size int) error {
	next := first
	err := l.Read(first, last, func(seq uint64, got []byte) error {
		if seq != next || !bytes.Equal(got, Content(seq, size)) {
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

// WantRecords checks that the log holds exactly these.
func WantRecords(t testing.TB, l journal.Log, first, last uint64, size int) {
	t.Helper()
	gotFirst, gotLast, err := l.Bounds()
	must(t, err)
	if gotFirst != first || gotLast != last {
		t.Fatalf("bounds are %d to %d, want %d to %d", gotFirst, gotLast, first, last)
	}
	must(t, Verify(l, first, last, size))
	for _, outside := range []uint64{first - 1, last + 1} {
		if Verify(l, outside, outside, size) == nil {
			t.Fatalf("record %d is served, outside the bounds", outside)
		}
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Contract tests what journal.Log promises. open gives the log of a name, which is empty the first time.
func Contract(t *testing.T, open func(t *testing.T, name string) journal.Log) {
	for name, test := range map[string]func(*testing.T, func() journal.Log){
		"records of every size survive a reopening":     everySize,
		"records that are offered together stay apart":  together,
		"a record out of turn is refused":               outOfTurn,
		"a closed log does nothing":                     closed,
		"a purge drops a prefix":                        purged,
		"a read stops at the caller's error":            stopped,
		"reads run beside appends and purges":           beside,
		"any range can be read, also after a reopening": anyRange,
		"parts of records can be read":                  anyParts,
	} {
		t.Run(name, func(t *testing.T) { test(t, func() journal.Log { return open(t, name) }) })
	}
}

func everySize(t *testing.T, open func() journal.Log) {
	sizes := []int{0, 1, 50, 16 << 10, 32<<10 + 1, 1 << 20, journal.MaxRecord, 7}
	l := open()
	WantRecords(t, l, 1, 0, 0)
	for i, size := range sizes {
		Fill(t, l, uint64(i+1), uint64(i+1), size)
	}
	must(t, l.Close())
	l = open()
	for i, size := range sizes {
		must(t, Verify(l, uint64(i+1), uint64(i+1), size))
	}
}

func together(t *testing.T, open func() journal.Log) {
	const count, size = 20, 600_000
	var records []journal.Record
	for seq := range uint64(count) {
		content := Content(seq+1, size)
		records = append(records, journal.Record{Head: content[:seq], Body: content[seq:]})
	}
	l := open()
	for done := 0; done < count; {
		n, err := l.Append(uint64(done+1), records[done:])
		must(t, err)
		if n < 1 {
			t.Fatal("no record was stored")
		}
		done += n
		must(t, Verify(l, uint64(done), uint64(done), size))
	}
	must(t, l.Close())
	WantRecords(t, open(), 1, count, size)
}

func outOfTurn(t *testing.T, open func() journal.Log) {
	l := open()
	Fill(t, l, 1, 2, 10)
	for _, seq := range []uint64{2, 4} {
		if journal.AppendOne(l, seq, []byte("wrong")) == nil {
			t.Fatalf("record %d was taken after 2", seq)
		}
		must(t, l.Close())
		l = open()
		WantRecords(t, l, 1, 2, 10)
	}
}

func closed(t *testing.T, open func() journal.Log) {
	l := open()
	Fill(t, l, 1, 2, 10)
	must(t, l.Close())
	for what, err := range map[string]error{"append": journal.AppendOne(l, 3, nil), "read": Verify(l, 1, 2, 10), "purge": l.Purge(2)} {
		if !errors.Is(err, journal.ErrClosed) {
			t.Errorf("%s gives %v", what, err)
		}
	}
	WantRecords(t, open(), 1, 2, 10)
}

func purged(t *testing.T, open func() journal.Log) {
	const size = 300_000
	l := open()
	Fill(t, l, 1, 30, size)
	must(t, errors.Join(l.Purge(0), l.Purge(1)))
	if l.Purge(32) == nil {
		t.Fatal("a purge went beyond the end")
	}
	WantRecords(t, l, 1, 30, size)
	must(t, errors.Join(l.Purge(20), l.Purge(10)))
	WantRecords(t, l, 20, 30, size)
	must(t, l.Purge(31))
	WantRecords(t, l, 31, 30, size)
	Fill(t, l, 31, 32, size)
	WantRecords(t, l, 31, 32, size)
}

func stopped(t *testing.T, open func() journal.Log) {
	l := open()
	Fill(t, l, 1, 10, 1<<20)
	enough := errors.New("enough")
	for first := range uint64(2) {
		if err := l.Read(first+1, 10, func(uint64, []byte) error { return enough }); !errors.Is(err, enough) {
			t.Fatalf("got %v", err)
		}
	}
	WantRecords(t, l, 1, 10, 1<<20)
}

func beside(t *testing.T, open func() journal.Log) {
	const size = 100_000
	l := open()
	Fill(t, l, 1, 80, size)
	var reading sync.WaitGroup
	defer reading.Wait()
	for range 3 {
		reading.Go(func() {
			for range 3 {
				if err := Verify(l, 60, 80, size); err != nil {
					t.Error(err)
				}
			}
		})
	}
	for seq := uint64(81); seq <= 100; seq++ {
		Fill(t, l, seq, seq, size)
		must(t, l.Purge((seq-80)*3))
	}
	WantRecords(t, l, 60, 100, size)
}

func anyRange(t *testing.T, open func() journal.Log) {
	const size = 50_000
	random := rand.New(rand.NewPCG(1, 2))
	l := open()
	for last := uint64(0); last < 240; {
		Fill(t, l, last+1, last+30, size)
		last += 30
		if last == 180 {
			must(t, l.Close())
			l = open()
		}
		for range 6 {
			first := 1 + random.Uint64N(last)
			must(t, Verify(l, first, min(first+random.Uint64N(20), last), size))
		}
		must(t, Verify(l, last-29, last, size))
	}
}
