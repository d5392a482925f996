package command

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// minHeadroom is the least garbage that may gather between collections. A heap of
// many small things, such as bindings, is slow to mark, and gets up to ampleHeadroom more readily.
const minHeadroom, ampleHeadroom = 48 << 20, 192 << 20

// tuneGC sizes the heap by what a collection costs. Go's default lets the
// heap double, but a backlog is bytes with no pointers, which cost nothing to
// collect: doubling those wastes memory, while a small heap is collected far more
// often than it need be. GOGC in the environment turns this off.
func tuneGC() {
	if os.Getenv("GOGC") != "" {
		return
	}
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/total:bytes"}}
	metrics.Read(samples)
	debug.SetGCPercent(gcPercent(samples[0].Value.Uint64(), samples[1].Value.Uint64()))
	// The cleanup runs after the next collection.
	runtime.AddCleanup(new(*byte), func(struct{}) { tuneGC() }, struct{}{})
}

func gcPercent(live, scanned uint64) int {
	// The runtime scales this floor by the percentage, as it does the live heap.
	const smallestHeap = 4 << 20
	return int(100 * max(minHeadroom, scanned, min(3*scanned, ampleHeadroom), live/8) / max(live, smallestHeap))
}
