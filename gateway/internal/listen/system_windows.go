package listen

import (
	"math"

	"golang.org/x/sys/windows"
)

const addressInUse = windows.WSAEADDRINUSE

// DescriptorLimit returns how many files and sockets the process may have open.
func DescriptorLimit() int64 { return math.MaxInt32 }
