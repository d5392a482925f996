package outflow

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/flow"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/selector"
	"github.com/sluicemq/sluice/distribution"
)

const (
	// grace is how long a write may go on once the flow has been told to stop. It
	// is within the ten seconds that container runtimes allow.
	grace     = 8 * time.Second
	tidyEvery = time.Minute
)

// A loop is what the lanes of one flow share.
type loop struct {
	Options
	flow    *flow.Flow
	routes  []*route
	memory  *memory
	secrets flow.Secrets
	limiter *rate.Limiter // nil without a rate
	// first and retry are the shortest and the longest wait.
	first, retry time.Duration
	// woken is closed and replaced when an operator runs the flow now.
	woken atomic.Pointer[chan struct{}]
}

// New returns a stopped flow.
func New(o Options) (*flow.Flow, error) {
	l := &loop{Options: o, secrets: o.urlSecrets(), retry: cmp.Or(o.Settings.Retry, defaultRetry)}
	l.first = min(l.retry, time.Second)
	l.memory = &memory{connect: l.connect, flowID: func() string { return l.flow.ID() }}
	var err error
	l.routes, err = o.routes(l.memory)
	if err != nil {
		return nil, err
	}
	for _, r := range l.routes {
		// No message can pass where none is sent, so there would be no end to holding.
		if _, unchosen := r.fars[0].Sink.(nowhere); !unchosen {
			r.streak.refusals, r.streak.firstWait = o.Settings.NewStreak(), l.first
		}
	}
	if limit := o.Settings.Rate; limit > 0 {
		// Above a hundred a second, timers are too coarse to space every message.
		l.limiter = rate.NewLimiter(rate.Limit(limit), int(min(max(limit/100, 1), 1e6)))
	}
	l.woken.Store(new(make(chan struct{})))
	l.flow = flow.New(o.Name, o.Settings.Settings, o.Log, l.run)
	l.flow.StopHolding = func() {
		for _, r := range l.routes {
			r.streak.giveUp()
		}
	}
	l.flow.Claimed = l.makeSource
	return l.flow, nil
}

// makeSource makes the flow's queue or subscription. A failure comes again, and is reported, when the flow runs.
func (l *loop) makeSource() {
	if session, err := l.connect(); err == nil {
		_, _ = l.subscribe(session, nil, false)
		_ = session.Conn().Sync()
		session.Conn().Close()
	}
}

func (l *loop) connect() (*broker.Session, error) {
	place := "chosen by " + l.ChooseBy
	if len(l.Choices) == 0 {
		place = flow.Place(l.To.Endpoint())
	}
	conn, err := l.Broker.Connect(broker.ConnOptions{
		Host: l.VHost, User: access.System(broker.FlowUserPrefix + l.Name), Protocol: "flow", Remote: l.Name, Flow: l.Name, Sink: place, Internal: true,
	})
	if err != nil {
		return nil, err
	}
	return conn.Session(0), nil
}

// subscribe takes the messages that picks matches, or with nil all of the flow's.
func (l *loop) subscribe(session *broker.Session, picks *selector.Selector, clearLink bool) (*broker.Consumer, error) {
	options := broker.SubscribeOptions{Source: l.From, Selector: l.Settings.Selector, Label: l.Name, Prefetch: 1, ClearLink: clearLink}
	if !l.From.IsQueue() {
		options.Name, options.Durable, options.Shared = broker.FlowSubscription(l.flow.ID()), true, true
	}
	if picks == nil {
		return session.Subscribe(options)
	}
	if !l.From.IsQueue() {
		collector, err := session.Subscribe(options)
		if err != nil {
			return nil, err
		}
		collector.Withdraw(true)
		options.Source = message.Queue(message.SubscriptionPrefix + options.Name)
	}
	return session.Subscribe(broker.SubscribeOptions{Source: options.Source, Selector: picks, Label: l.Name, Prefetch: 1, ClearLink: clearLink})
}

func (l *loop) run(ctx context.Context) {
	writing, abort := context.WithCancel(context.WithoutCancel(ctx))
	var lanes sync.WaitGroup
	for _, r := range l.routes {
		for range max(l.Settings.Concurrency, 1) {
			lanes.Go(newLane(ctx, writing, l, r).run)
		}
	}
	l.attend(ctx)
	timer := time.AfterFunc(grace, abort)
	lanes.Wait()
	timer.Stop()
	abort()
}

// attend does housekeeping, and passes "run now" on to the lanes, until ctx ends.
func (l *loop) attend(ctx context.Context) {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-l.flow.Woken():
			for _, far := range farsOf(l.routes) {
				far.notBefore.Store(0)
			}
			close(*l.woken.Swap(new(make(chan struct{}))))
		case <-timer.C:
			l.tidy(ctx)
			timer.Reset(tidyEvery)
		}
	}
}

func (l *loop) tidy(ctx context.Context) {
	var err error
	// Progress is renewed only by an attempt, which an outage prevents.
	if time.Since(l.flow.Status().LastSuccess) < 2*tidyEvery {
		err = l.memory.forgetStale(time.Now())
	}
	for _, far := range farsOf(l.routes) {
		if tidier, ok := far.Sink.(distribution.Tidier); ok {
			err = errors.Join(err, tidier.Tidy(ctx))
		}
	}
	if err != nil && ctx.Err() == nil {
		l.flow.Log().Warn("flow could not tidy up", "error", l.secrets.Clean(err))
	}
}
