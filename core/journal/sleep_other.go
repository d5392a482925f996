//go:build !linux

package journal

import "time"

func sleepBriefly(d time.Duration) { time.Sleep(d) }
