package segment

import (
	"context"
	"errors"
	"os"

	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/gateway/internal/disk"
)

// Margin implements journal.Log. A file that has this much takes no further append.
func (l *Log) Margin() int { return fileSize }

// Erase implements journal.Log. It deletes the spares, and cuts what a reused file has left of its past.
func (l *Log) Erase(context.Context) error {
	l.tidying.Lock()
	defer l.tidying.Unlock()
	if l.closed.Load() {
		return journal.ErrClosed
	}
	err := l.giveBack(0)
	// Dead files that could not be deleted earlier are no longer known, so the folder is asked.
	first, _, _ := l.Bounds()
	_, dead, listErr := list(l.dir, first)
	for _, n := range dead {
		err = errors.Join(err, os.Remove(n.in(l.dir)))
	}
	return errors.Join(err, listErr, disk.SyncOpenDir(l.folder))
}
