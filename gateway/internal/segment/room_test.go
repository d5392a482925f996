package segment

import (
	"testing"

	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/journal/journaltest"
)

func TestAConfinedLogHasSmallFilesAndFewSpares(t *testing.T) {
	const size, stored = 64 << 10, 64<<10 + overhead
	dir := t.TempDir()
	l := open(t, dir, Known{})
	l.Confine(journal.Room{Write: size, File: 2 * size, Limited: true, Spare: 2 * stored})
	journaltest.Fill(t, l, 1, 20, size)
	must(t, l.Purge(16))
	if files, framing := l.Footprint(); files != 6*stored || framing != 5*overhead {
		t.Errorf("the footprint is %d bytes, with %d of framing", files, framing)
	}
	if files, bytes := usage(t, dir); files != 4 || bytes != 8*stored {
		t.Errorf("the folder has %d bytes in %d files", bytes, files)
	}
	journaltest.WantRecords(t, l, 16, 20, size)
}
