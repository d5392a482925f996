package broker

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"time"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/history"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/queue"
	"github.com/sluicemq/sluice/core/refusal"
	"github.com/sluicemq/sluice/core/stream"
)

// recorderHost is a host as its history sees it.
type recorderHost host

func (r *recorderHost) Now() time.Time        { return r.now }
func (r *recorderHost) Uptime() time.Duration { return r.uptime }
func (r *recorderHost) WakeTimers()           { wake(r.wakeClock) }

func (r *recorderHost) FindQueue(name string) history.Queue {
	if q := r.queues[name]; q != nil {
		return q
	}
	return nil
}

func (r *recorderHost) AllQueues() iter.Seq[history.Queue] {
	return func(yield func(history.Queue) bool) {
		for _, q := range r.byID {
			if !yield(q) {
				return
			}
		}
	}
}

func (r *recorderHost) Reschedule(q history.Queue, e *queue.Entry) {
	q.Entries().Set(e, (*host)(r).schedule(q.(*Queue), &e.Entry))
}

func (r *recorderHost) SuspendDelivery(q history.Queue) { q.(*Queue).suspended++ }

func (r *recorderHost) ResumeDelivery(q history.Queue) {
	q.(*Queue).suspended--
	(*host)(r).markDirty(q.(*Queue))
}

// needToRead checks the right to read a record: a topic's readers have it for what
// the topic retains, and the owner for everything.
func (c *Conn) needToRead(k history.Key) error {
	if k.Record == history.Retain && !c.rights.Owns(k.Of) {
		return c.rights.Need(access.Read, k.Of)
	}
	return c.rights.NeedOwner(k.Of)
}

// mayReadRetained checks a retained message's own topic, which may be a descendant of the log's.
func (c *Conn) mayReadRetained(l *history.Log, m *message.Message) bool {
	topic := message.Topic(m.Destination.Key) // whichever exchange it came through
	return topic == l.Of || c.rights.Can(access.Read, topic) || c.rights.Owns(topic)
}

// openLog returns a log that the user may read, or nil if there is none.
func (s *Session) openLog(k history.Key) (*history.Log, error) {
	if err := cmp.Or(s.ended(), k.Validate()); err != nil {
		return nil, err
	}
	if err := s.conn.needToRead(k); err != nil {
		return nil, err
	}
	return s.conn.host.history.Open(k), nil
}

// Histories lists the records of a destination, or with the zero one of all, that
// the user may read. A monitor sees all.
func (s *Session) Histories(of message.Destination) ([]history.Status, error) {
	c, h := s.conn, s.enter()
	defer s.leave()
	c.await(h.journal.Tail())
	return h.history.Statuses(func(k history.Key) bool {
		return (of == message.Destination{} || of == k.Of) && (c.options.User.Monitor() || c.needToRead(k) == nil)
	}), s.ended()
}

// ChangeHistory is for a destination's owner and for administrators.
func (s *Session) ChangeHistory(change history.Change) (history.Status, error) {
	c, h := s.conn, s.enter()
	defer s.leave()
	err := cmp.Or(s.ended(), change.Validate(), c.rights.NeedOwner(change.Of))
	if err == nil && h.config.Governed(change.Of) {
		err = h.namespace.LimitHistory(c.options.User, &change.Keep)
	}
	if err != nil {
		return history.Status{}, err
	}
	defer func() { c.await(h.journal.Tail()) }()
	return h.history.Change(change, c.rights.NeedAdmin())
}

// History yields the messages that a query picks, as Scan does. The ID of each is its
// position, and Due is when it went through.
func (s *Session) History(ctx context.Context, query history.Query) iter.Seq2[*Found, error] {
	return func(yield func(*Found, error) bool) {
		if err := s.searchLog(ctx, query, func(f *Found) bool { return yield(f, nil) }); err != nil {
			yield(nil, err)
		}
	}
}

func (s *Session) searchLog(ctx context.Context, query history.Query, yield func(*Found) bool) error {
	k := history.Key{Record: query.Record, Of: query.Of}
	if k.Record == history.Track {
		return refusal.New(refusal.Invalid, "tracking keeps journeys, not messages")
	}
	h := s.enter()
	l, err := s.openLog(k)
	if l == nil {
		s.leave()
		return cmp.Or(err, k.Missing())
	}
	sc := &scanner{session: s, upTo: h.journal.LastID(), withMessages: true, search: Search{Backward: query.Backward}}
	low, high := query.Range(l, sc.upTo, h.now)
	s.leave()
	sc.search.From = Place{Queue: l.Name(), ID: low}
	if query.Backward {
		sc.search.From.ID = high + 1
	}
	if query.End != nil {
		*query.End = sc.upTo
	}
	picks := query.Filter()
	mayRead := func(m *message.Message) bool {
		if l.Record != history.Retain || m.Destination == l.Of {
			return true
		}
		s.enter()
		defer s.leave()
		return s.conn.mayReadRetained(l, m)
	}
	return sc.scan(ctx, []store{logStore{l}}, func(f *Found) bool {
		if f.ID <= low || f.ID > high {
			return false
		}
		return !stream.IsVisible(&f.entry) || !picks(new(f.Subject())) || !mayRead(&f.Message) || yield(f)
	})
}

// Journeys returns the latest journeys that a query picks, newest first: the user's own
// messages, and all those of the destinations that the user owns.
func (s *Session) Journeys(ctx context.Context, query history.JourneyQuery) ([]history.Journey, error) {
	h, user := s.enter(), s.conn.options.User.Name()
	logs, err := h.history.TrackLogs(query.Of)
	upTo, owned, senders := h.journal.LastID(), make([]bool, len(logs)), make([][]string, len(logs))
	for i, l := range logs {
		owned[i], senders[i] = s.conn.rights.Owns(l.Of), []string{user}
		if h.config.Governed(l.Of) {
			senders[i] = h.namespace.SenderNames(user, l.Of)
		}
	}
	err = cmp.Or(s.ended(), err)
	s.leave()
	if err != nil {
		return nil, err
	}
	return query.Find(func(visit func(history.StoredStage) bool) error {
		for i, l := range logs {
			sc := &scanner{session: s, upTo: upTo, withMessages: true, withoutSteps: true, search: Search{Backward: true}}
			err := sc.scan(ctx, []store{logStore{l}}, func(f *Found) bool {
				hidden := !owned[i] && !slices.Contains(senders[i], f.Message.Sender)
				return hidden || visit(history.StoredStage{Position: f.ID, Time: f.Due, Message: &f.Message, Owned: owned[i]})
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// Tracking reports whether any destination of the virtual host is tracked.
func (s *Session) Tracking() bool {
	h := s.enter()
	defer s.leave()
	return h.history.Tracking()
}
