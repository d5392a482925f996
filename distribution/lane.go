package distribution

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/flow"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/selector"
)

const (
	// idleTimeout closes a connection before most servers would.
	idleTimeout = 30 * time.Second
	// A lane that goes past failing messages takes a breath after this many in a
	// row, so that a far end which defers everything is not hammered.
	patience = 16
	breath   = 100 * time.Millisecond
)

// errHeld ends a turn because the far end has asked another lane for a pause.
var errHeld = errors.New("the far end has asked for a pause")

// A lane is one unit of a flow's concurrency: one consumer and one connection.
// It works in turns. A turn ends at the first failure, and gives back all that it
// holds, so that no message is out of an operator's reach while the lane waits.
type lane struct {
	*loop
	*route
	// ctx ends when the flow is told to stop, and writing a grace period later.
	ctx, writing context.Context
	backoff      flow.Backoff

	writer   Writer
	pipeline Pipeline // the writer, if it is one
	window   int
	// proven says that the connection has worked, so that its failure may only
	// mean that the far end has closed it since.
	proven bool
	// deferred counts the messages in a row that were put off.
	deferred int
	// left are the selectors that the sink has given to Leave, and narrowed is picks without them.
	left     []string
	narrowed *selector.Selector
}

func newLane(ctx, writing context.Context, l *loop, r *route) *lane {
	return &lane{loop: l, route: r, ctx: ctx, writing: writing, backoff: flow.Backoff{First: l.first, Max: l.retry, URLs: len(r.fars)}}
}

func (l *lane) far() *far { return l.fars[l.backoff.Current()] }

func (l *lane) run() {
	defer l.disconnect()
	for wait := time.Duration(0); l.sleep(max(wait, l.far().held())); {
		if err := l.takeTurn(); l.ctx.Err() == nil {
			wait = l.setBack(err)
		}
	}
}

// setBack acts on the error that ended a turn, and returns how long to wait.
func (l *lane) setBack(err error) time.Duration {
	if errors.Is(err, errHeld) {
		return 0
	}
	_, deferred := errors.AsType[*Refusal](err)
	stale := l.proven && !deferred
	if !deferred || len(l.fars) > 1 {
		l.disconnect()
	}
	if stale {
		return 0
	}
	l.flow.Failed(err)
	l.markDown(err)
	wait := l.backoff.Failed()
	if deferred && !l.Settings.strict() {
		return min(wait, breath)
	}
	return wait
}

// sleep waits for d or for "run now", and reports whether the flow still runs.
func (l *lane) sleep(d time.Duration) bool {
	if d > idleTimeout {
		l.disconnect()
	}
	if d > 0 {
		select {
		case <-time.After(d):
		case <-*l.woken.Load():
		case <-l.ctx.Done():
		}
	}
	return l.ctx.Err() == nil
}

func (l *lane) dial() error {
	writer, err := l.far().Connect(l.ctx)
	if err != nil {
		return err
	}
	l.writer, l.window = writer, 1
	if l.pipeline, _ = writer.(Pipeline); l.pipeline != nil {
		l.window = max(l.pipeline.Window(), 1)
		if limit := l.Settings.Rate; limit > 0 && limit < float64(l.window) {
			l.window = int(limit) + 1
		}
	}
	return nil
}

func (l *lane) disconnect() {
	if l.writer != nil {
		_ = l.writer.Close() // every write has had its own answer
	}
	l.writer, l.pipeline, l.proven = nil, nil, false
}

// A turn is one subscription. Its prefetch is the connection's window, so
// whatever the broker delivers can be written at once.
type turn struct {
	*lane
	session  *broker.Session
	consumer *broker.Consumer
	identity string
	hub      string
	prefetch int

	answers  chan *write // of a pipeline
	inFlight int
	unsynced int
	// err is the first failure. After it nothing new is started.
	err error
}

// A write is a delivery on its way, and then its answer.
type write struct {
	Delivery
	message message.Message
	tag     uint64
	err     error
}

