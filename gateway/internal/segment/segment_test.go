package segment

import (
	"bufio"
	"bytes"
	"errors"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/journal/journaltest"
)

// large makes four records fill a file.
const large = 1 << 20

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func tryOpen(dir string, known Known) (*Log, error) {
	return Open(dir, known, func() bool { return true }, slog.New(slog.DiscardHandler))
}

func open(t testing.TB, dir string, known Known) *Log {
	t.Helper()
	l, err := tryOpen(dir, known)
	must(t, err)
	t.Cleanup(func() { _ = l.Close() })
	return l
}

func together(t *testing.T, l *Log, first, last uint64, size int) {
	t.Helper()
	var records []journal.Record
	for seq := first; seq <= last; seq++ {
		records = append(records, journal.Record{Body: journaltest.Content(seq, size)})
	}
	n, err := l.Append(first, records)
	must(t, err)
	if n != len(records) {
		t.Fatalf("%d of %d records shared the sync", n, len(records))
	}
}

func read(t *testing.T, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	return content
}

// usage counts a folder's files and their bytes.
func usage(t *testing.T, dir string) (files int, size int64) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	must(t, err)
	for _, entry := range entries {
		info, err := entry.Info()
		must(t, err)
		size += info.Size()
	}
	return len(entries), size
}

func scan(t *testing.T, dir string, known Known) (sound []uint64, gaps []Gap) {
	t.Helper()
	gaps, err := Scan(dir, known, func(seq uint64, _ []byte) error {
		sound = append(sound, seq)
		return nil
	})
	must(t, err)
	return sound, gaps
}

// A power cut leaves any of the sectors of the last write, in any order, over whatever the file held.
func TestAPowerCutLeavesAllThatWasSyncedAndAPrefixOfTheRest(t *testing.T) {
	const sector, size, synced = 512, 700, 11
	random := rand.New(rand.NewPCG(3, 4))
	dir := t.TempDir()
	l := open(t, dir, Known{})
	l.roomy = func() bool { return false } // no zeros ahead: the test supplies what follows
	journaltest.Fill(t, l, 1, 1, journal.MaxRecord)
	together(t, l, 2, synced, size)
	path := l.newest().in(dir)
	before := read(t, path)
	together(t, l, synced+1, synced+6, size)
	after := read(t, path)
	must(t, l.Close())
	// What a reused file goes on with: these very records, but from another life.
	stale := bytes.ReplaceAll(after, after[:8], []byte("an older"))

	seen := map[uint64]bool{}
	for round := range 60 {
		torn := slices.Concat(before, [][]byte{stale, make([]byte, len(after))}[round%2][len(before):])
		for at := len(before) / sector * sector; at < len(after); at += sector {
			if random.IntN(6) > 0 {
				copy(torn[at:], after[at:min(at+sector, len(after))])
			}
		}
		must(t, os.WriteFile(path, torn[:len(after)-random.IntN(2)*random.IntN(len(after)-len(before))], 0o600))
		known := Known{Floor: 1, Confirmed: 1}
		sound, gaps := scan(t, dir, known)
		l := open(t, dir, known)
		_, last, err := l.Bounds()
		must(t, err)
		if last < synced || len(gaps) > 0 || uint64(len(sound)) != last {
			t.Fatalf("the log ends at %d; a scan finds %v, and the gaps %v", last, sound, gaps)
		}
		seen[last] = true
		// Were the rest of the torn write still there, it would follow on from this record.
		journaltest.Fill(t, l, last+1, last+1, size)
		must(t, l.Close())
		l = open(t, dir, Known{Floor: 2, Confirmed: 1})
		journaltest.WantRecords(t, l, 2, last+1, size)
		must(t, errors.Join(l.Close(), os.WriteFile(name{1, 1}.in(dir), oneRecord(1, 1, nil), 0o600)))
	}
	if len(seen) < 5 {
		t.Errorf("the cuts fell only after %v", seen)
	}
}

