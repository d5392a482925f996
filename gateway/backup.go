package gateway

import (
	"errors"
	"io"
	"log/slog"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/gateway/internal/store"
)

// Backup writes all that the hub has confirmed, while it goes on serving. Each
// virtual host is as it was at one moment.
func (h *Hub) Backup(w io.Writer) error {
	backup := store.NewBackup(w, h.folder.Users())
	if h.peers != nil {
		return h.backUpCluster(backup)
	}
	for _, name := range h.store.Hosts() {
		start := func(first, last uint64) error { return backup.Host(name, first, last) }
		err := h.broker.Backup(name, start, backup.Record)
		if broker.CodeOf(err) == broker.NotFound {
			err = h.backUpUnnamed(name, backup)
		}
		if err != nil {
			return err
		}
	}
	return backup.Finish()
}

// backUpUnnamed copies a virtual host that the configuration no longer names.
func (h *Hub) backUpUnnamed(name string, backup *store.Backup) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.broker.HasHost(name) {
		return errors.New("a virtual host was added during the backup; make it again")
	}
	log, err := h.store.Log(name)
	if err != nil {
		return err
	}
	defer log.Close()
	first, last, err := log.Bounds()
	if err == nil {
		err = backup.Host(name, first, last)
	}
	if err != nil || last < first {
		return err
	}
	return log.Read(first, last, backup.Record)
}

// CheckBackup reads a backup to its end, and reports whether it is whole.
func CheckBackup(r io.Reader) error { return store.CheckBackup(r) }

// Restore makes a data folder of a backup. The folder must be new or empty, and
// stays so unless the whole backup is sound.
func Restore(r io.Reader, dir string) error {
	return store.Restore(r, dir, slog.New(slog.DiscardHandler))
}
