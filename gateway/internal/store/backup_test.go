package store

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/sluicemq/sluice/core/journal"
)

// sampleBackup has a journal whose prefix has been purged, and one that is empty.
func sampleBackup(t *testing.T) []byte {
	var file bytes.Buffer
	b := NewBackup(&file, true)
	for _, err := range []error{b.Host("/", 7000, 7001), b.Record(7000, []byte("a")), b.Record(7001, []byte("b")), b.Host("new", 1, 0), b.Finish()} {
		if err != nil {
			t.Fatal(err)
		}
	}
	return file.Bytes()
}

func TestARestoredJournalKeepsItsNumbers(t *testing.T) {
	dir, quiet := filepath.Join(t.TempDir(), "data"), slog.New(slog.DiscardHandler)
	if err := Restore(bytes.NewReader(sampleBackup(t)), dir, quiet); err != nil {
		t.Fatal(err)
	}
	s, err := Open(dir, quiet)
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	log, err := s.Log("/")
	if err == nil {
		err = journal.AppendOne(log, 7002, []byte("c"))
	}
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	first, last, _ := log.Bounds()
	err = log.Read(first, last, func(seq uint64, record []byte) error {
		got = append(got, fmt.Sprintf("%d %s", seq, record))
		return nil
	})
	if err != nil || !slices.Equal(got, []string{"7000 a", "7001 b", "7002 c"}) || !s.HadUsers() || len(s.Hosts()) != 2 {
		t.Errorf("got %q, %v; users %v, hosts %q", got, err, s.HadUsers(), s.Hosts())
	}
	if err := log.Purge(7002); err != nil {
		t.Error(err)
	}
}

func TestEveryCutAndEveryFlippedByteOfABackupIsFound(t *testing.T) {
	whole := sampleBackup(t)
	for i := range whole {
		flipped := slices.Clone(whole)
		flipped[i] ^= 1
		if CheckBackup(bytes.NewReader(whole[:i])) == nil || CheckBackup(bytes.NewReader(flipped)) == nil {
			t.Errorf("damage at byte %d passes", i)
		}
	}
	dir := t.TempDir()
	err := Restore(bytes.NewReader(whole[:len(whole)-1]), dir, slog.New(slog.DiscardHandler))
	if left, _ := os.ReadDir(dir); err == nil || len(left) > 0 {
		t.Errorf("a cut backup gives %v, and leaves %v", err, left)
	}
}
