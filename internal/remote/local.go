package remote

import (
	"errors"
	"io/fs"
	"os"
	"runtime"
	"syscall"
)

// EntryOf describes a file or a folder.
func EntryOf(info fs.FileInfo) Entry {
	return Entry{Name: info.Name(), Dir: info.IsDir(), Size: info.Size(), Time: info.ModTime()}
}

// SyncFolder puts the names in a local folder on disk. It succeeds where that cannot
// be asked for: on Windows, on some network mounts, and in a drop box that may be
// written but not opened.
func SyncFolder(dir string) error {
	if runtime.GOOS == "windows" {
		return nil
	}
	folder, err := os.Open(dir)
	if errors.Is(err, fs.ErrPermission) {
		return nil
	} else if err != nil {
		return err
	}
	defer folder.Close()
	if err := folder.Sync(); !errors.Is(err, syscall.EINVAL) && !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	return nil
}
