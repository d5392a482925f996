package segment

import (
	"errors"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/journal/journaltest"
)

// checkpointed returns a closed folder with a checkpoint, and its files, which have one record each.
func checkpointed(t *testing.T) (dir string, paths []string, known Known) {
	t.Helper()
	dir = t.TempDir()
	l := open(t, dir, Known{})
	l.Confine(journal.Room{File: 1, Limited: true})
	for seq := range uint64(5) {
		journaltest.Fill(t, l, seq+1, seq+1, 1000)
	}
	must(t, l.IndexFiles().SetCheckpoint([]byte("state")))
	must(t, l.Close())
	for _, f := range l.files {
		paths = append(paths, f.in(dir))
	}
	return dir, paths, Known{Floor: 1, Confirmed: 5}
}

func TestACheckpointNeedsTheFilesThatItWasMadeOf(t *testing.T) {
	for name, spoil := range map[string]func(string) error{
		"missing": os.Remove,
		"cut":     func(path string) error { return os.Truncate(path, 1000) },
	} {
		t.Run(name, func(t *testing.T) {
			dir, paths, known := checkpointed(t)
			must(t, spoil(paths[2]))
			l := open(t, dir, known)
			if _, err := l.IndexFiles().Checkpoint(); err == nil || !strings.Contains(err.Error(), paths[2]) {
				t.Errorf("got error %v", err)
			}
			must(t, l.Close())
			known.Floor = 4
			if data, err := open(t, dir, known).IndexFiles().Checkpoint(); string(data) != "state" {
				t.Errorf("once that file is purged, the checkpoint is %q: %v", data, err)
			}
		})
	}
}

func TestDamageThatAReadMeetsIsKnownAtOnce(t *testing.T) {
	dir, paths, known := checkpointed(t)
	content := read(t, paths[2])
	content[500] ^= 1
	must(t, os.WriteFile(paths[2], content, 0o600))
	l := open(t, dir, known)
	failed := l.Read(1, 5, func(uint64, []byte) error { return nil })
	if err := l.Damage(); !errors.Is(err, journal.ErrDamaged) || !errors.Is(failed, err) {
		t.Errorf("the read has failed with %v, and the damage is %v", failed, err)
	}
}

func TestWhatAStartHasSkippedIsCheckedLater(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, paths, known := checkpointed(t)
		content := read(t, paths[2])
		content[500] ^= 1
		must(t, os.WriteFile(paths[2], content, 0o600))
		l := open(t, dir, known)
		_, err := l.IndexFiles().Checkpoint()
		must(t, err)
		time.Sleep(scrubDelay - time.Second)
		must(t, l.Damage())
		time.Sleep(2 * time.Second)
		if err := l.Damage(); !errors.Is(err, journal.ErrDamaged) || !strings.Contains(err.Error(), "record 3 ") {
			t.Fatalf("got damage %v", err)
		}
		journaltest.Fill(t, l, 6, 6, 1000)
		must(t, l.Purge(4))
		journaltest.WantRecords(t, l, 4, 6, 1000)
		must(t, l.Damage())
	})
}
