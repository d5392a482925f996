package main

import (
	"os"

	"golang.org/x/sys/unix"
)

// uncache drops a file from the page cache. It syncs first, since the kernel keeps what is not yet written.
func uncache(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := file.Sync(); err != nil {
		return err
	}
	return unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED)
}
