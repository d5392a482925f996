package file

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/acquisition/internal/folder"
	"github.com/sluicemq/sluice/internal/remote"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// withoutLeases opens a folder as a user who does not own its files.
func withoutLeases(t *testing.T, root string) *disk {
	d := newDisk(root)
	d.lease = func(*os.File) writerState { return unknown }
	must(t, d.open())
	t.Cleanup(func() { _ = d.Close() })
	return d
}

// begin writes the start of a file and leaves it open.
func begin(t *testing.T, name string) *os.File {
	t.Helper()
	file, err := os.Create(name)
	must(t, err)
	t.Cleanup(func() { _ = file.Close() })
	_, err = file.WriteString("first")
	must(t, err)
	return file
}

// poll lists and tidies the folder, as a poll does.
func poll(t *testing.T, d *disk) []remote.Entry {
	t.Helper()
	entries, err := d.List(t.Context(), ".")
	must(t, err)
	_, err = d.Tidy()
	must(t, err)
	return entries
}

// contents returns what all the files under root hold, hidden ones too.
func contents(t *testing.T, root string) (all []string) {
	t.Helper()
	must(t, filepath.WalkDir(root, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(name)
		all = append(all, string(content))
		return err
	}))
	slices.Sort(all)
	return all
}

func TestWhatAnUnknownWriterAddsToADeletedFileComesBackAfterARestart(t *testing.T) {
	for _, name := range []string{"a_1 b.csv", strings.Repeat("é", 125) + ".csv"} {
		root := t.TempDir()
		writer, d := begin(t, filepath.Join(root, name)), withoutLeases(t, root)
		must(t, d.Delete(t.Context(), poll(t, d)[0]))
		must(t, d.Flush())
		if left := poll(t, d); len(left) > 0 {
			t.Fatalf("still listed: %+v", left)
		}
		_, err := writer.WriteString(" second")
		must(t, err)
		must(t, os.WriteFile(filepath.Join(root, name), []byte("next"), 0o600))

		d = withoutLeases(t, root)
		poll(t, d)
		entries := poll(t, d)
		if len(entries) != 2 || !slices.Equal(contents(t, root), []string{"first second", "next"}) {
			t.Fatalf("listed %+v, holding %q", entries, contents(t, root))
		}
		for _, entry := range entries {
			if filepath.Ext(entry.Name) != ".csv" {
				t.Errorf("came back as %q", entry.Name)
			}
		}
	}
}

func TestABinIsEmptiedAfterAnHourAndThenRemoved(t *testing.T) {
	root := t.TempDir()
	must(t, begin(t, filepath.Join(root, "a")).Close())
	d := withoutLeases(t, root)
	must(t, d.Delete(t.Context(), poll(t, d)[0]))
	poll(t, d)
	inBin, _ := filepath.Glob(filepath.Join(root, trashDir, "*"))
	if len(inBin) != 1 {
		t.Fatalf("the bin holds %q", inBin)
	}
	b, _ := parseTrashName(filepath.Base(inBin[0]))
	b.since -= int64(trashRetention/time.Second) + 1
	must(t, os.Rename(inBin[0], filepath.Join(root, trashDir, b.name())))
	d.tidyAt = time.Time{}
	poll(t, d)
	if left, _ := os.ReadDir(root); len(left) > 0 {
		t.Fatal(left)
	}
}

func TestAFileThatGrewSinceItWasListedIsNotDeleted(t *testing.T) {
	root := t.TempDir()
	writer, d := begin(t, filepath.Join(root, "a")), withoutLeases(t, root)
	d.lease = func(*os.File) writerState { return closed }
	listed := poll(t, d)[0]
	_, err := writer.WriteString(" second")
	must(t, err)
	if err := d.Delete(t.Context(), listed); !errors.Is(err, folder.ErrChanged) {
		t.Fatalf("got %v", err)
	}
	if content, _ := os.ReadFile(writer.Name()); string(content) != "first second" {
		t.Fatalf("the file holds %q", content)
	}
}

func TestAFileThatACrashLeftUnderItsHiddenNameComesBackIfItGrew(t *testing.T) {
	root := t.TempDir()
	taken := trashedFile{since: time.Now().Unix(), size: 1, base: "a"}
	must(t, begin(t, filepath.Join(root, deletingPrefix+taken.name())).Close())
	d := withoutLeases(t, root)
	if before, after := poll(t, d), poll(t, d); len(before) != 0 || len(after) != 1 || after[0].Name != "a" {
		t.Fatalf("listed %+v, then %+v", before, after)
	}
}