func (l *lane) takeTurn() error {
	session, err := l.connect()
	if err != nil {
		return err
	}
	conn := session.Conn()
	defer conn.Close()
	t := &turn{lane: l, session: session}
	if t.hub, err = session.Identity(); err != nil {
		return err
	}
	if t.identity, err = l.memory.open(session); err != nil {
		return err
	}
	if t.consumer, err = l.subscribe(session, cmp.Or(l.narrowed, l.picks), l.far().clearLink); err != nil {
		return err
	}
	t.consumer.Start()
	l.flow.Ready()

	t.work()
	t.drain()
	t.consumer.Withdraw(true)
	return cmp.Or(conn.Sync(), t.err)
}

func (t *turn) fail(err error) { t.err = cmp.Or(t.err, err) }

func (t *turn) going() bool { return t.err == nil && t.ctx.Err() == nil }

func (t *turn) work() {
	conn, idle := t.session.Conn(), time.NewTicker(idleTimeout/2)
	defer idle.Stop()
	for quiet := 0; t.going(); {
		conn.Flush()
		events, err := conn.Take()
		t.fail(err)
		for i := 0; i < len(events) && t.going(); i++ {
			switch quiet = 0; events[i].Kind {
			case broker.Delivery:
				t.fail(t.start(&events[i]))
			case broker.Cancelled:
				t.fail(fmt.Errorf("%s: %s", t.From, events[i].Data))
			}
		}
		if t.collect(); len(events) > 0 || !t.going() {
			continue
		}
		t.flush()
		conn.Flush()
		select {
		case <-conn.Ready():
		case w := <-t.answers:
			t.finish(w)
		case <-idle.C:
			if quiet++; quiet >= 2 && t.inFlight == 0 {
				t.disconnect()
			}
		case <-t.ctx.Done():
		}
	}
}

func (t *turn) start(event *broker.Event) error {
	w := &write{tag: event.Tag}
	if err := event.Decode(&w.message); err != nil {
		return err
	}
	if t.limiter != nil && t.awaitRate() {
		if deadline := w.message.Deadline(); t.ctx.Err() != nil || !deadline.IsZero() && time.Now().After(deadline) {
			return t.session.Settle(broker.Settlement{Tag: w.tag, Outcome: broker.Release})
		}
	}
	if t.far().notBefore.Load() != 0 && t.far().held() > 0 {
		return errHeld
	}
	if t.writer == nil {
		if err := t.dial(); err != nil {
			return err
		}
	}
	if t.prefetch != t.window {
		t.prefetch, t.answers = t.window, make(chan *write, t.window)
		t.consumer.SetPrefetch(t.window)
	}
	progress, err := t.memory.progress(t.session, &w.message)
	if err != nil {
		return err
	}
	w.Delivery = Delivery{
		Message: &w.message, Key: deliveryKey(t.identity, event.ID, &w.message), Hub: t.hub, Repeat: event.Redelivered, Progress: progress,
		Remember: func(progress []byte) error {
			w.Progress = progress
			return t.memory.saveProgress(t.session, &w.message, progress)
		},
	}
	t.inFlight++
	if t.pipeline == nil {
		w.err = t.writer.Write(t.writing, &w.Delivery)
		t.finish(w)
		return nil
	}
	answers := t.answers
	t.pipeline.Start(t.writing, &w.Delivery, func(err error) {
		w.err = err
		answers <- w
	})
	t.collect() // a failure that is known already stops the next from starting
	return nil
}

// awaitRate reports whether it had to wait.
func (t *turn) awaitRate() bool {
	reservation := t.limiter.Reserve()
	if reservation.Delay() == 0 {
		return false
	}
	t.flush()
	t.session.Conn().Flush()
	select {
	case <-time.After(reservation.Delay()):
	case <-t.ctx.Done():
		reservation.Cancel()
	}
	return true
}

func (t *turn) flush() {
	if t.pipeline != nil && t.inFlight > 0 {
		t.pipeline.Flush(t.writing)
	}
}

// collect finishes the writes that have their answer.
func (t *turn) collect() {
	for len(t.answers) > 0 {
		t.finish(<-t.answers)
	}
}

// drain waits for every answer, so that what the far end took is not sent again.
func (t *turn) drain() {
	t.flush()
	for overdue := t.writing.Done(); t.inFlight > 0; {
		select {
		case w := <-t.answers:
			t.finish(w)
		case <-overdue:
			t.disconnect()
			overdue = nil
		}
	}
}
