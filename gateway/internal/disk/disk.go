// Package disk changes files so that a crash cannot undo or tear the change, and hides how
// systems differ in that. It knows nothing of what the files hold. It is not API.
package disk

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

// What a hub writes, only its own user can read.
const (
	PrivateDir  = 0o700
	PrivateFile = 0o600
)

// List names what a folder holds, dotfiles aside. A missing folder holds nothing.
func List(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var names []string
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), ".") {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

// Exists tells a missing path from one that cannot be examined.
func Exists(path string) (bool, error) {
	_, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

// WriteDurably replaces a file so that a crash leaves the old content or the new.
func WriteDurably(path string, content []byte) error {
	dir := filepath.Dir(path)
	draft := filepath.Join(dir, "."+filepath.Base(path)+".new")
	err := WriteSynced(draft, os.O_CREATE|os.O_TRUNC, content)
	if err == nil {
		err = os.Rename(draft, path)
	}
	if err != nil {
		_ = os.Remove(draft)
		return err
	}
	return SyncDir(dir)
}

// WriteSynced writes content at the start of a file and syncs the whole file.
func WriteSynced(path string, flags int, content []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|flags, PrivateFile)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err == nil {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}

// MakeDurably is os.MkdirAll with each new name synced.
func MakeDurably(dir string) error {
	parent := filepath.Dir(dir)
	if found, err := Exists(dir); found || err != nil || parent == dir {
		return os.MkdirAll(dir, PrivateDir)
	}
	if err := MakeDurably(parent); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, PrivateDir); err != nil {
		return err
	}
	return SyncDir(parent)
}

// SyncDir makes the names in a folder durable.
func SyncDir(dir string) error {
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(SyncOpenDir(folder), folder.Close())
}

// SyncOpenDir is SyncDir for a folder that is open.
func SyncOpenDir(folder *os.File) error {
	if runtime.GOOS == "windows" {
		return nil // Windows cannot sync a folder.
	}
	return folder.Sync()
}
