package bridges

import (
	"context"
	"strconv"
	"time"

	"github.com/sluicemq/sluice/acquisition"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/trail"
)

const (
	// maxEchoes bounds the memory of the marks that have come back.
	maxEchoes = 1 << 16
	// echoState names the state that has echoes.latest.
	echoState = "echo"
)

// echoes tell a message's echo from a far client's retry, which is alike in everything: each copy that is
// sent echoes once. Where that cannot be told, the message counts as a retry, which is a repeat and no loss.
type echoes struct {
	// seen has the marks that have come back of those that were sent after since.
	seen  map[string]bool
	since int64
	// latest is when the last of all that have come back was sent.
	latest int64
}

// resumeEchoes is for a new subscription.
func (s *Source[T]) resumeEchoes(ctx context.Context, in acquisition.Intake) error {
	now := time.Now().UnixNano()
	latest, _ := strconv.ParseInt(string(in.State(echoState)), 10, 64) // none has come back yet
	missed := s.NeverDurable || s.Durable.isNew(in)
	if missed || latest > now {
		latest = now
	}
	s.echoes = echoes{since: latest, latest: latest}
	if missed && s.Durable != nil && s.Durable.Definition != "" {
		return in.SetState(ctx, echoState, s.echoes.state())
	}
	return nil
}

// recordNew notes a mark, and reports whether it is sure to be new.
func (e *echoes) recordNew(k mark) bool {
	key := digest(strconv.FormatInt(k.sent, 10), k.delivery, k.echo)
	if k.sent <= e.since || e.seen[key] {
		return false
	}
	if e.seen == nil || len(e.seen) >= maxEchoes {
		e.seen, e.since = map[string]bool{}, e.latest
	}
	e.seen[key], e.latest = true, max(e.latest, k.sent)
	return true
}

func (e *echoes) state() []byte { return strconv.AppendInt(nil, e.latest, 10) }

// restoreTrail gives a foreign broker's message its trail, and reports whether it is to be stored. It is not if
// it has just left the flow's own topic.
func (s *Source[T]) restoreTrail(a *Arrival[T]) bool {
	m, to := a.Message, s.Env.To
	trail.Drop(m)
	if k, marked := takeMark(m); marked {
		if !to.IsQueue() && k.echo == echoDigest(m, trail.HopAt(s.Env.Hub, to), a.Address) && s.echoes.recordNew(k) {
			s.Env.Log.Debug("bridge passed over a message that the subscribers here have had")
			return false
		}
		m.Properties.Set(trail.Property, message.String(string(k.path)))
	}
	trail.SetSource(m, trail.Source{Broker: s.Broker, Address: a.Address, Routed: a.Routed && to.IsQueue()})
	return true
}
