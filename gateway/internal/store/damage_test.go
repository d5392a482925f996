package store

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/journal/journaltest"
	"github.com/sluicemq/sluice/gateway/internal/disk"
)

// large makes four records fill a file.
const large = 1 << 20

var root = JournalName("/")

func journalFiles(t testing.TB, dir string) []string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(folder(dir).journal(root), "*.log"))
	must(t, err)
	return paths
}

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	return content
}

func edit(t *testing.T, path string, change func([]byte) []byte) []byte {
	t.Helper()
	content := change(readFile(t, path))
	must(t, os.WriteFile(path, content, disk.PrivateFile))
	return content
}

func flipAt(offset int) func([]byte) []byte {
	return func(content []byte) []byte {
		content[offset] ^= 1
		return content
	}
}

// stopped makes a data folder with some records. An unclean one is a copy made while the store ran.
func stopped(t *testing.T, clean bool, records uint64, size int) string {
	t.Helper()
	dir := t.TempDir()
	s := openStore(t, dir)
	journaltest.Fill(t, openLog(t, s, "/"), 1, records, size)
	if !clean {
		must(t, s.hosts["/"].mark.close())
		dir = t.TempDir()
		must(t, os.Remove(s.folder.path(lockFile)))
		must(t, os.CopyFS(dir, os.DirFS(string(s.folder))))
	}
	must(t, s.Close())
	return dir
}

func refused(t *testing.T, dir string, parts ...string) {
	t.Helper()
	s, err := Open(dir, quiet)
	if err == nil {
		// A start replays every journal that it serves.
		l := openLog(t, s, "/")
		first, last, _ := l.Bounds()
		err = errors.Join(l.Read(first, last, func(uint64, []byte) error { return nil }), s.Close())
	}
	wantError(t, err, parts...)
}

func afterEitherStop(t *testing.T, test func(t *testing.T, clean bool)) {
	t.Run("clean stop", func(t *testing.T) { test(t, true) })
	t.Run("crash", func(t *testing.T) { test(t, false) })
}

// startsEmpty takes the way out that is offered for a journal beyond use.
func startsEmpty(t *testing.T, dir string) {
	t.Helper()
	must(t, os.RemoveAll(folder(dir).journal(root)))
	must(t, os.Remove(folder(dir).mark(root)))
	l := openLog(t, openStore(t, dir), "/")
	journaltest.WantRecords(t, l, 1, 0, 0)
	journaltest.Fill(t, l, 1, 1, 10)
}

func TestALostEndIsRefusedUntilTheOperatorAcceptsIt(t *testing.T) {
	const size = 1000
	for name, harm := range map[string]func([]byte) []byte{
		"flipped byte": flipAt(5 * size),
		"truncation":   func(content []byte) []byte { return content[:5*size] },
	} {
		t.Run(name, func(t *testing.T) {
			afterEitherStop(t, func(t *testing.T, clean bool) {
				dir := stopped(t, clean, 10, size)
				found := edit(t, journalFiles(t, dir)[0], harm)
				mark := folder(dir).mark(root)
				for range 2 {
					refused(t, dir, `virtual host "/"`, "ends at record 4, but 10 were confirmed", "delete "+mark)
				}
				if !bytes.Equal(readFile(t, journalFiles(t, dir)[0]), found) {
					t.Fatal("a refused start changed the file")
				}
				must(t, os.Remove(mark))
				l := openLog(t, openStore(t, dir), "/")
				journaltest.Fill(t, l, 5, 6, size)
				journaltest.WantRecords(t, l, 1, 6, size)
			})
		})
	}
}

func TestATornRecordThatWasNeverConfirmedIsDropped(t *testing.T) {
	dir := stopped(t, false, 3, 1000)
	for last := uint64(3); last < 6; last++ {
		edit(t, journalFiles(t, dir)[0], func(content []byte) []byte { return append(content, content[:500]...) })
		s := openStore(t, dir)
		l := openLog(t, s, "/")
		journaltest.WantRecords(t, l, 1, last, 1000)
		journaltest.Fill(t, l, last+1, last+1, 1000)
		must(t, s.Close())
	}
}

func TestAMissingFileIsRefused(t *testing.T) {
	for file, want := range []string{"records 1 to 4, its oldest, are missing", "record 5 is missing", "ends at record 8"} {
		t.Run(want, func(t *testing.T) {
			afterEitherStop(t, func(t *testing.T, clean bool) {
				dir := stopped(t, clean, 9, large)
				must(t, os.Remove(journalFiles(t, dir)[file]))
				refused(t, dir, want, folder(dir).mark(root))
				refused(t, dir, want)
				startsEmpty(t, dir)
			})
		})
	}
}

