package broker

import (
	"cmp"

	"github.com/dustin/go-humanize"

	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/queue"
)

// CheckImport makes the checks of Import that concern the message itself, and changes nothing.
func (s *Session) CheckImport(m message.Message) error {
	h := s.enter()
	defer s.leave()
	m.Sender, m.Received, m.Serial = cmp.Or(m.Sender, s.conn.options.User.Name()), h.now, h.journal.LastID()
	if err := cmp.Or(s.ended(), s.needAdmin(), h.readSchedule(&m)); err != nil {
		return err
	}
	h.head = m.AppendHead(h.head[:0])
	return h.checkHead(&m, h.head)
}

// CheckRoom reports why a destination could not now take that many more messages,
// with bodies of that many bytes in all, which take that much of the disk.
func (s *Session) CheckRoom(to message.Destination, messages int, bytes, disk int64) error {
	h := s.enter()
	defer s.leave()
	if limit := h.broker.limits.Load().Disk; limit > 0 && h.broker.budget.Disk()+disk > limit {
		return refuse(NoSpace, "another %s would take the journal past limits.disk (%s)", humanize.IBytes(uint64(disk)), humanize.IBytes(uint64(limit)))
	}
	return s.approve(Change{DryRun: true}, plan{Changed: Changed{Bytes: disk}, loads: map[message.Destination]load{to: {int64(messages), bytes}}})
}

// Import puts an exported message on a queue. Unlike Send it keeps the message's
// sender and time of arrival, and ignores its de-duplication key, so it is for
// administrators. If replaces is not 0, the waiting message with that id goes.
func (s *Session) Import(m *message.Message, replaces uint64) error {
	c, h := s.conn, s.enter()
	defer s.leave()
	if err := cmp.Or(s.needAdmin(), c.admit(len(m.Body))); err != nil {
		return err
	}
	sender, received, userID, deliverAt := m.Sender, m.Received, m.UserID, m.DeliverAt
	m.UserID = ""
	if err := c.prepare(m); err != nil {
		return err
	}
	if m.Sender, m.UserID = cmp.Or(sender, m.Sender), userID; !received.IsZero() {
		m.Received, m.DeliverAt = received, deliverAt // its schedule was read when it first arrived
	}
	if from := origin(m); from != (message.Destination{}) {
		m = new(*m)
		h.confine(m, from) // an exported dead letter
	}
	content := journal.Content{Head: m.AppendHead(nil), Body: m.Body}
	defer h.journal.Unstage(&content)
	if err := cmp.Or(h.checkHead(m, content.Head), s.stage(m, &content)); err != nil {
		return err
	}
	targets := h.route(m, nil)
	if err := h.checkPaused(m.Destination, targets); err != nil {
		return err
	}
	if replaces == 0 {
		if err := h.checkRoom(m, targets, false); err != nil {
			return err
		}
		return h.enqueue(m, &content, targets, false)
	}
	var old *queue.Entry
	if m.Destination.IsQueue() && len(targets) == 1 {
		old = targets[0].FindID(replaces)
	}
	if old == nil || !old.State().Queued() {
		return refuse(NotFound, "no message %d is waiting in %s", replaces, m.Destination)
	}
	h.journal.Begin()
	defer h.journal.End()
	h.remove(targets[0], old)
	h.approved = true
	defer func() { h.approved = false }()
	return h.enqueue(m, &content, targets, false)
}
