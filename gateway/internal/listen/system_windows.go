package listen

import (
	"math"

	"golang.org/x/sys/windows"
)

const addressInUse = windows.WSAEADDRINUSE

func descriptorLimit() int64 { return math.MaxInt32 }
