package broker

import (
	"cmp"
	"iter"
	"time"

	"github.com/sluicemq/sluice/core/history"
	"github.com/sluicemq/sluice/core/internal/store"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/queue"
)

// recorderHost is a host as its history sees it.
type recorderHost host

func (r *recorderHost) Now() time.Time        { return r.now }
func (r *recorderHost) Uptime() time.Duration { return r.uptime }
func (r *recorderHost) WakeTimers()           { wake(r.wakeClock) }

func (r *recorderHost) FindQueue(name string) store.Store {
	if q := r.queues[name]; q != nil {
		return q
	}
	return nil
}

func (r *recorderHost) AllQueues() iter.Seq[store.Store] {
	return func(yield func(store.Store) bool) {
		for _, q := range r.byID {
			if !yield(q) {
				return
			}
		}
	}
}

func (r *recorderHost) Reschedule(q store.Store, e *queue.Entry) {
	q.Entries().Set(e, (*host)(r).schedule(q.(*Queue), &e.Entry))
}

func (r *recorderHost) SuspendDelivery(q store.Store) { q.(*Queue).suspended++ }

func (r *recorderHost) ResumeDelivery(q store.Store) {
	q.(*Queue).suspended--
	(*host)(r).markDirty(q.(*Queue))
}

// Histories lists the records of a destination, or with the zero one of all, that
// the user may read. A monitor sees all.
func (s *Session) Histories(of message.Destination) ([]history.Status, error) {
	c, h := s.conn, s.enter()
	defer s.leave()
	c.await(h.journal.Tail())
	return h.history.Statuses(func(k history.Key) bool {
		return (of == message.Destination{} || of == k.Of) && (c.options.User.Monitor() || k.NeedToRead(&c.rights) == nil)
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

// Tracking reports whether any destination of the virtual host is tracked.
func (s *Session) Tracking() bool {
	h := s.enter()
	defer s.leave()
	return h.history.Tracking()
}
