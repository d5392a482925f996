//go:build unix

package listen

import (
	"math"
	"syscall"
)

const addressInUse = syscall.EADDRINUSE

// DescriptorLimit returns how many files and sockets the process may have open.
func DescriptorLimit() int64 {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return math.MaxInt32
	}
	return int64(min(limit.Cur, math.MaxInt32))
}
