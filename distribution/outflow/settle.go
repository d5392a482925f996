package outflow

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/distribution"
)

// maxUnsynced, beyond the window, bounds the settlements that a lane has not seen
// reach the disk, and with them what a crash can repeat however slow the disk is.
const maxUnsynced = 32

// finish settles a write that has its answer. A message that it leaves unsettled
// is released, uncounted, when the turn ends.
func (t *turn) finish(w *write) {
	t.inFlight--
	w.err = t.secrets.Clean(w.err)
	refusal, refused := errors.AsType[*distribution.Refusal](w.err)
	switch {
	case refused && refusal.Leave != "" && t.leave(refusal.Leave):
		t.fail(errPaused) // The next turn begins at once, and does not take it.
	case refused && refusal.Final && w.mayBeHeld() && t.streak.holds(&w.message, w.err):
		t.proven = t.writer != nil
		t.kept++
		if !t.ahead {
			t.fail(heldError{w.shown(w.err)})
		}
	case w.err == nil, refused && refusal.Final:
		t.fail(t.conclude(w))
	case refused:
		t.putOff(w, refusal)
	default:
		// It may be this very message that breaks the connection.
		if !t.Settings.strict() && !t.proven && t.ctx.Err() == nil {
			t.setAside(w, 0)
		}
		t.fail(w.shown(w.err))
	}
}

// mayBeHeld is false if a step has found the message itself at fault, if the far end has
// taken a part of it and so works, or if its sender waits for the sink's refusal.
func (w *write) mayBeHeld() bool {
	if w.stopped != nil {
		return w.stopped.Reason != broker.Rejected
	}
	return len(w.Progress) == 0 && (w.Answer == nil || w.message.ReplyTo == "")
}

func (t *turn) conclude(w *write) error {
	if err := t.settle(w); err != nil {
		return err
	}
	t.proven, t.deferred = t.writer != nil, 0
	t.backoff.Reset()
	t.markUp()
	if w.err != nil {
		t.flow.DeadLettered(fmt.Sprintf("%.1000s", w.shown(w.err)))
	} else {
		t.flow.Succeeded(1, len(w.message.Body))
		t.streak.end(&w.message, t.ahead)
		if t.ahead {
			t.fail(errPassed)
		}
	}
	t.unsynced++
	if t.unsynced < maxUnsynced+t.window {
		return nil
	}
	t.unsynced = 0
	return t.session.Conn().Sync()
}

func (t *turn) putOff(w *write, refusal *distribution.Refusal) {
	t.proven = t.writer != nil
	if until := time.Now().Add(refusal.After).UnixNano(); refusal.After > 0 && until > t.far().notBefore.Load() {
		t.far().notBefore.Store(until)
	}
	if t.Settings.strict() {
		t.fail(w.shown(w.err))
		return
	}
	t.setAside(w, refusal.After)
	t.deferred++
	if t.deferred >= patience || len(t.fars) > 1 || refusal.After > 0 {
		t.fail(w.shown(w.err))
	} else {
		t.flow.Failed(w.shown(w.err))
	}
}

// setAside lets the messages behind w go first. Waiting as long as the message is
// old doubles the wait with no count to keep.
func (t *turn) setAside(w *write, atLeast time.Duration) {
	delay := atLeast + min(max(time.Since(w.message.Received), t.first), t.retry)
	t.fail(t.session.Settle(broker.Settlement{Tag: w.tag, Outcome: broker.Release, Delay: delay}))
}

// settle acknowledges or rejects, together with whatever else goes with that.
func (t *turn) settle(w *write) error {
	forget := w.Progress != nil && w.err == nil
	if !forget && w.Results == nil && w.Answer == nil {
		return t.session.Settle(settlement(w))
	}
	answer := t.answer(w)
	for wait := t.first; ; {
		sends := w.Results
		if answer != nil {
			sends = append(slices.Clip(sends), answer)
		}
		err := t.commit(w, sends, forget)
		switch code := broker.CodeOf(err); {
		case err == nil, code == broker.Unavailable:
			return err
		case answer != nil && code != broker.NoSpace && t.commit(w, w.Results, forget) == nil:
			t.dropAnswer(w, err)
			return nil
		case code == broker.TooLarge, code == broker.Invalid:
			w.err = distribution.Reject(distribution.Summarize(err, "the hub did not take what the sink made of it"))
			return t.session.Settle(settlement(w))
		}
		// The write is done, and may have been long: it is kept until there is room.
		err = w.shown(err)
		t.flow.Failed(err)
		if !t.flow.Sleep(t.ctx, wait) {
			return err
		}
		wait = min(2*wait, t.retry)
	}
}

func settlement(w *write) broker.Settlement {
	if w.stopped != nil {
		verdict := *w.stopped
		verdict.Tag = w.tag
		return verdict
	}
	if w.err != nil {
		return broker.Settlement{Tag: w.tag, Outcome: broker.Reject, Detail: w.err.Error()}
	}
	return broker.Settlement{Tag: w.tag, Outcome: broker.Ack}
}

func (t *turn) commit(w *write, sends []*message.Message, forget bool) error {
	tx := t.session.Begin()
	defer tx.Rollback()
	for _, m := range sends {
		m.Properties.JoinTraceOf(w.message.Properties)
		if _, err := tx.SendUnder(w.protection, m); err != nil {
			return err
		}
	}
	if forget {
		if err := tx.Forget(t.memory.scope(), progressKey(&w.message)); err != nil {
			return err
		}
	}
	if err := tx.Settle(settlement(w)); err != nil {
		return err
	}
	return tx.Commit()
}

// answer returns the sink's answer, addressed, or nil if there is none to send.
func (t *turn) answer(w *write) *message.Message {
	if w.Answer == nil || w.message.ReplyTo == "" {
		return nil
	}
	answer := w.Answer.Clone()
	answer.CorrelationID = cmp.Or(w.message.CorrelationID, w.message.ID)
	var err error
	answer.Destination, err = message.ParseDestination(w.message.ReplyTo)
	if err == nil {
		err = t.maySend(w.message.Sender, answer, w.protection)
	}
	if err != nil {
		t.dropAnswer(w, err)
		return nil
	}
	return answer
}

// maySend tries m as that user and rolls it back. The flow itself may write
// anywhere, and a reply-to address must not lend that right to a sender.
func (l *loop) maySend(name string, m *message.Message, p broker.Protection) error {
	var user *access.User
	if l.Users != nil {
		user = l.Users.Lookup(name)
	}
	if user == nil {
		return fmt.Errorf("the sender %q is not a user", name)
	}
	conn, err := l.Broker.Connect(broker.ConnOptions{Host: l.VHost, User: user, Protocol: "flow", Remote: l.Name})
	if err != nil {
		return err
	}
	defer conn.Close()
	_, err = conn.Session(0).Begin().SendUnder(p, m.Clone())
	return err
}
