package sourcetest

import (
	"context"
	"sync/atomic"

	"github.com/sluicemq/sluice/acquisition"
	"github.com/sluicemq/sluice/core/flow"
)

// A Watch observes a source from between it and the loop, so that a test can wait for what the source does.
type Watch struct {
	harness *Harness
	// idle is true once the source has done all that it may before its items are on disk.
	idle    atomic.Bool
	pollCtx atomic.Pointer[context.Context]
	failure atomic.Pointer[error]
}

// Watch observes the source of the flows that Start builds from now on.
func (h *Harness) Watch() *Watch {
	w := &Watch{harness: h}
	h.Options.From = &watchedConfig{h.Options.From, w}
	return w
}

// AwaitIdle returns once the source has gone as far as it will without a sync. Call it after an item has been fetched.
func (w *Watch) AwaitIdle() {
	w.harness.t.Helper()
	w.harness.Await("the source to wait for the disk", func(flow.Status) bool { return w.idle.Load() })
}

// Stop begins to stop the flow during a poll, and returns once the source has been told. It closes stopped when the flow has ended.
func (w *Watch) Stop(stopped chan<- struct{}) {
	go func() {
		w.harness.Flow.Stop()
		close(stopped)
	}()
	<-(*w.pollCtx.Load()).Done()
}

// pollError returns the error of the latest poll that failed.
func (w *Watch) pollError() error {
	if err := w.failure.Load(); err != nil {
		return *err
	}
	return nil
}

type watchedConfig struct {
	acquisition.Config
	watch *Watch
}

func (c *watchedConfig) NewSource(env acquisition.Env) (acquisition.Source, error) {
	source, err := c.Config.NewSource(env)
	if err != nil {
		return nil, err
	}
	watched := watchedSource{source, c.watch}
	if waiter, ok := source.(acquisition.Waiter); ok {
		return struct {
			watchedSource
			acquisition.Waiter
		}{watched, waiter}, nil
	}
	return watched, nil
}

type watchedSource struct {
	acquisition.Source
	watch *Watch
}

func (s watchedSource) Poll(ctx context.Context, in acquisition.Intake) error {
	s.watch.pollCtx.Store(&ctx)
	err := s.Source.Poll(ctx, watchedIntake{in, s.watch})
	if err != nil {
		s.watch.failure.Store(&err)
	}
	s.watch.idle.Store(true)
	return err
}

type watchedIntake struct {
	acquisition.Intake
	watch *Watch
}

func (in watchedIntake) Put(ctx context.Context, item acquisition.Item) error {
	in.watch.idle.Store(false)
	return in.Intake.Put(ctx, item)
}

func (in watchedIntake) Sync(ctx context.Context) error {
	in.watch.idle.Store(true)
	return in.Intake.Sync(ctx)
}

func (in watchedIntake) Take(ctx context.Context, l acquisition.Listing) error {
	// Between Fetch and Finish it is the loop that syncs.
	if fetch := l.Fetch; l.Finish != nil {
		l.Fetch = func(ctx context.Context, batch []int) error {
			defer in.watch.idle.Store(true)
			return fetch(ctx, batch)
		}
	}
	return in.Intake.Take(ctx, l)
}
