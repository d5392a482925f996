package store

import (
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/gofrs/flock"

	"github.com/sluicemq/sluice/gateway/internal/disk"
)

// A Folder is a locked data folder, of a single node or of a member of a cluster.
type Folder struct {
	folder folder
	lock   *flock.Flock
	users  atomic.Uint32
}

// openFolder is for the member of that name or, with none, for a single node.
func openFolder(dir, node string) (*Folder, error) {
	f, lock, err := claim(dir, node)
	if err != nil {
		return nil, err
	}
	users, err := f.readUsers()
	if err != nil {
		return nil, errors.Join(err, lock.Unlock())
	}
	s := &Folder{folder: f, lock: lock}
	s.users.Store(uint32(users))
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
