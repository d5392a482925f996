package distribution

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/flow"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/selector"
)

const (
	// grace is how long a write may go on once the flow has been told to stop. It
	// is within the ten seconds that container runtimes allow.
	grace     = 8 * time.Second
	tidyEvery = time.Minute
)

// Options describe a flow that distributes.
type Options struct {
	Name, VHost string
	Scheme      Scheme
	From        message.Destination
	To          Config
	Settings    Settings
	// Choices, if any, take the place of To: a message goes to the one that its
	// property ChooseBy names.
	Choices  []Choice
	ChooseBy string
	// Dir is where relative paths start.
	Dir string

	// Only New needs the rest.
	Broker *broker.Broker
	// Users is for the rights of a message's sender; see Delivery.Answer.
	Users *access.Directory
	Log   *slog.Logger
}

// A far is one of a flow's URLs.
type far struct {
	Sink
	clearLink bool
	// notBefore is when the far end has asked to be left alone until, in Unix nanoseconds.
	notBefore atomic.Int64
}

func (f *far) held() time.Duration { return time.Until(time.Unix(0, f.notBefore.Load())) }

// fars makes a sink for each URL. Errors start with a key of the flow.
func (o *Options) fars(to Config, state State) ([]*far, error) {
	if err := o.Settings.Validate(); err != nil {
		return nil, err
	}
	settings := to.Endpoint()
	targets, err := settings.Targets()
	if err = cmp.Or(to.Validate(), err); err != nil {
		return nil, fmt.Errorf("to: %w", err)
	}
	log := cmp.Or(o.Log, slog.Default()).With("flow", o.Name)
	var fars []*far
	for i, target := range targets {
		if !slices.Contains(o.Scheme.Names, target.URL.Scheme) {
			return nil, fmt.Errorf("to: urls: %s: and %s: cannot stand in for each other", o.Scheme.Names[0], target.URL.Scheme)
		}
		text := settings.URL
		if text == "" {
			text = settings.URLs[i]
		}
		sink, err := to.NewSink(Env{VHost: cmp.Or(o.VHost, broker.DefaultHost), Flow: o.Name, From: o.From, Target: target, URL: text, Dir: o.Dir, State: state, Log: log})
		if err != nil {
			return nil, fmt.Errorf("to: %w", err)
		}
		fars = append(fars, &far{Sink: sink, clearLink: slices.Contains(o.Scheme.ClearLinks, target.URL.Scheme)})
	}
	return fars, nil
}

// Check reports what is wrong with a flow's settings, without the network.
func Check(o Options) error {
	_, err := o.routes(nil)
	return err
}

// Probe connects and logs in to each of a flow's URLs, and sends nothing.
func Probe(ctx context.Context, o Options) error {
	routes, err := o.routes(nil)
	for _, far := range farsOf(routes) {
		err = errors.Join(err, probe(ctx, far.Sink))
	}
	return err
}

func probe(ctx context.Context, sink Sink) error {
	if prober, ok := sink.(Prober); ok {
		return prober.Probe(ctx)
	}
	writer, err := sink.Connect(ctx)
	if err == nil {
		_ = writer.Close() // the login is what was asked about
	}
	return err
}

// Preview writes what a flow would send for m, without the network.
func Preview(w io.Writer, o Options, m *message.Message) error {
	fars, err := o.fars(o.To, nil)
	if err != nil {
		return err
	}
	previewer, ok := fars[0].Sink.(Previewer)
	if !ok {
		return fmt.Errorf("a flow to %s: has no preview", o.Scheme.Names[0])
	}
	m = m.Clone()
	m.Destination, m.Received = o.From, time.Now()
	if !o.Settings.Selector.Matches(&selector.Subject{Message: m, Deliveries: 1}) {
		return fmt.Errorf("the flow would not take this message, which does not match its selector %q", o.Settings.Selector)
	}
	if err := previewer.Preview(w, &Delivery{Message: m, Key: deliveryKey("", 0, m)}); err != nil {
		return fmt.Errorf("the flow would dead-letter this message: %w", err)
	}
	return nil
}

// A loop is what the lanes of one flow share.
type loop struct {
	Options
	flow    *flow.Flow
	routes  []*route
	memory  *memory
	limiter *rate.Limiter // nil without a rate
	// first and retry are the shortest and the longest wait.
	first, retry time.Duration
	// woken is closed and replaced when an operator runs the flow now.
	woken atomic.Pointer[chan struct{}]
}

// New returns a stopped flow. One from a topic collects messages from now on.
func New(o Options) (*flow.Flow, error) {
	l := &loop{Options: o, retry: cmp.Or(o.Settings.Retry, defaultRetry)}
	l.first = min(l.retry, time.Second)
	l.memory = &memory{connect: l.connect, flow: o.Name}
	var err error
	if l.routes, err = o.routes(l.memory); err != nil {
		return nil, err
	}
	if limit := o.Settings.Rate; limit > 0 {
		// Above a hundred a second, timers are too coarse to space every message.
		l.limiter = rate.NewLimiter(rate.Limit(limit), int(min(max(limit/100, 1), 1e6)))
	}
	l.woken.Store(new(make(chan struct{})))
	l.flow = flow.New(o.Name, o.Settings.Settings, o.Log, l.run)

	// A failure here comes again, and is reported, when the flow runs. It is to
	// be expected while the flow that this one replaces holds the subscription.
	if session, err := l.connect(); err == nil {
		_, _ = l.subscribe(session, nil, false)
		_ = session.Conn().Sync()
		session.Conn().Close()
	}
	return l.flow, nil
}

func (l *loop) connect() (*broker.Session, error) {
	place := "chosen by " + l.ChooseBy
	if len(l.Choices) == 0 {
		place = l.To.Endpoint().Place()
	}
	conn, err := l.Broker.Connect(broker.ConnOptions{
		Host: l.VHost, User: access.System("flow:" + l.Name), Protocol: "flow", Remote: l.Name, Flow: l.Name, Sink: place, Internal: true,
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
		options.Name, options.Durable, options.Shared = "flow."+l.Name, true, true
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
		if tidier, ok := far.Sink.(Tidier); ok {
			err = errors.Join(err, tidier.Tidy(ctx))
		}
	}
	if err != nil && ctx.Err() == nil {
		l.flow.Log().Warn("flow could not tidy up", "error", err)
	}
}
