package store

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/sluicemq/sluice/gateway/internal/disk"
)

func TestWhatIsSetAsideIsBounded(t *testing.T) {
	m, err := OpenMember(t.TempDir(), "a")
	must(t, err)
	defer m.Close()
	must(t, disk.MakeDurably(m.Replicas()))
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	setAside := func(name string, size int64) {
		now = now.Add(24 * time.Hour)
		path := filepath.Join(m.Replicas(), "file")
		must(t, os.WriteFile(path, nil, 0o600))
		must(t, os.Truncate(path, size))
		_, err := m.SetAside(map[string][]string{name: {path, path + ".missing"}}, now)
		must(t, err)
	}
	want := func(names ...string) {
		t.Helper()
		paths, _ := filepath.Glob(m.folder.path(setAsideDir, "*", "*", "file"))
		for i, path := range paths {
			paths[i] = filepath.Base(filepath.Dir(path))
		}
		if !slices.Equal(paths, names) {
			t.Errorf("it keeps %q, want %q", paths, names)
		}
	}
	for _, name := range []string{"a", "b", "c", "d"} {
		setAside(name, 1)
	}
	want("b", "c", "d")
	must(t, m.DropSetAside(func(name string) bool { return name == "c" }))
	want("b", "d")
	must(t, m.TrimSetAside(now.Add(setAsideLife-time.Hour)))
	want("d")

	free, err := m.Free()
	must(t, err)
	setAside("sparse", free)
	want()
}
