package bridges

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"

	"github.com/sluicemq/sluice/distribution"
	"github.com/sluicemq/sluice/endpoint"
)

// maxSuspects bounds the memory of messages that others have taken meanwhile.
const maxSuspects = 2 * maxInFlight

// A Producer is a producer at the far broker. Its methods are called one at a time.
type Producer interface {
	// Send starts message n on its way, and the link later gives its outcome to the
	// Window. The numbers count from 1. ErrAlreadyDelivered, or an error made by distribution.Reject,
	// says that nothing was sent, so the number is used again; any other ends the link.
	// ctx ends when the Window fails.
	Send(ctx context.Context, n uint64, d *distribution.Delivery) error
	// Close returns within seconds, once the link's goroutines have ended.
	Close() error
}

// A Sink runs Links on the distribution loop.
//
// A message that was put off, or was in flight when a link was blamed on some
// message, is a suspect. A suspect goes alone: nothing can overtake it, and what
// the far broker says next is about it.
type Sink struct {
	Target   *endpoint.Target
	Settings SinkSettings
	// Open connects; ctx covers only that.
	Open func(ctx context.Context, w *Window) (Producer, error)
	// CheckLogin logs in, and sends and changes nothing.
	CheckLogin func(ctx context.Context) error

	mu       sync.Mutex
	suspects map[string]bool // by delivery key: whether it has been blamed
}

// SuspectMessage marks an error that a message seems to have caused. One that is blamed
// twice running, the second time alone, is dead-lettered. So a broker that says
// something odd on its way down costs no message.
func SuspectMessage(err error) error { return suspicion{err} }

type suspicion struct{ error }

func (s suspicion) Unwrap() error { return s.error }

// withTarget says which far end an error is about.
func withTarget(t *endpoint.Target, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", t, err)
}

// Probe implements distribution.Prober.
func (s *Sink) Probe(ctx context.Context) error { return withTarget(s.Target, s.CheckLogin(ctx)) }

// Connect implements distribution.Sink.
func (s *Sink) Connect(ctx context.Context) (distribution.Writer, error) {
	w := &Window{sink: s, writes: map[uint64]write{}, stall: func() string { return "" }}
	w.emptied.L = &w.mu
	w.ctx, w.cancel = context.WithCancelCause(context.Background())
	producer, err := s.Open(ctx, w)
	if err != nil {
		w.cancel(err)
		return nil, withTarget(s.Target, err)
	}
	p := &pipeline{window: w, producer: producer}
	p.watchdog.Go(w.watch)
	return p, nil
}

func (s *Sink) suspected(key string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, suspect := s.suspects[key]
	return suspect
}

// classify turns what the far broker said into a message's outcome, and keeps the
// list of suspects. ending says that the link has ended with it.
func (s *Sink) classify(w write, err error, ending bool) error {
	if err == nil && !w.alone {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.suspects == nil || len(s.suspects) > maxSuspects {
		s.suspects = map[string]bool{}
	}
	refusal, refused := errors.AsType[*distribution.Refusal](err)
	switch _, suspected := errors.AsType[suspicion](err); {
	case err == nil, refused && refusal.Final:
		delete(s.suspects, w.key)
	case suspected && w.alone && s.suspects[w.key]:
		delete(s.suspects, w.key)
		err = distribution.Reject(err)
	case suspected:
		s.suspects[w.key] = true
		if !ending {
			err = distribution.Defer(err, 0)
		}
	case refused:
		s.suspects[w.key] = false
	}
	return withTarget(s.Target, err)
}

// A pipeline is the loop's side of a link.
type pipeline struct {
	window   *Window
	producer Producer
	sent     uint64
	watchdog sync.WaitGroup
	// watched is the context whose end fails the window, and unwatch undoes that.
	watched context.Context
	unwatch func() bool
}

func (p *pipeline) Window() int { return p.window.Size() }

func (p *pipeline) Start(ctx context.Context, d *distribution.Delivery, done func(error)) {
	w := p.window
	if ctx != p.watched {
		p.stopWatching()
		p.watched, p.unwatch = ctx, context.AfterFunc(ctx, func() { w.timeOut(ctx.Err()) })
	}
	alone := w.sink.suspected(d.Key)
	if alone {
		w.awaitEmpty()
		defer w.awaitEmpty()
	}
	n := p.sent + 1
	if err := w.add(n, write{key: d.Key, alone: alone, done: done}, len(d.Message.Body)); err != nil {
		done(withTarget(w.sink.Target, err))
		return
	}
	w.sending.Store(true)
	err := p.producer.Send(w.ctx, n, d)
	w.sending.Store(false)
	if err == nil {
		p.sent = n
	} else if errors.Is(err, ErrAlreadyDelivered) {
		w.Answer(n, nil)
	} else if _, refused := errors.AsType[*distribution.Refusal](err); refused {
		w.Answer(n, err)
	} else {
		w.Fail(err)
	}
}

// Flush has nothing to do, since a link's socket sends as soon as it can.
func (p *pipeline) Flush(context.Context) {}

func (p *pipeline) Write(ctx context.Context, d *distribution.Delivery) error {
	outcome := make(chan error, 1)
	p.Start(ctx, d, func(err error) { outcome <- err })
	return <-outcome
}

func (p *pipeline) stopWatching() {
	if p.unwatch != nil {
		p.unwatch()
	}
}

func (p *pipeline) Close() error {
	p.stopWatching()
	p.window.Fail(net.ErrClosed)
	p.watchdog.Wait()
	return p.producer.Close()
}
