package file

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/fsnotify/fsnotify"
)

// debounce lets a burst of events, such as a long write, cause few listings.
const debounce = 100 * time.Millisecond

// A watcher turns the system's notifications into a hint to poll. Where it
// cannot, the flow's period still finds every file.
type watcher struct {
	log     *slog.Logger
	notify  *fsnotify.Watcher
	changed chan struct{}
	reader  sync.WaitGroup
	warned  bool
}

func newWatcher(log *slog.Logger) *watcher {
	w := &watcher{log: log, changed: make(chan struct{}, 1)}
	var err error
	w.notify, err = fsnotify.NewWatcher()
	if err != nil {
		w.warn(err)
		return w
	}
	w.reader.Go(func() {
		for open := true; open; {
			select {
			case _, open = <-w.notify.Events:
			case _, open = <-w.notify.Errors: // events were lost
			}
			select {
			case w.changed <- struct{}{}:
			default:
			}
		}
	})
	return w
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
	if err := w.notify.Add(dir); err != nil {
		w.warn(err)
	}
}

func (w *watcher) wait(ctx context.Context) {
	select {
	case <-w.changed:
	case <-ctx.Done():
		return
	}
	select {
	case <-time.After(debounce):
	case <-ctx.Done():
	}
	select {
	case <-w.changed: // the coming poll covers it
	default:
	}
}

func (w *watcher) close() {
	if w.notify != nil {
		_ = w.notify.Close()
		w.reader.Wait()
	}
}
