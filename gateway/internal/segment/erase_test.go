package segment

import (
	"bytes"
	"path/filepath"
	"testing"

	"github.com/sluicemq/sluice/core/journal"
)

func TestEraseLeavesNothingOfPurgedRecords(t *testing.T) {
	dir, marker, next := t.TempDir(), []byte("CLASSIFIED"), uint64(1)
	l := open(t, dir, Known{})
	add := func(record []byte) {
		must(t, journal.AppendOne(l, next, record))
		next++
	}
	for range 13 {
		add(bytes.Repeat(marker, large/len(marker)+1))
	}
	must(t, l.Purge(9)) // which leaves spares, to be written over
	add(make([]byte, l.Margin()))
	add([]byte("live"))
	must(t, l.Purge(next-1))
	must(t, l.Erase(t.Context()))

	files, err := filepath.Glob(filepath.Join(dir, "*"))
	must(t, err)
	if len(files) != 1 || bytes.Contains(read(t, files[0]), marker) || !bytes.Contains(read(t, files[0]), []byte("live")) {
		t.Errorf("these files are left, and should be one with only the live record: %q", files)
	}
}
