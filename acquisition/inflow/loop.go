package inflow

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/sluicemq/sluice/acquisition"
	"github.com/sluicemq/sluice/core/flow"
)

// A loop is what a flow keeps for its whole life.
type loop struct {
	Options
	flow    *flow.Flow
	pauses  pauses
	secrets flow.Secrets
	streak  streak
	// unsaved are the only copies that the last shift was left with when the broker failed.
	unsaved []entry
}

// run starts afresh from the stored keys whenever the broker's side has failed.
func (l *loop) run(ctx context.Context) {
	var backoff flow.Backoff
	for {
		began := time.Now()
		err := l.runShift(ctx)
		if ctx.Err() != nil {
			return
		}
		l.flow.Failed(l.shown(err))
		if time.Since(began) > time.Minute {
			backoff.Reset()
		}
		if !l.flow.Sleep(ctx, backoff.Failed()) {
			return
		}
	}
}

// A shift is a flow at work on one connection to the broker.
type shift struct {
	*loop
	in        *intake
	plan      plan
	backoff   flow.Backoff
	holdWaits flow.Backoff       // between the tries of a listed item that is held
	source    acquisition.Source // nil after a failure
}

func (l *loop) runShift(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	store, keys, err := openStore(ctx, l, cancel)
	if err != nil {
		return err
	}
	defer store.close()

	in := &intake{loop: l, store: store, keys: keys, aside: map[string]aside{}, changed: make(chan struct{})}
	s := &shift{loop: l, in: in, holdWaits: flow.Backoff{Max: l.Settings.Retry}}
	s.in.resume(l.unsaved)
	var writer sync.WaitGroup
	writer.Go(func() { cancel(s.in.write(ctx)) })
	cancel(s.work(ctx))
	writer.Wait()
	l.unsaved = s.in.storeRest()
	s.closeSource()
	l.flow.Throttle(false)
	return context.Cause(ctx)
}

// work returns only when ctx ends or the broker fails; a source's failures it retries.
func (s *shift) work(ctx context.Context) error {
	if err := s.adoptStored(); err != nil {
		return err
	}
	scheduled := s.plan.first(time.Now())
	var again time.Time
	if scheduled.IsZero() || scheduled.After(time.Now()) {
		s.flow.Ready()
	}
	for {
		request, err := s.wait(ctx, earliest(scheduled, again))
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case err != nil:
			scheduled, again = time.Time{}, s.failed(err)
			continue
		case request != nil:
			replanned, err := s.serve(ctx, request)
			if err != nil {
				return err
			}
			if replanned {
				scheduled = s.plan.next(time.Now())
			}
			if s.source == nil && s.plan.continuous {
				again = time.Now()
			}
			again = earliest(again, s.in.round.again)
			continue
		}

		began := time.Now()
		if err := s.poll(ctx, round{}); ctx.Err() != nil {
			return ctx.Err()
		} else if err != nil {
			// A poll that failed is owed, so the back-off stands in for the schedule.
			scheduled, again = time.Time{}, s.failed(err)
			continue
		}
		scheduled, again = s.plan.next(began), s.in.round.again
	}
}

// poll runs the source once, and returns when all that it fetched is on disk.
func (s *shift) poll(ctx context.Context, r round) error {
	in, target := s.in, s.target()
	if in.round.unheard {
		in.store.awaitSubscriber(ctx, cmp.Or(s.Settings.Retry, defaultRetry))
	}
	r.number, r.place = in.round.number+1, target.String()
	in.round = r
	s.sleep(ctx, s.pauses.left(target))
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if _, err := in.awaitRoom(ctx, nil); err != nil {
		return err
	}
	if s.source == nil {
		env := s.env(target)
		env.Flow, env.Hub, env.Continuous, env.Figures = s.flow.ID(), in.store.hub, s.plan.continuous, s.figures
		source, err := s.plan.config.NewSource(env)
		if err != nil {
			return err
		}
		s.source = source
	}
	before, givenUp := in.progress(), s.streak.hasGivenUp()
	err := s.source.Poll(ctx, in)
	if failure := in.Sync(ctx); failure != nil {
		return failure
	}
	progressed := in.progress() != before
	if err == nil || progressed {
		s.backoff.Reset()
	}
	if err != nil {
		return err
	}
	if givenUp && !progressed {
		s.streak.resume()
	}
	s.report(progressed)
	return nil
}

// report shows how a good poll has ended, and asks for another if it has left something to do.
func (s *shift) report(progressed bool) {
	in := s.in
	held, bad, _ := s.streak.left()
	// An item that passed has let go of the held ones that this poll had passed over.
	if in.round.unfinished || progressed && (in.round.passedOver > held || bad > 0) {
		in.Again(0)
	}
	in.settled = in.settled && held+bad+in.round.passedOver == 0
	in.reportAside()
	switch {
	case in.round.unheard:
		s.flow.Failed(s.noSubscriber())
	case held > 0:
		s.reportHeld()
		in.Again(s.holdWaits.Failed())
	default:
		s.holdWaits.Reset()
		s.flow.Polled()
	}
}

// failed returns when to try again.
func (s *shift) failed(err error) time.Time {
	s.flow.Failed(s.shown(err))
	s.closeSource()
	s.pauses.note(s.target(), err)
	return time.Now().Add(s.failOver())
}

func (s *shift) closeSource() {
	if s.source != nil {
		_ = s.source.Close()
		s.source, s.in.settled = nil, false
	}
}

// settleOn adopts a plan for good.
func (s *shift) settleOn(p plan) {
	s.adopt(p)
	s.in.home = map[string]bool{}
	for _, target := range p.targets {
		s.in.home[target.String()] = true
	}
}

func (s *shift) adopt(p plan) {
	s.closeSource()
	s.plan, s.backoff = p, flow.Backoff{Max: s.Settings.Retry, URLs: len(p.targets)}
}

// wait returns when there is cause to poll: the time has come (the zero time
// never does), the source has news, an operator asks, or a request has come.
func (s *shift) wait(ctx context.Context, until time.Time) (asked *request, err error) {
	var due <-chan time.Time
	if !until.IsZero() {
		due = time.After(time.Until(until))
	}
	var news chan error
	waiting, stop := context.WithCancel(ctx)
	defer stop()
	if waiter, ok := s.source.(acquisition.Waiter); ok && s.plan.continuous && (until.IsZero() || time.Until(until) > 0) {
		news = make(chan error, 1)
		go func() { news <- waiter.Wait(waiting) }()
	}
	select {
	case err := <-news:
		return nil, err
	case asked = <-s.in.store.requests:
	case <-due:
	case <-s.flow.Woken():
		clear(s.pauses)
	case <-ctx.Done():
	}
	stop()
	if news != nil && <-news != nil {
		s.closeSource() // the coming poll reconnects, and reports if it cannot
	}
	return asked, nil
}
