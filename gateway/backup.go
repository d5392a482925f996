package gateway

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"log/slog"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/journal"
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

// unnamedPart is how much of a journal is read while Hub.mu is held, give or take a record.
const unnamedPart = 16 << 20

// backUpUnnamed copies a virtual host that the configuration no longer names. It writes
// without mu, so that a reader who stalls holds up neither a reload nor a stop.
func (h *Hub) backUpUnnamed(name string, backup *store.Backup) error {
	var first, last uint64
	err := h.withUnnamed(name, func(log journal.Log) (err error) {
		first, last, err = log.Bounds()
		return err
	})
	if err == nil {
		err = backup.Host(name, first, last)
	}
	for next := first; err == nil && next <= last; {
		var records [][]byte
		err = h.withUnnamed(name, func(log journal.Log) (err error) {
			records, err = readPart(log, next, last)
			return err
		})
		for _, record := range records {
			err = cmp.Or(err, backup.Record(next, record))
			next++
		}
	}
	return err
}

// withUnnamed opens a journal that the broker does not have, and keeps a reload from opening it too.
func (h *Hub) withUnnamed(name string, use func(journal.Log) error) error {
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
	return use(log)
}

// readPart returns the records from first on, up to last or to unnamedPart bytes.
func readPart(log journal.Log, first, last uint64) (records [][]byte, err error) {
	size, errEnough := 0, errors.New("enough")
	err = log.Read(first, last, func(_ uint64, record []byte) error {
		records, size = append(records, bytes.Clone(record)), size+len(record)
		if size >= unnamedPart {
			return errEnough
		}
		return nil
	})
	if errors.Is(err, errEnough) {
		return records, nil
	}
	return records, err
}

// CheckBackup reads a backup to its end, and reports whether it is whole.
func CheckBackup(r io.Reader) error { return store.CheckBackup(r) }

// Restore makes a data folder of a backup. The folder must be new or empty, and
// stays so unless the whole backup is sound.
func Restore(r io.Reader, dir string) error {
	return store.Restore(r, dir, slog.New(slog.DiscardHandler))
}
