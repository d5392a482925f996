// Package indexfile keeps a journal's index and checkpoint in a folder. It knows nothing of what they
// hold. Neither file, nor the folder, is made before there is something to put in it. It is not API.
package indexfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/gateway/internal/disk"
)

// The names of the files.
const (
	Index      = "index"
	Checkpoint = "checkpoint"
)

// Files implements journal.IndexFiles. It is safe for concurrent use.
type Files struct {
	dir string

	using sync.RWMutex // held shared through each call, so that nothing lands after Close
	mu    sync.Mutex
	index *os.File
	ended bool
}

// In returns the files of a folder. Only one Files may be open on it.
func In(dir string) *Files { return &Files{dir: dir} }

// withIndex calls use with the index, unless there is none and create is false.
func (f *Files) withIndex(create bool, use func(*os.File) error) error {
	f.using.RLock()
	defer f.using.RUnlock()
	index, err := f.open(create)
	if err != nil {
		return err
	}
	return use(index)
}

func (f *Files) open(create bool) (_ *os.File, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.ended {
		return nil, journal.ErrClosed
	}
	if f.index != nil {
		return f.index, nil
	}
	flags := os.O_RDWR
	if create {
		flags, err = flags|os.O_CREATE, os.MkdirAll(f.dir, disk.PrivateDir)
	}
	if err == nil {
		f.index, err = os.OpenFile(filepath.Join(f.dir, Index), flags, disk.PrivateFile)
	}
	return f.index, err
}

// ReadAt reads from the index.
func (f *Files) ReadAt(into []byte, at int64) (n int, err error) {
	err = f.withIndex(false, func(index *os.File) (err error) {
		n, err = index.ReadAt(into, at)
		return err
	})
	return n, err
}

// WriteAt writes to the index.
func (f *Files) WriteAt(data []byte, at int64) (n int, err error) {
	err = f.withIndex(true, func(index *os.File) (err error) {
		n, err = index.WriteAt(data, at)
		return err
	})
	return n, err
}

// Truncate sets the index's length.
func (f *Files) Truncate(size int64) error {
	return ignoreMissing(f.withIndex(size > 0, func(index *os.File) error { return index.Truncate(size) }))
}

// Checkpoint returns the checkpoint, or nil if there is none.
func (f *Files) Checkpoint() ([]byte, error) {
	data, err := os.ReadFile(filepath.Join(f.dir, Checkpoint))
	return data, ignoreMissing(err)
}

// SetCheckpoint syncs the index, and then replaces the checkpoint. With nil it removes that.
func (f *Files) SetCheckpoint(data []byte) error {
	path := filepath.Join(f.dir, Checkpoint)
	if data != nil {
		return f.withIndex(true, func(index *os.File) error {
			if err := disk.SyncData(index); err != nil {
				return err
			}
			return disk.WriteDurably(path, data)
		})
	}
	f.using.RLock()
	defer f.using.RUnlock()
	if f.ended {
		return journal.ErrClosed
	}
	if err := os.Remove(path); err != nil {
		return ignoreMissing(err)
	}
	return disk.SyncDir(f.dir)
}

// Close waits for the calls under way. Later ones fail.
func (f *Files) Close() error {
	f.using.Lock()
	defer f.using.Unlock()
	index := f.index
	f.index, f.ended = nil, true
	if index == nil {
		return nil
	}
	return index.Close()
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
