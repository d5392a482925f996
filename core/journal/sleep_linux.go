package journal

import (
	"syscall"
	"time"
)

// sleepBriefly goes round the runtime, whose timers an idle Linux process sees
// only once a millisecond. A signal may cut it short, which does no harm.
func sleepBriefly(d time.Duration) {
	pause := syscall.NsecToTimespec(int64(d))
	_ = syscall.Nanosleep(&pause, nil)
}
