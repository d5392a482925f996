package replica

import (
	"context"
	"runtime"
	"runtime/metrics"
	"sync/atomic"
	"time"

	"github.com/sluicemq/sluice/internal/clock"
)

// sweepAfter is how many ranges may be read between two garbage collections.
const sweepAfter = 6

// sweeper bounds the blocks that reads leave in memory.
//
// JetStream releases a block at once only when it is read through in order.
// Any other waits for a collection and counts as live during it, which puts the
// next one off and so lets more pile up: scattered reads grow the heap by
// hundreds of megabytes unless collections keep pace with them.
type sweeper struct {
	ranges atomic.Uint64
	due    chan struct{}
	done   chan struct{}
}

func startSweeper(ctx context.Context) *sweeper {
	s := &sweeper{due: make(chan struct{}, 1), done: make(chan struct{})}
	go s.run(ctx)
	return s
}

// count notes the reading of a range, which may strand the blocks at its ends.
func (s *sweeper) count() {
	ranges := s.ranges.Add(1)
	if ranges%sweepAfter != 0 {
		return
	}
	select {
	case s.due <- struct{}{}:
	default:
	}
}

func (s *sweeper) run(ctx context.Context) {
	defer close(s.done)
	var seen uint64
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.due:
		}
		began := time.Now()
		if collections() == seen {
			runtime.GC()
		}
		seen = collections()
		// On a heap that is slow to collect, memory gives way to speed.
		clock.Sleep(ctx, 2*time.Since(began))
	}
}

func collections() uint64 {
	sample := []metrics.Sample{{Name: "/gc/cycles/total:gc-cycles"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}
