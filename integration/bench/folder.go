package main

import (
	"errors"
	"io/fs"
	"path/filepath"
)

// folderSize leaves out the files that go while it looks.
func folderSize(dir string) (bytes float64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil {
			if info, err := entry.Info(); err == nil {
				bytes += float64(info.Size())
			}
		}
		return nil
	})
	return bytes
}

// chill drops the brokers' own files from the page cache, so that they must read the disk.
func chill(t *trial, servers ...server) {
	for _, s := range servers {
		t.check(filepath.WalkDir(s.DataDir(), func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() {
				err = uncache(path)
			}
			if errors.Is(err, fs.ErrNotExist) {
				return nil // the broker has deleted it meanwhile
			}
			return err
		}))
	}
}
