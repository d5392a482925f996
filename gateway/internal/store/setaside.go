package store

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/sluicemq/sluice/gateway/internal/disk"
)

const (
	// setAsideDir has a folder for each time that files were replaced, and in that one for each replica.
	setAsideDir = "set-aside"
	maxSetAside = 3
	// setAsideLife is how long they are kept.
	setAsideLife = 7 * 24 * time.Hour
	stampLayout  = "20060102T150405.000Z"
)

// SetAside moves files and folders out of Replicas. They are listed by the name of the replica that they belong to.
// On a volume that has no room for that they are deleted, so call it only when a sound copy is known.
func (m *Member) SetAside(paths map[string][]string, now time.Time) (dir string, err error) {
	dir = m.folder.path(setAsideDir, now.UTC().Format(stampLayout))
	for name, list := range paths {
		for _, path := range list {
			if err := moveAside(path, filepath.Join(dir, name, strings.TrimPrefix(path, m.Replicas()))); err != nil {
				return "", err
			}
		}
	}
	return dir, m.TrimSetAside(now)
}

func moveAside(from, to string) error {
	if found, err := disk.Exists(from); !found {
		return err
	}
	err := disk.MakeDurably(filepath.Dir(to))
	if err == nil {
		err = os.Rename(from, to)
	}
	if errors.Is(err, syscall.ENOSPC) {
		err = os.RemoveAll(from)
	} else if err == nil {
		err = disk.SyncDir(filepath.Dir(to))
	}
	if err != nil {
		return err
	}
	return disk.SyncDir(filepath.Dir(from))
}

// TrimSetAside deletes the oldest of what was set aside until the rest is within bounds.
// That leaves twice its size free, which is room for the copy that replaces it.
func (m *Member) TrimSetAside(now time.Time) error {
	stamps, err := disk.List(m.folder.path(setAsideDir))
	for i := 0; err == nil && i < len(stamps); i++ {
		made, stampErr := time.Parse(stampLayout, stamps[i])
		if stampErr != nil {
			continue // an operator's
		}
		free, freeErr := m.Free()
		if len(stamps)-i <= maxSetAside && now.Sub(made) < setAsideLife && free >= 2*sizeOf(m.folder.path(setAsideDir)) || freeErr != nil {
			return freeErr
		}
		err = os.RemoveAll(m.folder.path(setAsideDir, stamps[i]))
	}
	return err
}

// DropSetAside deletes, durably, what was set aside of the replicas whose names are unwanted.
func (m *Member) DropSetAside(unwanted func(name string) bool) error {
	stamps, err := disk.List(m.folder.path(setAsideDir))
	for _, stamp := range stamps {
		if _, stampErr := time.Parse(stampLayout, stamp); stampErr != nil {
			continue
		}
		dir := m.folder.path(setAsideDir, stamp)
		names, listErr := disk.List(dir)
		err = errors.Join(err, listErr)
		for _, name := range names {
			if unwanted(name) {
				err = errors.Join(err, os.RemoveAll(filepath.Join(dir, name)), disk.SyncDir(dir))
			}
		}
		_ = os.Remove(dir) // if that has left it empty
	}
	return err
}

// Size returns the bytes that the replicas take, and what was set aside of them.
func (m *Member) Size() int64 { return sizeOf(m.Replicas()) + sizeOf(m.folder.path(setAsideDir)) }

// sizeOf leaves out what it cannot read.
func sizeOf(dir string) (size int64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			if info, err := entry.Info(); err == nil {
				size += info.Size()
			}
		}
		return nil
	})
	return size
}
