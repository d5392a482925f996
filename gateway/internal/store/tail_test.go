package store

import (
	"bytes"
	"math/rand/v2"
	"testing"
)

func TestTheTailHoldsTheNewestBlockExactly(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	source := record(0, maxRecord+1000)
	var (
		recent  tail
		b       batch
		records = [][]byte{nil}
	)
	defer recent.drop()
	recent.wake()
	for seq := uint64(1); seq <= 150; seq++ {
		size := min(seq*seq*seq*8, uint64(random.IntN(1<<random.IntN(24))), maxRecord)
		records = append(records, source[seq:seq+size])
		recent.add(seq, records[seq])
		inBlock := 0
		for from := seq; from > 0; from-- {
			if inBlock += len(records[from]) + recordOverhead; inBlock > blockSize && from < seq {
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
