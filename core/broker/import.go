package broker

import (
	"cmp"

	"github.com/dustin/go-humanize"

	"github.com/sluicemq/sluice/core/bulk"
	"github.com/sluicemq/sluice/core/internal/annotation"
	"github.com/sluicemq/sluice/core/internal/prepared"
	"github.com/sluicemq/sluice/core/internal/rewrite"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/refusal"
)

// CheckImport makes the checks of bulk.Import.Add that concern the message itself, and changes nothing.
func (s *Session) CheckImport(m message.Message) error {
	h := s.enter()
	defer s.leave()
	m.Sender, m.Received, m.Serial = cmp.Or(m.Sender, s.conn.options.User.Name()), h.now, h.journal.LastID()
	if err := cmp.Or(s.ended(), s.needAdmin(), rewrite.ReadSchedule(&m, h.now)); err != nil {
		return err
	}
	h.head = m.AppendHead(h.head[:0])
	if fault := h.checkHead(&m, h.head); fault != nil {
		return fault
	}
	return nil
}

// CheckRoom reports why a destination could not now take that many more messages,
// with bodies of that many bytes in all, which take that much of the disk.
func (s *Session) CheckRoom(to message.Destination, messages int, bytes, disk int64) error {
	h := s.enter()
	defer s.leave()
	if limit := h.broker.limits.Load().Disk; limit > 0 && h.broker.budget.Kept()+disk > limit {
		return refusal.New(refusal.NoSpace, "another %s would take the journal past limits.disk (%s)", humanize.IBytes(uint64(disk)), humanize.IBytes(uint64(limit)))
	}
	if err := cmp.Or(s.ended(), (*sessionView)(s).CheckVolume(disk)); err != nil {
		return err
	}
	_, err := (*sessionView)(s).CheckSends(to, bulk.Load{Messages: int64(messages), Bytes: bytes}, false)
	return err
}

// prepareImport is Conn.prepare for a message that may have arrived once before. It may let go of the lock.
func (c *Conn) prepareImport(m *message.Message, pass *routingPass) error {
	h, arrived := c.host, !m.Received.IsZero()
	m.Sender, m.Seal = cmp.Or(m.Sender, c.options.User.Name()), ""
	if !arrived {
		m.Received = h.now
	}
	annotation.ForgetRoute(m)
	if err := c.checkDestination(m, pass); err != nil {
		return err
	}
	c.producers.Note(m.Destination, h.now)
	m.Serial = h.journal.NextID()
	if !arrived { // otherwise its schedule was read then
		if err := rewrite.ReadSchedule(m, h.now); err != nil {
			return err
		}
	}
	if from := rewrite.DiedAt(m); from != (message.Destination{}) {
		h.sealers.RestrictReaders(m, from) // an exported dead letter
	}
	return nil
}

// AddHidden admits one message of an import, hidden until that is committed. It may let go of the lock.
func (v *sessionView) AddHidden(m *message.Message, tx *prepared.Tx) error {
	s, h := (*Session)(v), v.conn.host
	if err := s.conn.unlockAndAwaitDisk(len(m.Body)); err != nil {
		return err
	}
	a := h.newAdmission(s)
	defer h.recycle(a)
	a.first.origin = fromImport
	if err := a.admit(new(*m)); err != nil {
		return err
	}
	if err := a.unlockAndStage(); err != nil {
		return err
	}
	a.replaceDeletedQueues()
	h.atomically(func(w *write) {
		w.prepared = tx
		_ = a.store(w) // only a partial write can be refused
	})
	return nil
}
