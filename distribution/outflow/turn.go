package outflow

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/selector"
	"github.com/sluicemq/sluice/distribution"
)

// A turn is one subscription. Its prefetch is the connection's window, so
// whatever the broker delivers can be written at once.
type turn struct {
	*lane
	session  *broker.Session
	consumer *broker.Consumer
	identity string
	hub      string
	prefetch int
	// ahead is set while the turn looks past held messages, and kept counts those that it has added to them.
	ahead bool
	kept  int

	answers  chan *write // of a pipeline
	inFlight int
	unsynced int
	// err is the first failure. After it nothing new is started.
	err error
}

// A write is a delivery on its way, and then its answer.
type write struct {
	distribution.Delivery
	message    message.Message
	tag, id    uint64
	protection broker.Protection
	err        error
	// stopped is set if the flow's steps did not let it reach the sink.
	stopped *broker.Settlement
}

// takeTurn subscribes to the messages that picks matches, or with nil to all of the flow's.
func (l *lane) takeTurn(picks *selector.Selector, work func(*turn)) error {
	session, err := l.connect()
	if err != nil {
		return err
	}
	conn := session.Conn()
	defer conn.Close()
	t := &turn{lane: l, session: session}
	t.hub, err = session.Identity()
	if err != nil {
		return err
	}
	t.identity, err = l.memory.open(session)
	if err != nil {
		return err
	}
	t.consumer, err = l.subscribe(session, picks, l.far().clearLink)
	if err != nil {
		return err
	}
	t.consumer.Start()
	l.flow.Ready()

	work(t)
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
		if len(events) > 0 {
			quiet = 0
		}
		t.handle(events)
		t.collect()
		if len(events) > 0 || !t.going() {
			continue
		}
		t.flush()
		conn.Flush()
		select {
		case <-conn.Ready():
		case w := <-t.answers:
			t.finish(w)
		case <-idle.C:
			quiet++
			if quiet >= 2 && t.inFlight == 0 {
				t.disconnect()
			}
		case <-t.ctx.Done():
		}
	}
}

func (t *turn) handle(events []broker.Event) {
	for i := 0; i < len(events) && t.going(); i++ {
		switch events[i].Kind {
		case broker.Delivery:
			t.fail(t.start(&events[i]))
		case broker.Cancelled:
			t.fail(fmt.Errorf("%s: %s", t.From, events[i].Data))
		}
	}
}

func (t *turn) start(event *broker.Event) error {
	w := &write{tag: event.Tag, id: event.ID, protection: event.Protection}
	if err := event.Decode(&w.message); err != nil {
		return err
	}
	if event.Stopped != nil {
		w.stop(event.Stopped)
		t.inFlight++
		t.finish(w)
		return nil
	}
	if t.limiter != nil && t.awaitRate() {
		if deadline := w.message.Deadline(); t.ctx.Err() != nil || !deadline.IsZero() && time.Now().After(deadline) {
			return t.session.Settle(broker.Settlement{Tag: w.tag, Outcome: broker.Release})
		}
	}
	if t.far().notBefore.Load() != 0 && t.far().held() > 0 {
		return errPaused
	}
	if t.writer == nil {
		if err := t.dial(); err != nil {
			return err
		}
	}
	if cap(t.answers) != t.window {
		t.answers = make(chan *write, t.window)
	}
	if t.prefetch != t.window && !t.ahead && !t.streak.holding.Load() {
		t.prefetch = t.window
		t.consumer.SetPrefetch(t.window)
	}
	progress, err := t.memory.progress(t.session, &w.message)
	if err != nil {
		return err
	}
	w.Delivery = distribution.Delivery{
		Message: &w.message, Key: deliveryKey(t.identity, event.ID, &w.message), Hub: t.hub, Repeat: event.Redelivered, Progress: progress,
		Encrypted: event.Protection.Encrypted(), Held: event.Redelivered && t.streak.hasRefused(&w.message),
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

// stop gives w the verdict of the flow's steps, as if that were the sink's answer.
func (w *write) stop(verdict *broker.Settlement) {
	// Further lines are a program's standard error, which is for the dead letter alone.
	text, _, _ := strings.Cut(verdict.Detail, "\n")
	w.stopped, w.Encrypted = verdict, w.protection.Encrypted()
	w.err = &distribution.Refusal{Err: distribution.Summarize(errors.New(text), verdict.StepSummary()), Final: verdict.Outcome == broker.Reject}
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
