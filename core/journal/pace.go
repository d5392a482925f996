package journal

import "time"

const (
	// longestPause is the most that pacing adds to a confirm.
	longestPause = 200 * time.Microsecond
	// A shorter pause costs more to make than it saves.
	shortestPause = 50 * time.Microsecond
	// Batches of this size already share their sync among enough work.
	fullBatch = 64 << 10
	// crowdMemory is how many batches are paced after the last sign of a crowd.
	crowdMemory = 8
)

// A pacer spaces the syncs of small batches. A steady trickle would otherwise keep
// the disk syncing without a break, for two or three messages each time. That uses
// up the I/O or processor allowance of a virtual machine, whose host then stalls
// it for far longer than any pause here.
//
// A sender that waits for each confirm would only be slowed, so pacing needs a sign
// of one that does not: work that arrived while a sync was under way.
type pacer struct{ crowded int }

// after returns how long to wait after a sync that took so long. size is that
// batch's and the next one's bytes, and overlapped says that someone already waits
// for the next.
func (p *pacer) after(took time.Duration, size int, overlapped bool) time.Duration {
	if p.crowded = max(0, p.crowded-1); overlapped {
		p.crowded = crowdMemory
	}
	pause := min(took/2, longestPause)
	if p.crowded == 0 || size >= fullBatch || pause < shortestPause {
		return 0
	}
	return pause
}
