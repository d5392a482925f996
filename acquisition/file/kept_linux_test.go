package file

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/sluicemq/sluice/acquisition"
	"github.com/sluicemq/sluice/acquisition/internal/folder"
	"github.com/sluicemq/sluice/acquisition/sourcetest"
	"github.com/sluicemq/sluice/core/flow"
	"github.com/sluicemq/sluice/core/policy"
)

// A keptFolder is a flow that polls often, and keeps its files. Unless a test says otherwise, no listing ever falls due.
type keptFolder struct {
	Config
	*sourcetest.Harness
	t             *testing.T
	dir, outside  string
	relistPerFile time.Duration
	remote        bool
	listings      atomic.Int64 // of the top folder
	watcher       atomic.Pointer[watcher]
}

func newKeptFolder(t *testing.T) *keptFolder {
	t.Parallel()
	k := &keptFolder{t: t, dir: filepath.Join(t.TempDir(), "in"), outside: t.TempDir(), relistPerFile: time.Hour}
	k.URL, k.Every, k.Continuous, k.Recursive = "file:"+k.dir, new(10*time.Millisecond), new(true), true
	k.Harness = sourcetest.NewHarness(t, Scheme(), &keptConfig{&k.Config, k}, policy.Config{})
	k.write("first", "1")
	return k
}

type keptConfig struct {
	*Config
	folder *keptFolder
}

func (c *keptConfig) NewSource(env acquisition.Env) (acquisition.Source, error) {
	made, err := c.Config.NewSource(env)
	if err != nil || !env.Continuous {
		return made, err
	}
	s, k := made.(*source), c.folder
	s.RelistPerFile, s.watcher.notifiesAll = k.relistPerFile, func(string) bool { return !k.remote }
	s.disk.beforeList = func(dir string) {
		if dir == k.dir {
			k.listings.Add(1)
		}
		s.watcher.add(dir)
	}
	k.watcher.Store(s.watcher)
	return s, nil
}

func (k *keptFolder) path(name string) string { return filepath.Join(k.dir, name) }

// write makes a file appear whole, always with the same time.
func (k *keptFolder) write(name, content string) {
	k.t.Helper()
	temporary := filepath.Join(k.outside, "new")
	must(k.t, os.MkdirAll(filepath.Dir(k.path(name)), 0o750))
	must(k.t, os.WriteFile(temporary, []byte(content), 0o600))
	must(k.t, os.Chtimes(temporary, time.Unix(1e9, 0), time.Unix(1e9, 0)))
	must(k.t, os.Rename(temporary, k.path(name)))
}

// changeUnnoticed adds to the first file through a link outside the folder, of which no notification tells.
func (k *keptFolder) changeUnnoticed() {
	k.t.Helper()
	file, err := os.OpenFile(filepath.Join(k.outside, "link"), os.O_WRONLY|os.O_APPEND, 0)
	must(k.t, err)
	_, err = file.WriteString("2")
	must(k.t, err)
	must(k.t, file.Close())
}

func (k *keptFolder) start() {
	k.t.Helper()
	must(k.t, os.Link(k.path("first"), filepath.Join(k.outside, "link")))
	k.Start()
	k.expect("first=1")
}

// expect takes exactly these files, each as path=content, once the flow has polled again by itself.
func (k *keptFolder) expect(want ...string) {
	k.t.Helper()
	var got []string
	for _, m := range k.Receive(len(want)) {
		got = append(got, sourcetest.Property(m, "file_path")+"="+string(m.Body))
	}
	polls := k.Flow.Status().Polls
	k.Await("two more polls", func(s flow.Status) bool { return s.Polls >= polls+2 })
	slices.Sort(got)
	if !slices.Equal(got, want) || k.Waiting() > 0 {
		k.t.Fatalf("got %q and %d more, want %q", got, k.Waiting(), want)
	}
}

func (k *keptFolder) expectOneListing() {
	k.t.Helper()
	if n := k.listings.Load(); n != 1 {
		k.t.Errorf("the folder was listed %d times", n)
	}
}

func TestChangesBesideKeptFilesAreTakenWithoutAListing(t *testing.T) {
	k := newKeptFolder(t)
	k.Settle = 30 * time.Millisecond
	k.start()
	k.write("new", "a")
	k.write("day/1/deep", "b")
	k.write(".hidden/x", "c")
	k.expect("day/1/deep=b", "new=a")
	k.write("day/1/deep", "changed")
	must(t, os.Rename(k.path("new"), k.path("renamed")))
	k.expect("day/1/deep=changed", "renamed=a")
	k.write("new", "z") // with the size and the time of the one that has gone
	k.expect("new=z")
	k.expectOneListing()
}

func TestAMarkerAndAFileThatIsSetAsideNeedNoListing(t *testing.T) {
	k := newKeptFolder(t)
	k.Marker = ".done"
	k.write("first.done", "")
	k.start()
	k.write("late", "a")
	must(t, os.Symlink(filepath.Join(k.outside, "link"), k.path("escape")))
	k.Await("the link to be set aside", func(s flow.Status) bool { return s.SetAside > 0 })
	k.expect()
	k.write("late.done", "")
	k.expect("late=a")
	if k.Flow.Status().SetAside == 0 {
		t.Error("the link has left the status")
	}
	must(t, os.Remove(k.path("escape")))
	k.Await("the status to clear", func(s flow.Status) bool { return s.SetAside == 0 })
	k.expectOneListing()
}

func TestAChangeWithNoNotificationIsStillTaken(t *testing.T) {
	for name, c := range map[string]struct{ before, after func(*keptFolder) }{
		"when a listing falls due": {before: func(k *keptFolder) { k.relistPerFile = folder.RelistPerFile }},
		"on a network file system": {before: func(k *keptFolder) { k.remote = true }},
		"when an operator asks":    {after: func(k *keptFolder) { k.Poll() }},
		"after an overflow":        {after: func(k *keptFolder) { k.watcher.Load().notify.Errors <- fsnotify.ErrEventOverflow }},
		"after a restart":          {after: func(k *keptFolder) { k.Flow.Stop(); k.Start() }},
		"after too many changes": {after: func(k *keptFolder) {
			w := k.watcher.Load()
			w.mu.Lock()
			defer w.mu.Unlock()
			for n := range maxChanged + 1 {
				w.noteName(fmt.Sprint(n))
			}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			k := newKeptFolder(t)
			if c.before != nil {
				c.before(k)
			}
			k.start()
			k.changeUnnoticed()
			if c.after != nil {
				c.after(k)
			}
			k.expect("first=12")
		})
	}
}

func TestFoldersThatMoveAreWatchedUnderTheirNewNames(t *testing.T) {
	k := newKeptFolder(t)
	k.start()
	k.write("a/b/old", "x")
	k.expect("a/b/old=x")
	must(t, os.Rename(k.path("a"), k.path("c")))
	k.expect("c/b/old=x")
	k.write("c/b/new", "y")
	k.expect("c/b/new=y")
}

func TestAFolderThatALinkNowLeadsToIsListed(t *testing.T) {
	k := newKeptFolder(t)
	old, next := k.dir+".1", k.dir+".2"
	must(t, os.Rename(k.dir, old))
	must(t, os.Symlink(old, k.dir))
	k.start()
	must(t, os.Mkdir(next, 0o750))
	must(t, os.WriteFile(filepath.Join(next, "there"), []byte("x"), 0o600))
	must(t, os.Symlink(next, k.dir+".new"))
	must(t, os.Rename(k.dir+".new", k.dir))
	k.expect("there=x")
	k.write("later", "y")
	k.expect("later=y")
}
