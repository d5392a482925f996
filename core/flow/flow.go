// Package flow is what the acquisition and distribution loops share: starting
// and stopping, the status that operators read, and back-off. It knows no
// connector and no broker. It is not API.
package flow

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"
)

// Settings are the keys that a flow takes whichever way it runs.
type Settings struct {
	ExpectEvery time.Duration `yaml:"expect_every" doc:"Marks the flow unhealthy when no message has passed for this long."`
	HoldAfter   *int          `yaml:"hold_after" default:"10" doc:"How many messages may be dead-lettered for the same cause, with none passing in between, before the flow holds the rest where they are; 0 never holds."`
	Stopped     bool          `yaml:"stopped" doc:"Leaves the flow stopped until an operator starts it."`
}

// Validate reports a setting that cannot work.
func (s *Settings) Validate() error {
	if s.ExpectEvery < 0 {
		return errors.New("expect_every: must not be negative")
	}
	if s.HoldAfter != nil && *s.HoldAfter < 0 {
		return errors.New("hold_after: must not be negative")
	}
	return nil
}

// ErrStopped is the answer to RunNow on a flow that is not running.
var ErrStopped = errors.New("the flow is stopped; start it first")

// A Flow runs one loop and keeps its status. It is safe for concurrent use.
type Flow struct {
	settings    Settings
	log         *slog.Logger
	run         func(context.Context)
	runRequests chan struct{}
	// The loop may set these hooks before the flow is used. Claim calls Claimed, and DeadLetterHeld calls
	// OnDeadLetterHeld.
	Claimed, OnDeadLetterHeld func()
	// Removed is an optional hook. The hub calls it after stopping a flow that has been deleted, not renamed.
	Removed func()

	startStop sync.Mutex // orders Start and Stop
	cancel    context.CancelFunc
	ended     chan struct{}

	mu         sync.Mutex
	id         string
	status     Status
	started    time.Time
	lastLogged time.Time
	failure    string
	throttled  bool
	setAside   map[string]string
	// deadInARow counts the dead letters since a message last passed, and deadDetail explains the latest.
	deadInARow int
	deadDetail string
}

// New returns a stopped flow. Each Start calls run, which returns once its
// context has ended.
func New(name string, settings Settings, log *slog.Logger, run func(context.Context)) *Flow {
	if log == nil {
		log = slog.Default()
	}
	return &Flow{
		settings:    settings,
		log:         log.With("flow", name),
		run:         run,
		runRequests: make(chan struct{}, 1),
		status:      Status{Name: name, State: Stopped},
		setAside:    map[string]string{},
	}
}

// Log returns a logger that names the flow.
func (f *Flow) Log() *slog.Logger { return f.log }

// Claim gives a flow that is not running its ID. One that reads a topic collects messages from now on.
func (f *Flow) Claim(id string) {
	f.mu.Lock()
	f.id = id
	f.mu.Unlock()
	if f.Claimed != nil {
		f.Claimed()
	}
}

// ID names what the flow keeps, here and at its far end: keys, a subscription, a durable
// consumer. It is the name that the flow had first, and is empty until Claim or Start.
func (f *Flow) ID() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.id
}

// Start runs the loop in the background, unless it is running already. Without a Claim, the flow's ID is its name.
func (f *Flow) Start() {
	f.startStop.Lock()
	defer f.startStop.Unlock()
	if f.cancel != nil {
		return
	}
	if f.ID() == "" {
		f.Claim(f.Status().Name)
	}
	f.mu.Lock()
	f.status.State, f.started = Starting, time.Now()
	f.mu.Unlock()

	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan struct{})
	f.cancel, f.ended = cancel, ended
	go func() {
		defer close(ended)
		f.run(ctx)
	}()
}

// Stop ends the loop and waits for it.
func (f *Flow) Stop() {
	f.startStop.Lock()
	defer f.startStop.Unlock()
	if f.cancel == nil {
		return
	}
	f.cancel()
	<-f.ended
	f.cancel = nil

	f.mu.Lock()
	defer f.mu.Unlock()
	f.status.State, f.failure, f.throttled = Stopped, "", false
	f.status.Holding, f.deadInARow = false, 0
}

// RunNow asks the loop to cut its wait short. It does not wait for the run.
func (f *Flow) RunNow() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.status.State == Stopped {
		return fmt.Errorf("flow %q: %w", f.status.Name, ErrStopped)
	}
	select {
	case f.runRequests <- struct{}{}:
	default:
	}
	return nil
}

// DeadLetterHeld has the flow dead-letter the messages that it holds, if they fail once more.
func (f *Flow) DeadLetterHeld() error {
	f.mu.Lock()
	name, holding := f.status.Name, f.status.Holding
	f.status.Holding = false
	f.mu.Unlock()
	if !holding {
		return fmt.Errorf("flow %q holds no messages that have failed alike", name)
	}
	f.OnDeadLetterHeld()
	return f.RunNow()
}

// RunRequests delivers the requests of RunNow; several may arrive as one.
func (f *Flow) RunRequests() <-chan struct{} { return f.runRequests }

// Sleep waits for d or for RunNow. It returns false if ctx ended first.
func (f *Flow) Sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-f.runRequests:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
