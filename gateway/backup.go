package gateway

import (
	"io"
	"log/slog"

	"github.com/sluicemq/sluice/gateway/internal/store"
)

// Backup writes all that the hub has confirmed, while it goes on serving. Each
// virtual host is as it was at one moment.
func (h *Hub) Backup(w io.Writer) error { return h.data.Backup(w) }

// CheckBackup reads a backup to its end, and reports whether it is whole.
func CheckBackup(r io.Reader) error { return store.CheckBackup(r) }

// Restore makes a data folder of a backup. The folder must be new or empty, and
// stays so unless the whole backup is sound.
func Restore(r io.Reader, dir string) error {
	return store.Restore(r, dir, slog.New(slog.DiscardHandler))
}
