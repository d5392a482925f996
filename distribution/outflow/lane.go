package outflow

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sluicemq/sluice/core/flow"
	"github.com/sluicemq/sluice/core/selector"
	"github.com/sluicemq/sluice/distribution"
)

const (
	// idleTimeout closes a connection before most servers would.
	idleTimeout = 30 * time.Second
	// A lane that goes past failing messages takes a breath after this many in a
	// row, so that a far end which defers everything is not hammered.
	patience = 16
	breath   = 100 * time.Millisecond
)

// errPaused ends a turn because the far end has asked another lane for a pause.
var errPaused = errors.New("the far end has asked for a pause")

// A lane is one unit of a flow's concurrency: one consumer and one connection.
// It works in turns. A turn ends at the first failure, and gives back all that it
// holds, so that no message is out of an operator's reach while the lane waits.
type lane struct {
	*loop
	*route
	// ctx ends when the flow is told to stop, and writing a grace period later.
	ctx, writing context.Context
	backoff      flow.Backoff

	writer   distribution.Writer
	pipeline distribution.Pipeline // the writer, if it is one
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
		if err := l.takeTurn(cmp.Or(l.narrowed, l.picks), (*turn).work); l.ctx.Err() == nil {
			wait = l.setBack(err)
		}
	}
}

// setBack acts on the error that ended a turn, and returns how long to wait.
func (l *lane) setBack(err error) time.Duration {
	if errors.Is(err, errPaused) {
		return 0
	}
	if _, held := errors.AsType[heldError](err); held {
		return l.hold(err)
	}
	_, deferred := errors.AsType[*distribution.Refusal](err)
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

// hold is setBack for a message that is held.
func (l *lane) hold(err error) time.Duration {
	l.markDown(l.flow.Held(err))
	if l.lookAhead() {
		return 0
	}
	if len(l.fars) > 1 {
		l.disconnect()
	}
	return l.backoff.Failed()
}

// selector picks the lane's messages from the queue or the subscription that it reads.
func (l *lane) selector() *selector.Selector {
	if !l.From.IsQueue() {
		return l.picks // the subscription has applied the flow's own
	}
	return cmp.Or(l.narrowed, l.picks, l.Settings.Selector)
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
		return l.secrets.Clean(err)
	}
	l.writer, l.window = writer, 1
	l.pipeline, _ = writer.(distribution.Pipeline)
	if l.pipeline != nil {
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

// maxLeft bounds what a lane's selector can grow to.
const maxLeft = 32

// leave reports whether the lane can stop taking the messages that test matches.
func (l *lane) leave(test string) bool {
	if !l.From.IsQueue() || len(l.left) >= maxLeft || slices.Contains(l.left, test) {
		return false
	}
	text := "NOT (" + test + ")"
	if before := l.selector().String(); before != "" {
		text += " AND (" + before + ")"
	}
	narrowed, err := selector.Parse(text)
	if err == nil {
		l.left, l.narrowed = append(l.left, test), narrowed
	}
	return err == nil
}
