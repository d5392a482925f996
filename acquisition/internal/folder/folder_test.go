package folder_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluicemq/sluice/acquisition/sourcetest"
	"github.com/sluicemq/sluice/core/flow"
	"github.com/sluicemq/sluice/internal/remote/remotetest"
)

func everywhere(t *testing.T, test func(*testing.T, *place)) {
	t.Parallel()
	for name, open := range places {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, open(t))
		})
	}
}

// expect takes exactly these files from the target, in any order.
func expect(t *testing.T, harness *sourcetest.Harness, paths ...string) {
	t.Helper()
	harness.Poll()
	var got []string
	for _, m := range harness.Receive(len(paths)) {
		got = append(got, sourcetest.Property(m, "file_path"))
	}
	slices.Sort(got)
	if !slices.Equal(got, paths) {
		t.Fatalf("got %q, want %q", got, paths)
	}
	harness.ExpectNoMore()
}

func TestPatternsAndRecursion(t *testing.T) {
	everywhere(t, func(t *testing.T, p *place) {
		p.settings.Pattern, p.settings.Exclude, p.settings.Recursive = []string{"*.csv", "a/*.txt"}, []string{"old", "~*"}, true
		for _, name := range []string{"*.csv", "[é] 1.csv", "a/b/c.csv", "a/d.txt", "e.txt", ".f.csv", ".git/g.csv", "old/h.csv", "~i.csv"} {
			p.write(name, name)
		}
		expect(t, p.start(), "*.csv", "[é] 1.csv", "a/b/c.csv", "a/d.txt")
	})
}

func TestGlobsIgnoreCaseOutsideBrackets(t *testing.T) {
	everywhere(t, func(t *testing.T, p *place) {
		p.settings.Pattern, p.settings.Exclude, p.settings.Recursive = []string{"*.pdf", "été/[a]?", `\b*`}, []string{"draft*"}, true
		for _, name := range []string{"SCAN.PDF", "x.Pdf", "DRAFT.PDF", "Drafts/c.pdf", "ÉTÉ/a1", "ÉTÉ/A2", "b3", "B4"} {
			p.write(name, name)
		}
		expect(t, p.start(), "SCAN.PDF", "b3", "x.Pdf", "ÉTÉ/a1")
	})
}

func TestMessageDescribesTheFileAndOldestComesFirst(t *testing.T) {
	everywhere(t, func(t *testing.T, p *place) {
		p.write("a.pdf", "\x00\r\n\xff")
		p.write("empty", "")
		must(t, os.Chtimes(filepath.Join(p.dir, "empty"), time.Time{}, time.Now().AddDate(-1, 0, 0)))
		got := p.start().Receive(2)
		if sourcetest.Property(got[0], "file_name") != "empty" || len(got[0].Body) != 0 {
			t.Errorf("first: %+v", got[0])
		}
		if m := got[1]; string(m.Body) != "\x00\r\n\xff" || sourcetest.Property(m, "file_size") != "4" || m.ContentType != "application/pdf" {
			t.Errorf("second: %+v", m)
		}
	})
}

func TestNewFileUnderAnOldNameIsNew(t *testing.T) {
	everywhere(t, func(t *testing.T, p *place) {
		p.write("a", "one")
		harness := p.start()
		expect(t, harness, "a")
		// The size is the same, and so is the minute that an FTP listing shows.
		name := filepath.Join(p.dir, "a")
		info, err := os.Stat(name)
		must(t, err)
		must(t, os.Chtimes(name, time.Time{}, time.Unix(info.ModTime().Unix()^1, 0)))
		expect(t, harness, "a")
	})
}

func TestSameFileSentAgainIsTakenAgainAndMovedBesideTheFirst(t *testing.T) {
	everywhere(t, func(t *testing.T, p *place) {
		p.settings.After, p.settings.Recursive = "move", true
		p.moveTo("done")
		harness := p.start()
		for n := 1; n <= 3; n++ {
			harness.Flow.Stop()
			p.write("sub/a.txt", "same")
			must(t, os.Chtimes(filepath.Join(p.dir, "sub/a.txt"), time.Time{}, time.Unix(1e9, 0)))
			harness.Flow.Start()
			expect(t, harness, "sub/a.txt")
			if moved := p.files("done/sub/a*.txt"); len(moved) != n {
				t.Fatalf("after %d files: %q", n, moved)
			}
		}
	})
}

func TestSettleWaitsEvenForAFileWithAnOldTime(t *testing.T) {
	everywhere(t, func(t *testing.T, p *place) {
		p.settings.Settle, p.config.Common().Every = 300*time.Millisecond, new(time.Hour)
		p.write("a", "half")
		must(t, os.Chtimes(filepath.Join(p.dir, "a"), time.Time{}, time.Unix(1e9, 0)))
		began := time.Now()
		m := p.start().Receive(1)[0]
		if waited := m.Received.Sub(began); waited < p.settings.Settle-time.Millisecond {
			t.Fatalf("taken after %v", waited)
		}
	})
}