func TestDamageInAnOlderFileIsNeverServedAndTheRestIsKept(t *testing.T) {
	afterEitherStop(t, func(t *testing.T, clean bool) {
		const size = 100_000
		dir := stopped(t, clean, 50, size)
		edit(t, journalFiles(t, dir)[0], flipAt(size*9/2))
		refused(t, dir, "record 5 is missing or fails its checksum", folder(dir).journal(root), "sluice repair")
		findings, err := Verify(dir, nil)
		must(t, err)
		if findings[0].Records != 49 || len(findings[0].Damage) != 1 {
			t.Errorf("verify finds %+v", findings)
		}
		startsEmpty(t, dir)
	})
}

func TestAVanishedJournalIsRefused(t *testing.T) {
	dir := stopped(t, true, 3, 10)
	must(t, os.RemoveAll(filepath.Join(dir, journalsDir)))
	refused(t, dir, "has vanished", "delete "+folder(dir).mark(root))
	startsEmpty(t, dir)
}

func TestAJournalWithNeitherMarkNorNameIsRefusedAndLeftAlone(t *testing.T) {
	dir := stopped(t, true, 3, 10)
	name := filepath.Join(folder(dir).journal(root), nameFile)
	edit(t, name, flipAt(1))
	must(t, os.Remove(folder(dir).mark(root)))
	refused(t, dir, "not the journal of any known virtual host", name)
	_, err := Verify(dir, nil)
	wantError(t, err, "not the journal of any known virtual host")
	edit(t, name, flipAt(1))
	journaltest.WantRecords(t, openLog(t, openStore(t, dir), "/"), 1, 3, 10)
}

func TestADamagedMarkIsRefusedUntilItIsDeleted(t *testing.T) {
	dir := stopped(t, true, 3, 10)
	mark := folder(dir).mark(root)
	edit(t, mark, flipAt(len("confirmed ")+19))
	refused(t, dir, mark+" is damaged", "delete")
	must(t, os.Remove(mark))
	journaltest.WantRecords(t, openLog(t, openStore(t, dir), "/"), 1, 3, 10)
}

func TestACreationThatWasCutShortIsDoneAgain(t *testing.T) {
	dir := t.TempDir()
	must(t, openStore(t, dir).Close())
	must(t, os.MkdirAll(folder(dir).journal(root), disk.PrivateDir))
	l := openLog(t, openStore(t, dir), "/")
	journaltest.Fill(t, l, 1, 1, 10)
	journaltest.WantRecords(t, l, 1, 1, 10)
}

func TestAPurgeThatWasCutShortIsNotTakenForDamage(t *testing.T) {
	dir := stopped(t, false, 10, large)
	m, err := loadMark(folder(dir).mark(root), quiet)
	must(t, err)
	must(t, m.save(func(at *position) { at.floor = 10 }))
	must(t, os.Remove(journalFiles(t, dir)[1]))
	journaltest.WantRecords(t, openLog(t, openStore(t, dir), "/"), 10, 10, large)
}

const (
	victimFolder = "SLUICE_TEST_VICTIM"
	victimSize   = 400_000
	victimKeeps  = 15
)

// TestMain turns the test binary into a writer that prints each confirmed sequence until it is killed.
func TestMain(m *testing.M) {
	dir := os.Getenv(victimFolder)
	if dir == "" {
		m.Run()
		return
	}
	check := func(err error) {
		if err != nil {
			panic(err)
		}
	}
	s, err := Open(dir, quiet)
	check(err)
	l, err := s.Log("/")
	check(err)
	_, last, err := l.Bounds()
	check(err)
	for seq := last + 1; seq < math.MaxInt16; seq++ {
		check(journal.AppendOne(l, seq, journaltest.Content(seq, victimSize)))
		fmt.Println(seq)
		if seq > victimKeeps {
			check(l.Purge(seq - victimKeeps))
		}
	}
}

func TestAKillLosesNothingThatWasConfirmed(t *testing.T) {
	dir := t.TempDir()
	for _, lines := range []int{1, 7, 18, 5, 30} {
		victim := exec.CommandContext(t.Context(), os.Args[0])
		victim.Env = append(os.Environ(), victimFolder+"="+dir)
		victim.Stderr = os.Stderr
		out, err := victim.StdoutPipe()
		must(t, err)
		must(t, victim.Start())
		var confirmed uint64
		for scanner := bufio.NewScanner(out); scanner.Scan(); {
			confirmed, err = strconv.ParseUint(scanner.Text(), 10, 64)
			must(t, err)
			lines--
			if lines == 0 {
				refused(t, dir, "in use by another Sluice process")
				must(t, victim.Process.Kill())
			}
		}
		if err := victim.Wait(); lines > 0 {
			t.Fatalf("the writer ended by itself: %v", err)
		}

		s := openStore(t, dir)
		l := openLog(t, s, "/")
		first, last, err := l.Bounds()
		must(t, err)
		if last < confirmed || last > confirmed+1 || first > 1 && first+victimKeeps > confirmed {
			t.Fatalf("the log holds %d to %d after %d was confirmed", first, last, confirmed)
		}
		journaltest.WantRecords(t, l, first, last, victimSize)
		must(t, s.Close())
	}
}
