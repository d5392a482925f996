package replica

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/journal/journaltest"
)

func TestTheTailHoldsTheNewestBlockExactly(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	source := journaltest.Content(0, journal.MaxRecord+1000)
	var (
		recent  tail
		b       batch
		records = [][]byte{nil}
	)
	defer recent.drop()
	recent.wake()
	for seq := uint64(1); seq <= 150; seq++ {
		size := min(seq*seq*seq*8, uint64(random.IntN(1<<random.IntN(24))), journal.MaxRecord)
		records = append(records, source[seq:seq+size])
		recent.add(seq, journal.Record{Head: records[seq][:size/3], Body: records[seq][size/3:]})
		inBlock := 0
		for from := seq; from > 0; from-- {
			inBlock += len(records[from]) + recordOverhead
			if inBlock > blockSize && from < seq {
				break
			}
			if !recent.fetch(from, from, &b) || len(b.ends) != 1 || !bytes.Equal(b.data, records[from]) {
				t.Fatalf("record %d is wrong after %d", from, seq)
			}
		}
		if len(recent.ring) > blockSize {
			t.Fatalf("the ring has grown to %d", len(recent.ring))
		}
	}
}
