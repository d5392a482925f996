package inflow

import (
	"context"
	"math"
	"time"
)

// awaitUnstored blocks once the unstored items reach the high threshold, until they have fallen to the low one.
func (in *intake) awaitUnstored(ctx context.Context) error {
	limit := in.loop.Settings.Unstored
	if limit.High == 0 {
		limit.High = defaultUnstored
	}
	stopped := false
	return in.await(ctx, func() bool {
		stopped = stopped || in.unstored.items >= limit.High || in.unstored.bytes >= maxUnstoredBytes
		return !stopped || in.unstored.items <= limit.low() && in.unstored.bytes <= maxUnstoredBytes/2
	})
}

// awaitRoom blocks until the target's backlog has room, and returns for how many messages. It returns 0 if
// timeout, which may be nil, fires first.
func (in *intake) awaitRoom(ctx context.Context, timeout <-chan time.Time) (int, error) {
	limit := in.loop.Settings.Backlog
	if limit.High == 0 {
		return math.MaxInt, nil
	}
	for {
		in.mu.Lock()
		unstored, failure := in.unstored.messages, in.failure
		in.mu.Unlock()
		if failure != nil {
			return 0, failure
		}
		backlog := unstored + in.store.backlog()
		if backlog >= limit.High && unstored > 0 {
			// A message that is being synced may have been counted twice.
			if err := in.Sync(ctx); err != nil {
				return 0, err
			}
			continue
		}
		if paused := backlog >= limit.High || in.paused && backlog > limit.low(); paused != in.paused {
			in.paused = paused
			in.loop.flow.Throttle(paused)
		}
		if !in.paused {
			return limit.High - backlog, nil
		}
		select {
		case <-time.After(recheckInterval):
		case <-timeout:
			return 0, nil
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
}
