package journaltest

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/sluicemq/sluice/core/journal"
)

// anyParts tests that a log reads parts of runs of records, large and small, also after a purge and a reopening.
func anyParts(t *testing.T, open func() journal.Log) {
	random := rand.New(rand.NewPCG(3, 4))
	l := open()
	contents := [][]byte{nil}
	for seq := uint64(1); seq <= 150; seq++ {
		contents = append(contents, Content(seq, []int{20, 3000, 400_000}[random.IntN(3)]))
		must(t, journal.AppendOne(l, seq, contents[seq]))
	}
	check := func(oldest uint64) {
		for range 40 {
			first := oldest + random.Uint64N(151-oldest)
			var parts []journal.Part
			var want [][]byte
			for seq, start := first, 0; seq <= min(first+40, 150); seq, start = seq+1, start+len(contents[seq]) {
				for at := random.IntN(2 * len(contents[seq])); at+10 <= len(contents[seq]); at += 10 + random.IntN(len(contents[seq])) {
					parts, want = append(parts, journal.Part{Seq: seq, Offset: start + at, Into: make([]byte, 10)}), append(want, contents[seq][at:at+10])
				}
			}
			must(t, l.ReadParts(first, parts))
			for i, p := range parts {
				if !bytes.Equal(p.Into, want[i]) {
					t.Fatalf("the part at %d from record %d on, in record %d, is wrong", p.Offset, first, p.Seq)
				}
			}
		}
	}
	check(1)
	must(t, l.Close())
	l = open()
	check(1)
	must(t, l.Purge(70))
	check(70)
	if l.ReadParts(69, []journal.Part{{Seq: 69, Into: make([]byte, 1)}}) == nil {
		t.Error("a part of a purged record is served")
	}
}