func TestMarkerReleasesAFileAndGoesWithIt(t *testing.T) {
	everywhere(t, func(t *testing.T, p *place) {
		p.settings.Marker, p.settings.Settle, p.settings.After = ".done", time.Hour, "delete"
		p.write("a.csv", "a")
		p.write("b.csv", "b")
		p.write("b.csv.done", "")
		must(t, os.Chtimes(filepath.Join(p.dir, "b.csv.done"), time.Time{}, time.Unix(1e9, 0)))
		harness := p.start()
		harness.ExpectNoMore()
		p.write("a.csv.done", "")
		expect(t, harness, "a.csv")
		if left := p.files("a*"); len(left) > 0 {
			t.Fatal(left)
		}
	})
}

func TestNotificationsFindFilesBetweenPolls(t *testing.T) {
	p := local(t)
	p.settings.Recursive = true
	p.config.Common().Every, p.config.Common().Continuous = new(time.Hour), new(true)
	harness := p.start()
	harness.Poll()
	for _, name := range []string{"a", "new/b", "new/c"} {
		p.write(name, "")
		harness.Receive(1)
	}
}

func TestLinkOutOfTheFolderIsSetAside(t *testing.T) {
	p := local(t)
	p.write("../outside", "private")
	p.write(".inside", "public")
	must(t, os.Symlink("../outside", filepath.Join(p.dir, "out")))
	must(t, os.Symlink(".inside", filepath.Join(p.dir, "in")))
	harness := p.start()
	expect(t, harness, "in")
	if s := harness.Flow.Status(); s.SetAside != 1 || !strings.Contains(s.Error, "out") {
		t.Fatalf("%+v", s)
	}
}

func TestRefusedFilesBlockNothingAndAreTriedAgain(t *testing.T) {
	t.Parallel()
	var mended atomic.Bool
	p := overFTP(remotetest.FTPOptions{Refuse: func(command, name string) string {
		if mended.Load() {
			return ""
		}
		return map[string]string{
			"RETR /a": "550 Permission denied", "RETR /b": "426 Transfer aborted", "DELE /c": "550 Read only", "CWD /d": "550 No",
		}[command+" "+name]
	}})(t)
	p.settings.After, p.settings.Recursive = "delete", true
	for _, name := range []string{"a", "b", "c", "d/e", "f"} {
		p.write(name, name)
	}
	harness := p.start()
	expect(t, harness, "c", "f")
	if s := harness.Flow.Status(); s.SetAside != 4 || !strings.Contains(s.Error, "Permission denied") {
		t.Fatalf("%+v", s)
	}
	mended.Store(true)
	expect(t, harness, "a", "b", "d/e")
	harness.Await("a clean status", func(s flow.Status) bool { return s.Healthy && len(p.files("[abc]")) == 0 })
}

func TestFileReplacedAfterItsDownloadIsNotDeletedUnseen(t *testing.T) {
	t.Parallel()
	var p *place
	var replaced atomic.Bool
	p = overFTP(remotetest.FTPOptions{Refuse: func(command, name string) string {
		if command == "RETR" && name == "/b" && !replaced.Swap(true) {
			p.write("a", "the second")
		}
		return ""
	}})(t)
	p.settings.After = "delete"
	p.write("a", "first")
	p.write("b", "")
	harness := p.start()
	harness.Poll()
	if got := harness.Receive(3); string(got[0].Body) != "first" || string(got[2].Body) != "the second" {
		t.Fatalf("%q, then %q", got[0].Body, got[2].Body)
	}
}

func TestServerWithOnlyListingsWorks(t *testing.T) {
	t.Parallel()
	p := overFTP(remotetest.FTPOptions{Refuse: func(command, _ string) string {
		return map[string]string{"FEAT": "500 What", "SIZE": "500 What", "MDTM": "500 What"}[command]
	}})(t)
	p.settings.After = "delete"
	p.write("a", "a")
	expect(t, p.start(), "a")
	if left := p.files("*"); len(left) > 0 {
		t.Fatal(left)
	}
}

func TestAKeptFileThatIsOutOfSightForAWhileIsNotTakenAgain(t *testing.T) {
	t.Parallel()
	var hidden atomic.Bool
	p := overFTP(remotetest.FTPOptions{Refuse: func(command, name string) string {
		if line := command + " " + name; hidden.Load() && (line == "MDTM /a" || line == "CWD /d") {
			return "550 Not now"
		}
		return ""
	}})(t)
	p.settings.Recursive = true
	write := func(name string) {
		// A poll must not see it before it has its time.
		p.write(".new", name)
		must(t, os.Chtimes(filepath.Join(p.dir, ".new"), time.Time{}, time.Unix(1e9, 0)))
		must(t, os.Rename(filepath.Join(p.dir, ".new"), filepath.Join(p.dir, name)))
	}
	p.write("d/e", "")
	write("a")
	write("ab")
	harness := p.start()
	expect(t, harness, "a", "ab", "d/e")

	// Neither keeps the key of a file that has really gone.
	hidden.Store(true)
	must(t, os.Remove(filepath.Join(p.dir, "ab")))
	harness.Poll()
	if harness.Flow.Status().SetAside != 2 {
		t.Fatalf("%+v", harness.Flow.Status())
	}
	write("ab")
	hidden.Store(false)
	expect(t, harness, "ab")
}
