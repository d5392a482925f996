package store

import (
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/journal/journaltest"
)

var quiet = slog.New(slog.DiscardHandler)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got error %v, want one with %q", err, part)
		}
	}
}

func openStore(t testing.TB, dir string) *Store {
	t.Helper()
	s, err := Open(dir, quiet)
	must(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func openLog(t testing.TB, s *Store, vhost string) journal.Log {
	t.Helper()
	l, err := s.Log(vhost)
	must(t, err)
	return l
}

func TestAHostsJournalIsALog(t *testing.T) {
	s := openStore(t, t.TempDir())
	journaltest.Contract(t, func(t *testing.T, name string) journal.Log { return openLog(t, s, name) })
}

func TestAnyNameIsAVirtualHostOfItsOwn(t *testing.T) {
	names := []string{"", "/", "..", "../../x", "a b", "A b", "a.b", "*", ">", "CON", "\x00\r\n", "\xff", "\xfe", "büro", strings.Repeat("n", 1000)}
	dir := t.TempDir()
	s := openStore(t, dir)
	for i, name := range names {
		journaltest.Fill(t, openLog(t, s, name), 1, 1, i)
	}
	must(t, s.Close())
	s = openStore(t, dir)
	if got, want := s.Hosts(), slices.Sorted(slices.Values(names)); !slices.Equal(got, want) {
		t.Fatalf("hosts are %q, want %q", got, want)
	}
	for i, name := range names {
		journaltest.WantRecords(t, openLog(t, s, name), 1, 1, i)
	}
}

func TestABadAppendIsRefusedAndChangesNothing(t *testing.T) {
	l := openLog(t, openStore(t, t.TempDir()), "/")
	journaltest.Fill(t, l, 1, 2, 10)
	wantError(t, journal.AppendOne(l, 2, nil), "the last record is 2")
	wantError(t, journal.AppendOne(l, 4, nil), "the last record is 2")
	wantError(t, journal.AppendOne(l, 3, make([]byte, journal.MaxRecord+1)), "the limit is")
	journaltest.Fill(t, l, 3, 3, 10)
	journaltest.WantRecords(t, l, 1, 3, 10)
}

func TestAJournalHasOneWriter(t *testing.T) {
	s := openStore(t, t.TempDir())
	old := openLog(t, s, "/")
	journaltest.Fill(t, old, 1, 1, 10)
	current := openLog(t, s, "/")
	wantError(t, journal.AppendOne(old, 2, nil), "closed")
	wantError(t, old.Purge(2), "closed")
	journaltest.Fill(t, current, 2, 2, 10)
	must(t, s.Close())
	wantError(t, journal.AppendOne(current, 3, nil), "closed")
	wantError(t, journaltest.Verify(current, 1, 2, 10), "closed")
}

func TestAPurgeReturnsSpaceAndOutlastsAReopening(t *testing.T) {
	const size = 300_000
	dir := t.TempDir()
	s := openStore(t, dir)
	l := openLog(t, s, "/")
	journaltest.Fill(t, l, 1, 40, size)
	wantError(t, l.Purge(42), "the last record is 40")
	must(t, l.Purge(41))
	journaltest.WantRecords(t, l, 41, 40, size)

	must(t, s.Close())
	if left := journalFiles(t, dir); len(left) > 1 {
		t.Fatalf("files left: %q", left)
	}
	l = openLog(t, openStore(t, dir), "/")
	journaltest.WantRecords(t, l, 41, 40, size)
	journaltest.Fill(t, l, 41, 42, size)
	journaltest.WantRecords(t, l, 41, 42, size)
}
