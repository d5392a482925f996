package store

import (
	"os"

	"golang.org/x/sys/unix"
)

// uncache lets the kernel use again the memory that holds a file. Advice that is not taken costs only time.
func uncache(file *os.File) { _ = unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED) }