func oneRecord(stamp, seq uint64, content []byte) []byte {
	var encoded bytes.Buffer
	out := bufio.NewWriter(&encoded)
	writeRecord(out, header{stamp: stamp, seq: seq, opens: true}, journal.Record{Body: content}, nil)
	_ = out.Flush()
	return encoded.Bytes()
}

// No outside evidence is needed for any write but the last.
func TestEveryFlippedBitBeforeTheLastWriteIsFoundAndNothingIsChanged(t *testing.T) {
	const size = 5
	dir, known := t.TempDir(), Known{Floor: 1}
	l := open(t, dir, known)
	together(t, l, 1, 2, size)
	together(t, l, 3, 3, size)
	together(t, l, 4, 4, size)
	path := l.newest().in(dir)
	must(t, l.Close())
	whole := read(t, path)
	for bit := range 3 * (overhead + size) * 8 {
		flipped, hit := slices.Clone(whole), uint64(bit/8/(overhead+size)+1)
		flipped[bit/8] ^= 1 << (bit % 8)
		must(t, os.WriteFile(path, flipped, 0o600))
		_, err := tryOpen(dir, known)
		if short, ok := errors.AsType[*ShortError](err); !ok || *short != (ShortError{hit - 1, 3}) || !bytes.Equal(read(t, path), flipped) {
			t.Fatalf("bit %d gives %v", bit, err)
		}
		if sound, gaps := scan(t, dir, known); len(sound) != 3 || len(gaps) != 1 || gaps[0].First != hit || gaps[0].Last != hit {
			t.Fatalf("after bit %d a scan finds %v, and the gaps %v", bit, sound, gaps)
		}
	}
}

func TestARecordInsideAMessageIsNotSalvaged(t *testing.T) {
	dir := t.TempDir()
	l := open(t, dir, Known{})
	for seq := range uint64(3) {
		must(t, journal.AppendOne(l, seq+1, slices.Concat(oneRecord(0, 2, []byte("forged")), oneRecord(1, 2, []byte("forged")))))
	}
	path := l.newest().in(dir)
	must(t, l.Close())
	content := read(t, path)
	content[len(content)/3] ^= 1
	must(t, os.WriteFile(path, content, 0o600))
	if sound, _ := scan(t, dir, Known{}); !slices.Equal(sound, []uint64{1, 3}) {
		t.Errorf("a scan finds %v", sound)
	}
}

func TestDeadFilesAreReusedAndThenGivenBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		l := open(t, dir, Known{})
		journaltest.Fill(t, l, 1, 12, large)
		must(t, l.Purge(13))
		journaltest.Fill(t, l, 13, 13, 10)
		if files, size := usage(t, dir); files != 3 || size < 12*large {
			t.Fatalf("a busy log has %d files of %d bytes", files, size)
		}

		crashed := t.TempDir()
		must(t, os.CopyFS(crashed, os.DirFS(dir)))
		journaltest.WantRecords(t, open(t, crashed, Known{Floor: 13, Confirmed: 12}), 13, 13, 10)
		if files, size := usage(t, crashed); files != 1 || size != overhead+10 {
			t.Errorf("recovery leaves %d files of %d bytes", files, size)
		}

		must(t, l.Purge(13))
		time.Sleep(spareLife + time.Second)
		synctest.Wait()
		if files, size := usage(t, dir); files != 1 || size != overhead+10 {
			t.Errorf("a quiet log has %d files of %d bytes", files, size)
		}
		journaltest.Fill(t, l, 14, 14, 10)
		journaltest.WantRecords(t, l, 13, 14, 10)
	})
}

