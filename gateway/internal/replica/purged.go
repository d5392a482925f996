package replica

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/sluicemq/sluice/gateway/internal/disk"
)

// A stream's records are synced only with a snapshot. If a purge then deletes all of those, a power cut can leave the
// stream with no record at all. Nothing is lost, since Raft's log has the later ones. But JetStream finds the stream behind
// its snapshot, and will not stand for election until a leader has sent it the purged records. That can strike every node at once.

// indexFile is JetStream's summary of a folder of blocks, which it writes again if it is missing.
const indexFile = "index.db"

// NotePurged tells JetStream that such a stream had come as far as its snapshot. Storage must be stopped.
func (r *Replica) NotePurged(v Inspection) error {
	for _, f := range v.findings {
		if f.purgedEnd == 0 || f.lost > lostSettings {
			continue
		}
		// A replica that has no folder yet is copied in any case.
		if err := streamFiles(r.Replicas(), f.stream).noteDeleted(f.purgedEnd); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("note the purge in the replica of virtual host %q: %w", f.mark.VHost, err)
		}
	}
	return nil
}

// noteDeleted adds a block which says only that the record seq has been deleted.
func (s fileStore) noteDeleted(seq uint64) error {
	paths, err := s.blocks()
	if err != nil {
		return err
	}
	dir, newest := s.blocksDir(), 0
	if len(paths) > 0 {
		last := paths[len(paths)-1]
		dir = filepath.Dir(last)
		newest, _ = blockNumber(filepath.Base(last))
	}
	if err := os.Remove(filepath.Join(dir, indexFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	path := blockPath(dir, newest+1)
	return disk.WriteDurably(path, deletionNote(seq, blockChecksum(s.name, path)))
}
