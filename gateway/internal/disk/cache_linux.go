package disk

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// SyncData is file.Sync, but leaves out what is not needed to read the content back, such as its time.
func SyncData(file *os.File) error {
	for {
		switch err := unix.Fdatasync(int(file.Fd())); {
		case err == nil:
			return nil
		case !errors.Is(err, unix.EINTR):
			return &fs.PathError{Op: "sync", Path: file.Name(), Err: err}
		}
	}
}

// StartWriting sends what has been written on its way to the disk, and does not wait. A failure shows in the next sync.
func StartWriting(file *os.File) {
	_ = unix.SyncFileRange(int(file.Fd()), 0, 0, unix.SYNC_FILE_RANGE_WRITE)
}

// Uncache lets the kernel use again the memory that holds a file. Advice that is not taken costs only time.
func Uncache(file *os.File) { _ = unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED) }

// startReading has the disk begin to read just that much of a file, and does not wait.
func startReading(file *os.File, at, size int64) {
	_ = unix.Fadvise(int(file.Fd()), at, size, unix.FADV_WILLNEED)
}
