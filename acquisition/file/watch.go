package file

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/fsnotify/fsnotify"
)

const (
	// debounce lets a burst of events, such as a long write, cause few polls.
	debounce = 100 * time.Millisecond
	// maxChanged is how many changed names are kept between two polls. After more, the folder is listed.
	maxChanged = 1 << 16
)

// A watcher turns the system's notifications into a hint to poll, and into the names that have changed. Where it
// cannot, the flow's period still finds every file.
type watcher struct {
	log    *slog.Logger
	root   string
	wake   chan struct{}
	warned bool
	// notifiesAll is the function of that name, but for tests.
	notifiesAll func(dir string) bool

	notify *fsnotify.Watcher
	reader sync.WaitGroup
	// partial is set if some folder has changes that are not notified.
	partial bool

	mu      sync.Mutex
	folders map[string]bool // those that are watched
	changed map[string]bool // by path within root
	tooMany bool
	// stale is set once notifications were lost, or a folder has moved and its watch gives the wrong path.
	stale bool
}

func newWatcher(root string, log *slog.Logger) *watcher {
	w := &watcher{log: log, root: root, wake: make(chan struct{}, 1), notifiesAll: notifiesAll}
	w.start()
	return w
}

func (w *watcher) start() {
	w.mu.Lock()
	w.folders, w.changed, w.stale = map[string]bool{}, map[string]bool{}, false
	w.mu.Unlock()
	notify, err := fsnotify.NewWatcher()
	w.notify, w.partial = notify, err != nil
	if err != nil {
		w.warn(err)
		return
	}
	w.reader.Go(func() { w.read(notify) })
}

func (w *watcher) read(notify *fsnotify.Watcher) {
	for {
		select {
		case event, open := <-notify.Events:
			if !open {
				return
			}
			w.note(event)
		case _, open := <-notify.Errors: // events were lost
			if !open {
				return
			}
			w.markStale()
		}
		select {
		case w.wake <- struct{}{}:
		default:
		}
	}
}

func (w *watcher) note(event fsnotify.Event) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch name, err := filepath.Rel(w.root, event.Name); {
	case err != nil:
		w.stale = true
	case w.folders[filepath.Clean(event.Name)]:
		w.stale = w.stale || event.Has(fsnotify.Create|fsnotify.Remove|fsnotify.Rename)
	default:
		w.noteName(filepath.ToSlash(name))
	}
}

// noteName needs mu.
func (w *watcher) noteName(name string) {
	if len(w.changed) < maxChanged {
		w.changed[name] = true
	} else {
		w.tooMany = true
	}
}

func (w *watcher) markStale() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stale = true
}

// takeChanged is folder.Notifier's Changed. A stale watcher starts afresh, and the listing that follows adds the folders again.
func (w *watcher) takeChanged() (names []string, complete bool) {
	w.mu.Lock()
	changed, stale, tooMany := w.changed, w.stale, w.tooMany
	w.changed, w.tooMany = map[string]bool{}, false
	w.mu.Unlock()
	if stale {
		w.close()
		w.start()
	}
	return slices.Collect(maps.Keys(changed)), !stale && !tooMany && !w.partial
}

func (w *watcher) warn(err error) {
	if !w.warned {
		w.warned = true
		w.log.Warn("folder notifications are not available; polling only", "error", err)
	}
}

func (w *watcher) add(dir string) {
	if w.notify == nil {
		return
	}
	w.mu.Lock()
	w.folders[dir] = true
	w.mu.Unlock()
	switch err := w.notify.Add(dir); {
	case errors.Is(err, fs.ErrNotExist): // it has just gone
		w.markStale()
	case err != nil:
		w.partial = true
		w.warn(err)
	case !w.notifiesAll(dir):
		w.partial = true
	}
}

func (w *watcher) wait(ctx context.Context) {
	select {
	case <-w.wake:
	case <-ctx.Done():
		return
	}
	select {
	case <-time.After(debounce):
	case <-ctx.Done():
	}
	select {
	case <-w.wake: // the coming poll covers it
	default:
	}
}

func (w *watcher) close() {
	if w.notify != nil {
		_ = w.notify.Close()
		w.reader.Wait()
	}
}