func TestZerosLieAheadOnlyOfABusyLogAndAreNoDamage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size = 100
		dir := t.TempDir()
		l := open(t, dir, Known{})
		wantSize := func(want int64) {
			t.Helper()
			if _, got := usage(t, dir); got != want {
				t.Errorf("the file has %d bytes, want %d", got, want)
			}
		}
		journaltest.Fill(t, l, 1, 1, size)
		time.Sleep(padWithin)
		journaltest.Fill(t, l, 2, 2, size)
		wantSize(2 * (overhead + size))
		journaltest.Fill(t, l, 3, 9, size)
		wantSize(3*(overhead+size) + padSize)
		if sound, gaps := scan(t, dir, Known{Floor: 1, Confirmed: 9}); len(sound) != 9 || len(gaps) > 0 {
			t.Errorf("a scan finds %v, and the gaps %v", sound, gaps)
		}
		time.Sleep(spareLife + time.Second)
		synctest.Wait()
		wantSize(9 * (overhead + size))
		journaltest.Fill(t, l, 10, 10, size)
		journaltest.WantRecords(t, l, 1, 10, size)
	})
}

func TestAClosedLogLeavesOnlyRecords(t *testing.T) {
	dir := t.TempDir()
	l := open(t, dir, Known{})
	journaltest.Fill(t, l, 1, 13, large)
	must(t, l.Purge(13))
	journaltest.Fill(t, l, 14, 17, large)
	must(t, l.Close())
	if files, size := usage(t, dir); files != 2 || size != 5*(overhead+large) {
		t.Errorf("it leaves %d files of %d bytes", files, size)
	}
	journaltest.WantRecords(t, open(t, dir, Known{}), 13, 17, large)
}

func TestATightVolumeGetsItsSpaceBackAtOnce(t *testing.T) {
	dir := t.TempDir()
	l := open(t, dir, Known{})
	l.roomy = func() bool { return false }
	journaltest.Fill(t, l, 1, 9, large)
	must(t, l.Purge(9))
	if files, _ := usage(t, dir); files != 1 {
		t.Errorf("%d files are left", files)
	}
}

func TestAnEmptyNewestFileIsTakenUp(t *testing.T) {
	dir := t.TempDir()
	l := open(t, dir, Known{})
	journaltest.Fill(t, l, 1, 4, large)
	_, err := l.begin(5)
	must(t, errors.Join(err, l.Close()))
	l = open(t, dir, Known{Floor: 1, Confirmed: 3})
	journaltest.WantRecords(t, l, 1, 4, large)
	journaltest.Fill(t, l, 5, 5, large)
	must(t, l.Close())
	journaltest.WantRecords(t, open(t, dir, Known{Floor: 1, Confirmed: 5}), 1, 5, large)
}

func TestAReadThatAPurgeOvertakesIsNotTakenForDamage(t *testing.T) {
	l := open(t, t.TempDir(), Known{})
	journaltest.Fill(t, l, 1, 4*filesAhead+5, large)
	err := l.Read(1, 4*filesAhead+5, func(seq uint64, _ []byte) error {
		if seq == 1 {
			must(t, l.Purge(4*filesAhead+5))
		}
		return nil
	})
	if _, damage := errors.AsType[*DamageError](err); err == nil || damage {
		t.Errorf("the read gives %v", err)
	}
}

// A scan does not look below the floor, so a repair could not cure such a refusal.
func TestDamageBelowTheFloorCostsNothing(t *testing.T) {
	for _, last := range []uint64{3, 6} { // the floor is in the newest file, or in an older one
		dir, known := t.TempDir(), Known{Floor: 3, Confirmed: last - 1}
		l := open(t, dir, Known{})
		journaltest.Fill(t, l, 1, last, large)
		path := l.files[0].in(dir)
		must(t, l.Close())
		content := read(t, path)
		content[large+large/2] ^= 1
		must(t, os.WriteFile(path, content, 0o600))
		if _, gaps := scan(t, dir, known); len(gaps) > 0 {
			t.Errorf("a scan finds the gaps %v", gaps)
		}
		l = open(t, dir, known)
		journaltest.Fill(t, l, last+1, last+1, large)
		journaltest.WantRecords(t, l, 3, last+1, large)
	}
}

