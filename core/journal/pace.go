package journal

import "time"

const (
	// streamPeriod is the most that a stream's pause stretches the time from one sync to the next to.
	streamPeriod = 500 * time.Microsecond
	// concurrentPause is the most that pacing adds to the confirms of senders that wait for each.
	concurrentPause = 200 * time.Microsecond
	// A shorter pause costs more to make than it saves.
	shortestPause = 50 * time.Microsecond
	// Batches of this size already share their sync among enough work.
	fullBatch = 64 << 10
	// pacedBatches is how many batches are paced after the last sign of concurrent or streaming senders.
	pacedBatches = 8
)

// A pacer spaces the syncs of small batches. A steady trickle would otherwise keep
// the disk syncing without a break, for a message or two each time. That uses
// up the I/O or processor allowance of a virtual machine, whose host then stalls
// it for far longer than any pause here.
//
// A lone sender that waits for each confirm would only be slowed. So a short pause needs
// concurrent senders: work that arrived while a sync was under way. A longer one needs a stream: a
// sender that goes on without waiting.
type pacer struct{ concurrent, streaming int }

// Streaming says that a sender has added a message while its last was not yet synced.
func (j *Journal) Streaming() { j.pacer.streaming = pacedBatches + 1 }

// after returns how long to wait after a sync that took so long. size is that
// batch's and the next one's bytes, and overlapped says that someone already waits
// for the next.
func (p *pacer) after(took time.Duration, size int, overlapped bool) (pause time.Duration) {
	p.concurrent, p.streaming = max(0, p.concurrent-1), max(0, p.streaming-1)
	if overlapped {
		p.concurrent = pacedBatches
	}
	if p.concurrent > 0 {
		pause = min(took/2, concurrentPause)
	}
	if p.streaming > 0 {
		pause = max(pause, min(streamPeriod-took, took)) // never pause for longer than the sync took
	}
	if size >= fullBatch || pause < shortestPause {
		return 0
	}
	return pause
}
