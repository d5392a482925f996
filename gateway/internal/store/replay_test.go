package store

import (
	"bytes"
	"testing"
)

// The server would serve the same records, so only this shows that the short cut is taken.
func TestAReplayReadsTheBlocksItselfUpToAnyDamage(t *testing.T) {
	const records, size = 30, 500 << 10
	dir := t.TempDir()
	l := openLog(t, openStore(t, dir), "/").(*hostLog)
	fill(t, l, 1, records, size)
	readFrom := func(first uint64) uint64 {
		r, want := reader{log: l, stream: l.host.stream, blocks: l.store.folder.blocks(l.host.stream), last: records}, first
		next, err := r.readBlocks(first, func(seq uint64, got []byte) error {
			if seq != want || !bytes.Equal(got, record(seq, size)) {
				t.Errorf("record %d is wrong, or is not %d", seq, want)
			}
			want++
			return nil
		})
		if must(t, err); next != want {
			t.Errorf("it passed on records up to %d, and goes on at %d", want-1, next)
		}
		return next
	}
	if next := readFrom(11); next != records+1 {
		t.Errorf("it stopped at record %d of a sound journal", next)
	}
	// A block holds eight, so this is in the tenth.
	edit(t, blockFiles(t, dir)[1], flipAt(size+size/2))
	if next := readFrom(1); next != 10 {
		t.Errorf("it stopped at record %d, and the damage is in 10", next)
	}
}
