package folder

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/sluicemq/sluice/internal/remote"
)

// Local is a folder of this machine, as an FS. No name leads out of it, not
// even through a link, and whatever a method has done is on disk when it returns.
type Local string

// in opens the folder afresh for each operation, since it may have been moved
// away and made again.
func (l Local) in(operation func(*os.Root) error) error {
	root, err := os.OpenRoot(string(l))
	if err != nil {
		return err
	}
	defer root.Close()
	err = operation(root)
	if err == nil {
		return nil
	}
	// An error that is not the system's is os.Root refusing to leave the folder.
	code, system := errors.AsType[syscall.Errno](err)
	ofName := slices.Contains([]syscall.Errno{syscall.EINVAL, syscall.EILSEQ, syscall.ENAMETOOLONG, syscall.ELOOP}, code)
	if !system || ofName {
		return &remote.Refusal{Err: err, Cause: fs.ErrInvalid}
	}
	return &remote.Refusal{Err: err, Temporary: true}
}

// Stat implements FS.
func (l Local) Stat(_ context.Context, name string) (entry remote.Entry, err error) {
	err = l.in(func(root *os.Root) error {
		info, err := root.Lstat(name)
		if err == nil {
			entry = remote.EntryOf(info)
		}
		return err
	})
	return entry, err
}

// Read implements FS.
func (l Local) Read(_ context.Context, name string, w io.Writer) error {
	return l.in(func(root *os.Root) error {
		file, err := root.Open(name)
		if err != nil {
			return err
		}
		defer file.Close()
		_, err = io.Copy(w, file)
		return err
	})
}

// Write implements FS.
func (l Local) Write(_ context.Context, name string, r io.Reader) error {
	return l.Fill(name, func(w io.Writer) error {
		_, err := io.Copy(w, r)
		return err
	})
}

// Fill is Write for content that is pushed.
func (l Local) Fill(name string, content func(io.Writer) error) error {
	return l.in(func(root *os.Root) error {
		file, err := root.Create(name)
		if err != nil {
			return err
		}
		err = content(file)
		if err == nil {
			err = file.Sync()
		}
		return errors.Join(err, file.Close())
	})
}

// Rename implements FS.
func (l Local) Rename(_ context.Context, from, to string) error {
	return l.in(func(root *os.Root) error {
		if err := root.Rename(from, to); err != nil {
			return err
		}
		return remote.SyncFolder(filepath.Join(string(l), path.Dir(to)))
	})
}

// Remove implements FS.
func (l Local) Remove(_ context.Context, name string) error {
	return l.in(func(root *os.Root) error { return root.Remove(name) })
}

// MkdirAll implements FS.
func (l Local) MkdirAll(_ context.Context, dir string) error {
	var parents []string // of the folders that are missing
	for p := filepath.Join(string(l), dir); p != filepath.Dir(p); p = filepath.Dir(p) {
		if _, err := os.Stat(p); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		parents = append(parents, filepath.Dir(p))
	}
	if err := os.MkdirAll(string(l), 0o777); err != nil {
		return err
	}
	return l.in(func(root *os.Root) error {
		err := root.MkdirAll(dir, 0o777)
		for _, parent := range parents {
			if err == nil {
				err = remote.SyncFolder(parent)
			}
		}
		return err
	})
}

// Close implements FS.
func (Local) Close() error { return nil }

// Check reports why the folder could not be used or made, without making it.
func (l Local) Check() error {
	_, err := os.Stat(string(l) + string(filepath.Separator) + ".") // fails for a file
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
