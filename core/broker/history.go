package broker

import (
	"cmp"

	"github.com/sluicemq/sluice/core/history"
	"github.com/sluicemq/sluice/core/message"
)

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
	if err == nil && h.config.InNamespace(change.Of) {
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
