package store

import (
	"log/slog"
	"os"
	"testing"
	"time"

	"github.com/sluicemq/sluice/core/journal"
)

func closedFolder(t *testing.T) folder {
	t.Helper()
	s, err := Open(t.TempDir(), slog.New(slog.DiscardHandler))
	must(t, err)
	log, err := s.Log("/")
	must(t, err)
	must(t, journal.AppendOne(log, 1, []byte("record")))
	must(t, s.Close())
	return s.folder
}

func TestARepairHoldsItsLockWhileItReplacesTheFolder(t *testing.T) {
	f, lock, err := lockExisting(string(closedFolder(t)))
	must(t, err)
	defer lock.Close()
	must(t, f.setAside(folder(f.path("original"))))
	must(t, closedFolder(t).moveTo(f))
	if CheckLock(string(f)) == nil {
		t.Error("the folder is no longer locked")
	}
}

// What a start reads of a mark may be only in the page cache.
func TestAStartWritesEachMarkAgain(t *testing.T) {
	f := closedFolder(t)
	path, long := f.mark(JournalName("/")), time.Now().Add(-time.Hour)
	must(t, os.Chtimes(path, long, long))
	s, err := Open(string(f), slog.New(slog.DiscardHandler))
	must(t, err)
	must(t, s.Close())
	info, err := os.Stat(path)
	must(t, err)
	if info.ModTime().Before(long.Add(time.Minute)) {
		t.Error("the mark was not written")
	}
}