func TestACloseThatAnotherOvertakesCutsNothingFromTheNextLog(t *testing.T) {
	dir := t.TempDir()
	old := open(t, dir, Known{})
	journaltest.Fill(t, old, 1, 5, large)
	must(t, old.Purge(5))
	journaltest.Fill(t, old, 6, 9, large) // the last is in a reused file
	old.closed.Store(true)                // the first Close has come this far
	must(t, old.Close())
	l := open(t, dir, Known{Floor: 5, Confirmed: 9})
	journaltest.Fill(t, l, 10, 10, large)
	old.tidy(0) // and goes on
	journaltest.WantRecords(t, l, 5, 10, large)
}

func TestADeadFileThatCannotBeDeletedDoesNotStopAStart(t *testing.T) {
	dir := t.TempDir()
	l := open(t, dir, Known{Floor: 5, Confirmed: 4})
	journaltest.Fill(t, l, 5, 6, 10)
	must(t, errors.Join(l.Close(), os.MkdirAll(filepath.Join(name{1, 1}.in(dir), "in the way"), 0o700)))
	journaltest.WantRecords(t, open(t, dir, Known{Floor: 5, Confirmed: 6}), 5, 6, 10)
}

func TestWhatSharesASync(t *testing.T) {
	for name, c := range map[string]struct {
		roomy bool
		sizes []int
		want  int
	}{
		"on a roomy volume":                 {true, slices.Repeat([]int{large}, 12), 9},
		"on a tight one":                    {false, slices.Repeat([]int{large}, 12), 4},
		"before a record that is too large": {true, []int{1, journal.MaxRecord + 1}, 1},
	} {
		l := open(t, t.TempDir(), Known{})
		l.roomy = func() bool { return c.roomy }
		var records []journal.Record
		for _, size := range c.sizes {
			records = append(records, journal.Record{Body: make([]byte, size)})
		}
		if n, err := l.Append(1, records); n != c.want || err != nil {
			t.Errorf("%s: %d records were stored, want %d (error: %v)", name, n, c.want, err)
		}
	}
}

func TestAFolderCopiedOverAnotherIsRefusedByAStartAndAScanAlike(t *testing.T) {
	dir, other, known := t.TempDir(), t.TempDir(), Known{Floor: 1, Confirmed: 2}
	for _, folder := range []string{dir, other} {
		l := open(t, folder, Known{})
		journaltest.Fill(t, l, 1, 2, 10)
		must(t, l.Close())
	}
	must(t, os.CopyFS(dir, os.DirFS(other)))
	_, opening := tryOpen(dir, known)
	_, scanning := Scan(dir, known, func(uint64, []byte) error { return nil })
	for _, err := range []error{opening, scanning} {
		if err == nil || !strings.Contains(err.Error(), "begin with the same record") {
			t.Errorf("got %v", err)
		}
	}
	if files, _ := usage(t, dir); files != 2 {
		t.Errorf("%d files are left of 2", files)
	}
}

func TestARecordIsNotStoredUnlessItsFilesNameIsSynced(t *testing.T) {
	l := open(t, t.TempDir(), Known{})
	together(t, l, 1, 4, large)
	must(t, l.folder.Close())
	if err := journal.AppendOne(l, 5, nil); !errors.Is(err, os.ErrClosed) {
		t.Errorf("with a folder that cannot be synced, the first record of a file gives the error %v", err)
	}
}

func TestAPowerCutThatUndoesASparesNewNameCostsNothing(t *testing.T) {
	dir := t.TempDir()
	l := open(t, dir, Known{})
	journaltest.Fill(t, l, 1, 8, large)
	must(t, l.Purge(5))
	old := l.spares[0].name
	journaltest.Fill(t, l, 9, 9, large)
	must(t, l.Close())
	must(t, os.Rename(l.newest().in(dir), old.in(dir)))
	journaltest.WantRecords(t, open(t, dir, Known{Floor: 5, Confirmed: 8}), 5, 8, large)
}
