package hubtest

import (
	"os"
	"path/filepath"
)

// SmallHub returns a program for Hub.Binary that pages out and checkpoints a few hundred messages. It can only serve.
func SmallHub(t T) string {
	t.Helper()
	return Build(t, "./integration/faults/smallhub")
}

// JournalDir is the folder of the default virtual host's journal on a single node.
func (h *Hub) JournalDir() string {
	return filepath.Join(h.DataDir(), "journals", "host-8a5edab282632443219e")
}

// Checkpointed reports whether that folder has a checkpoint, and blocks in its index.
func (h *Hub) Checkpointed() bool {
	for _, name := range []string{"index", "checkpoint"} {
		if info, err := os.Stat(filepath.Join(h.JournalDir(), name)); err != nil || info.Size() == 0 {
			return false
		}
	}
	return true
}
