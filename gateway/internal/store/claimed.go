package store

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"

	"github.com/gofrs/flock"

	"github.com/sluicemq/sluice/gateway/internal/disk"
)

// A Folder is a locked data folder, of a single node or of a member of a cluster.
type Folder struct {
	folder   folder
	lock     *flock.Flock
	hadUsers atomic.Bool
}

// openFolder is for the member of that name or, with none, for a single node.
func openFolder(dir, node string) (*Folder, error) {
	f, lock, err := claim(dir, node)
	if err != nil {
		return nil, err
	}
	hadUsers, err := disk.Exists(f.path(usersFile))
	if err != nil {
		return nil, errors.Join(err, lock.Unlock())
	}
	s := &Folder{folder: f, lock: lock}
	s.hadUsers.Store(hadUsers)
	return s, nil
}

// Close unlocks the folder.
func (s *Folder) Close() error { return s.lock.Unlock() }

// String returns the folder's path.
func (s *Folder) String() string { return string(s.folder) }

// Free reports how many bytes the data folder's volume still offers this process.
func (s *Folder) Free() (int64, error) {
	n, err := disk.Free(string(s.folder))
	if err != nil {
		return 0, fmt.Errorf("measure free space in %s: %w", s.folder, err)
	}
	return n, nil
}

// HadUsers reports whether NoteUsers has ever succeeded on this folder.
func (s *Folder) HadUsers() bool { return s.hadUsers.Load() }

// HadUsers is Folder.HadUsers for a folder that is not open. It is false for one that cannot be read.
func HadUsers(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, usersFile))
	return err == nil
}

// NoteUsers records, durably, that a user has existed here.
func (s *Folder) NoteUsers() error {
	if s.hadUsers.Load() {
		return nil
	}
	if err := disk.WriteDurably(s.folder.path(usersFile), []byte("This hub has had users.\n")); err != nil {
		return err
	}
	s.hadUsers.Store(true)
	return nil
}
