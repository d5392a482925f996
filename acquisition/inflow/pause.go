package inflow

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/sluicemq/sluice/acquisition"
	"github.com/sluicemq/sluice/endpoint"
)

// maxPause bounds what a far end may ask for.
const maxPause = 24 * time.Hour

// pauses holds, by host, until when far ends have asked to be left alone.
type pauses map[string]time.Time

// record records the pause that err asks for, if any.
func (p pauses) record(target *endpoint.Target, err error) {
	maps.DeleteFunc(p, func(_ string, until time.Time) bool { return time.Now().After(until) })
	if deferral, ok := errors.AsType[*acquisition.Deferral](err); ok {
		p[target.URL.Host] = time.Now().Add(min(deferral.After, maxPause))
	}
}

func (p pauses) remaining(target *endpoint.Target) time.Duration {
	return max(time.Until(p[target.URL.Host]), 0)
}

func (s *scheduler) target() *endpoint.Target { return s.plan.targets[s.backoff.Current()] }

// failOver moves on to the next URL that may be tried, or else to the one whose pause ends first.
// It returns how long to wait.
func (s *scheduler) failOver() time.Duration {
	waits := make([]time.Duration, len(s.plan.targets))
	for i, target := range s.plan.targets {
		waits[i] = s.pauses.remaining(target)
	}
	shortest := slices.Min(waits)
	wait := s.backoff.Next()
	for waits[s.backoff.Current()] > shortest {
		wait = max(wait, s.backoff.Next())
	}
	return max(wait, shortest)
}

// sleep waits for d, or until an operator runs the flow now, which ends all pauses.
func (s *scheduler) sleep(ctx context.Context, d time.Duration) {
	if d <= 0 {
		return
	}
	select {
	case <-time.After(d):
	case <-s.flow.RunRequests():
		clear(s.pauses)
	case <-ctx.Done():
	}
}
