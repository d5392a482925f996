package command

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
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

const (
	// idleCheck is how often returnIdleMemory looks. A hub that allocates less than idleBytes meanwhile is idle.
	idleCheck, idleBytes = 5 * time.Second, 8 << 20
	// idleCaches is after how many such checks the caches have dropped what nobody uses.
	idleCaches = 4
)

// returnIdleMemory gives the system back what a busy time has left behind, until ctx ends. The runtime
// collects an idle heap only every two minutes, and then returns it little by little.
func returnIdleMemory(ctx context.Context, allocated func() uint64, free func()) {
	ticker := time.NewTicker(idleCheck)
	defer ticker.Stop()
	for before, idle := allocated(), 0; ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		now := allocated()
		idle++
		if now-before >= idleBytes {
			idle = 0
		}
		before = now
		if idle == 1 || idle == idleCaches {
			free()
		}
	}
}

func allocatedBytes() uint64 {
	samples := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(samples)
	return samples[0].Value.Uint64()
}
