package metrics

import (
	"fmt"
	"os"
)

// machineMemory returns the memory of a Linux machine, or its container's limit if that is lower.
func machineMemory() (bytes int64, known bool) {
	kibibytes, known := numberIn("/proc/meminfo", "MemTotal: %d kB")
	bytes = kibibytes << 10
	for _, file := range []string{"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"} {
		if limit, limited := numberIn(file, "%d"); limited {
			bytes = min(bytes, limit)
		}
	}
	return bytes, known
}

// numberIn reads the one with which a file starts.
func numberIn(file, format string) (number int64, found bool) {
	text, _ := os.ReadFile(file) // a missing file has no number
	_, err := fmt.Sscanf(string(text), format, &number)
	return number, err == nil
}
