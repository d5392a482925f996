package store

import (
	"errors"
	"log/slog"
	"os"
	"sync/atomic"

	"github.com/sluicemq/sluice/gateway/internal/disk"
)

// A Member is the locked data folder of a node of a cluster.
type Member struct {
	*Folder
	node   string
	joined atomic.Bool
}

// OpenMember locks the data folder of that node, creating it if need be.
func OpenMember(dir, node string) (*Member, error) {
	f, err := openFolder(dir, node)
	if err != nil {
		return nil, err
	}
	joined, err := disk.Exists(f.folder.path(joinedFile))
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	m := &Member{Folder: f, node: node}
	m.joined.Store(joined)
	return m, nil
}

// Replicas returns the folder that is left to the replicated journals.
func (m *Member) Replicas() string { return m.folder.path(clusterDir) }

// Joined reports whether NoteJoined has ever succeeded on this folder.
func (m *Member) Joined() bool { return m.joined.Load() }

// NoteJoined records, durably, that the folder has been part of a working cluster.
func (m *Member) NoteJoined() error {
	err := disk.WriteDurably(m.folder.path(joinedFile), []byte("This node has been part of a working cluster.\n"))
	m.joined.Store(err == nil)
	return err
}

// RestoredFrom returns the checksum of a backup that the folder holds and has yet to give to a cluster, or nothing.
func (m *Member) RestoredFrom() string { return m.folder.restoredFrom() }

// ReadRestored lends out that backup's journals.
func (m *Member) ReadRestored(log *slog.Logger, read func(*Store) error) error {
	s := &Store{Folder: m.Folder, log: log, hosts: map[string]*host{}}
	err := s.check()
	if err == nil {
		err = read(s)
	}
	return errors.Join(err, s.shut())
}

// DropRestored deletes that backup, once the cluster has it.
func (m *Member) DropRestored() error {
	err := disk.WriteDurably(m.folder.path(formatFile), []byte(formatOf(m.node)+"\n"))
	for _, dir := range []string{journalsDir, marksDir} {
		if err == nil {
			err = os.RemoveAll(m.folder.path(dir))
		}
	}
	if err != nil {
		return err
	}
	return m.folder.forgetRestored()
}
