package broker

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/dustin/go-humanize"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/queue"
)

// CheckImport makes the checks of Import.Add that concern the message itself, and changes nothing.
func (s *Session) CheckImport(m message.Message) error {
	h := s.enter()
	defer s.leave()
	m.Sender, m.Received, m.Serial = cmp.Or(m.Sender, s.conn.options.User.Name()), h.now, h.journal.LastID()
	if err := cmp.Or(s.ended(), s.needAdmin(), h.readSchedule(&m)); err != nil {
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
	if limit := h.broker.limits.Load().Disk; limit > 0 && h.broker.budget.Disk()+disk > limit {
		return refuse(NoSpace, "another %s would take the journal past limits.disk (%s)", humanize.IBytes(uint64(disk)), humanize.IBytes(uint64(limit)))
	}
	return s.approve(Change{DryRun: true}, plan{Changed: Changed{Bytes: disk}, loads: map[message.Destination]load{to: {int64(messages), bytes}}})
}

// An Import adds exported messages to queues, all or none even across a crash. Unlike a
// transaction it holds none of them in memory: each is stored as it is added, hidden as those of
// a prepared transaction are, and a start removes those of an import that was not committed.
type Import struct {
	session  *Session
	hidden   prepared
	replaced []clause
}

// BeginImport starts an import. End it with Commit or Rollback.
func (s *Session) BeginImport() *Import { return &Import{session: s} }

// Add admits a message. Unlike Send it keeps the message's sender and time of arrival, and ignores its
// de-duplication key, so it is for administrators. If replaces is not 0, the waiting message with that id goes.
func (i *Import) Add(m *message.Message, replaces uint64) error {
	s, h := i.session, i.session.enter()
	defer s.leave()
	if err := s.needAdmin(); err != nil {
		return err
	}
	if err := s.conn.awaitDisk(len(m.Body)); err != nil {
		return err
	}
	if replaces != 0 {
		q := h.queues[m.Destination.Key]
		if !m.Destination.IsQueue() || q == nil || q.FindID(replaces) == nil {
			return refuse(NotFound, "no message %d is waiting in %s", replaces, m.Destination)
		}
		i.replaced = append(i.replaced, clause{queue: q.id, key: q.FindID(replaces).Key()})
	}
	a := h.newAdmission(s)
	defer h.recycle(a)
	a.first.origin = fromImport
	if err := a.admit(new(*m)); err != nil {
		return err
	}
	if err := a.stage(); err != nil {
		return err
	}
	a.refresh()
	h.atomically(func(w *write) {
		w.prepared = &i.hidden
		_ = a.store(w) // only a partial write can be refused
	})
	return nil
}

// prepareImport is Conn.prepare for a message that may have arrived once before.
func (c *Conn) prepareImport(m *message.Message, l *leg) error {
	h, arrived := c.host, !m.Received.IsZero()
	m.Sender, m.Seal = cmp.Or(m.Sender, c.options.User.Name()), ""
	if !arrived {
		m.Received = h.now
	}
	forgetRoute(m)
	if err := c.checkDestination(m, l); err != nil {
		return err
	}
	c.noteSend(m.Destination)
	m.Serial = h.journal.NextID()
	if !arrived { // otherwise its schedule was read then
		if err := h.readSchedule(m); err != nil {
			return err
		}
	}
	if from := diedAt(m); from != (message.Destination{}) {
		h.confine(m, from) // an exported dead letter
	}
	return nil
}

// Commit shows the messages, and returns once that is on disk. If a queue has no room for its
// share, or a message that is to be replaced no longer waits, it rolls back and says so.
func (i *Import) Commit() error {
	s, h := i.session, i.session.enter()
	defer s.leave()
	if err := cmp.Or(s.ended(), i.check()); err != nil {
		i.rollBack()
		return err
	}
	name := strconv.FormatUint(h.journal.NextID(), 10)
	h.atomically(func(*write) {
		for _, old := range i.replaced {
			q := h.byID[old.queue]
			h.dropped[Deleted]++
			h.remove(q, q.Find(old.key))
		}
		h.journal.Set(importTable, name, "committed")
		h.saveParts(importTable+"/"+name, i.hidden.encode())
	})
	clauses := i.hidden.clauses
	i.hidden.clauses = nil
	h.showImport(name, clauses)
	if err := h.journal.Wait(h.journal.Tail()); err != nil {
		return refuse(Unavailable, "%v; once the hub is back, the import has been made whole or not at all", h.unavailable(err))
	}
	return nil
}

func (i *Import) check() error {
	h, added := i.session.conn.host, map[*line]load{}
	count := func(c clause, sign int64) *queue.Entry {
		q := h.byID[c.queue]
		if q == nil {
			return nil
		}
		e := q.Find(c.key)
		if e != nil {
			added[q] = load{added[q].messages + sign, added[q].bytes + sign*int64(e.BodySize)}
		}
		return e
	}
	for n, c := range i.hidden.clauses {
		count(c, 1)
		if (n+1)%scanSlice == 0 {
			h.breathe()
		}
	}
	seen := map[clause]bool{}
	for _, old := range i.replaced {
		if e := count(old, -1); e == nil || !e.State().Queued() || seen[old] {
			return refuse(NotFound, "message %d, which was to be replaced, is no longer waiting", old.key.ID)
		}
		seen[old] = true
	}
	for q, more := range added {
		if more.messages > 0 && q.archive == nil && q.refuses() && q.over(more) {
			return noRoom(q, more)
		}
	}
	return nil
}

// Rollback removes what has been added. It does nothing after Commit.
func (i *Import) Rollback() {
	i.session.enter()
	defer i.session.leave()
	i.rollBack()
}

func (i *Import) rollBack() {
	i.session.conn.host.fulfilInSlices(i.hidden.clauses, false)
	i.hidden.clauses = nil
}

// fulfilInSlices lets go of the lock between slices. If the virtual host ends, its next start goes on.
func (h *host) fulfilInSlices(clauses []clause, commit bool) (done bool) {
	for slice := range slices.Chunk(clauses, scanSlice) {
		if h.ended.Load() != nil {
			return false
		}
		h.atomically(func(w *write) {
			for _, c := range slice {
				h.fulfil(c, "", commit, w)
			}
		})
		h.doChores()
		h.flush()
		h.breathe()
	}
	return true
}

func (h *host) showImport(name string, clauses []clause) {
	if h.fulfilInSlices(clauses, true) {
		h.atomically(func(*write) {
			h.journal.Unset(importTable, name)
			h.dropParts(importTable + "/" + name)
		})
	}
}

// finishImports completes those that were committed before a stop or a crash. The hidden entries that
// then belong to no prepared transaction are those of imports that were not.
func (h *host) finishImports() error {
	for name := range h.journal.All(importTable) {
		var committed prepared
		if err := committed.read(h.loadParts(importTable + "/" + name)); err != nil {
			return fmt.Errorf("an unfinished import in the journal is damaged: %w", err)
		}
		h.showImport(name, committed.clauses)
	}
	owned := map[uint64]bool{}
	for _, p := range h.prepared {
		for _, c := range p.clauses {
			owned[c.key.ID] = true
		}
	}
	var abandoned []clause
	for _, q := range h.byID {
		if q.promised == 0 {
			continue
		}
		for e := range q.After(queue.Start) {
			if e.Flags&preparedFlag != 0 && !owned[e.ID] {
				abandoned = append(abandoned, clause{q.id, e.Key(), sent})
			}
		}
	}
	if len(abandoned) > 0 {
		h.log.Info("removing the messages of an import that was interrupted", "messages", len(abandoned))
		h.fulfilInSlices(abandoned, false)
	}
	return nil
}
