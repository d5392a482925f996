package store

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/journal/journaltest"
	"github.com/sluicemq/sluice/gateway/internal/disk"
)

// descriptors maps this process's file descriptors to what they refer to.
func descriptors(t *testing.T) map[int]string {
	t.Helper()
	names, err := disk.List("/proc/self/fd")
	must(t, err)
	targets := map[int]string{}
	for _, name := range names {
		fd, err := strconv.Atoi(name)
		must(t, err)
		targets[fd], _ = os.Readlink("/proc/self/fd/" + name)
	}
	return targets
}

// breakDisk swaps a device in under the descriptor of the newest file.
func breakDisk(t *testing.T, dir, device string) {
	t.Helper()
	files := journalFiles(t, dir)
	newest, err := filepath.EvalSymlinks(files[len(files)-1])
	must(t, err)
	broken, err := os.OpenFile(device, os.O_WRONLY, 0)
	must(t, err)
	for fd, target := range descriptors(t) {
		if target == newest {
			must(t, unix.Dup3(int(broken.Fd()), fd, unix.O_CLOEXEC))
			must(t, broken.Close())
			return
		}
	}
	t.Fatalf("%s is not open", newest)
}

// /dev/null takes any write and refuses only the sync, so an Append that
// answered before its sync, or without one, would succeed here.
func TestAppendWaitsForTheSync(t *testing.T) {
	dir := t.TempDir()
	s := openStore(t, dir)
	l := openLog(t, s, "/")
	journaltest.Fill(t, l, 1, 3, 100)
	breakDisk(t, dir, "/dev/null")
	wantError(t, journal.AppendOne(l, 4, journaltest.Content(4, 100)), "sync ", ".log: invalid argument")
	journaltest.WantRecords(t, openLog(t, s, "/"), 1, 3, 100)
}

func TestALogWorksAgainAfterAWriteError(t *testing.T) {
	dir := t.TempDir()
	s := openStore(t, dir)
	l, other := openLog(t, s, "/"), openLog(t, s, "other")
	for seq := uint64(1); seq <= 3; seq++ {
		journaltest.Fill(t, l, seq, seq, 100)
		journaltest.Fill(t, other, seq, seq, 100)
		breakDisk(t, dir, "/dev/full")
		wantError(t, journal.AppendOne(l, seq+1, []byte("lost")), "no space left on device")
		wantError(t, journal.AppendOne(l, seq+1, []byte("lost")), "no space left on device")
		must(t, l.Close())
		l = openLog(t, s, "/")
		journaltest.WantRecords(t, l, 1, seq, 100)
		journaltest.WantRecords(t, other, 1, seq, 100)
	}
}

func TestNoSocketIsOpened(t *testing.T) {
	before := descriptors(t)
	journaltest.Fill(t, openLog(t, openStore(t, t.TempDir()), "/"), 1, 1, 10)
	for fd, target := range descriptors(t) {
		if strings.HasPrefix(target, "socket:") && before[fd] != target {
			t.Fatalf("descriptor %d is %s", fd, target)
		}
	}
}
