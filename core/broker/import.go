package broker

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/dustin/go-humanize"

	"github.com/sluicemq/sluice/core/internal/annotation"
	"github.com/sluicemq/sluice/core/internal/rewrite"
	"github.com/sluicemq/sluice/core/internal/table"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/core/queue"
	"github.com/sluicemq/sluice/core/refusal"
)

// CheckImport makes the checks of Import.Add that concern the message itself, and changes nothing.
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
	if limit := h.broker.limits.Load().Disk; limit > 0 && h.broker.budget.Disk()+disk > limit {
		return refusal.New(refusal.NoSpace, "another %s would take the journal past limits.disk (%s)", humanize.IBytes(uint64(disk)), humanize.IBytes(uint64(limit)))
	}
	return s.approve(Change{DryRun: true}, plan{Changed: Changed{Bytes: disk}, loads: map[message.Destination]load{to: {int64(messages), bytes}}})
}

// An Import adds exported messages to queues, all or none even across a crash. Unlike a
// transaction it holds none of them in memory: each is stored as it is added, hidden as those of
// a prepared transaction are, and a start removes those of an import that was not committed.
type Import struct {
	session  *Session
	hidden   prepared
	replaced []preparedEntry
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
	if err := s.conn.unlockAndAwaitDisk(len(m.Body)); err != nil {
		return err
	}
	if replaces != 0 {
		q := h.queues[m.Destination.Key]
		if !m.Destination.IsQueue() || q == nil || q.FindID(replaces) == nil {
			return refusal.New(refusal.NotFound, "no message %d is waiting in %s", replaces, m.Destination)
		}
		i.replaced = append(i.replaced, preparedEntry{queue: q.id, key: q.FindID(replaces).Key()})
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
	a.refresh()
	h.atomically(func(w *write) {
		w.prepared = &i.hidden
		_ = a.store(w) // only a partial write can be refused
	})
	return nil
}

// prepareImport is Conn.prepare for a message that may have arrived once before.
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
	c.noteSend(m.Destination)
	m.Serial = h.journal.NextID()
	if !arrived { // otherwise its schedule was read then
		if err := rewrite.ReadSchedule(m, h.now); err != nil {
			return err
		}
	}
	if from := rewrite.DiedAt(m); from != (message.Destination{}) {
		h.restrictReaders(m, from) // an exported dead letter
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
			h.dropped[policy.Deleted]++
			h.remove(q, q.Find(old.key))
		}
		imports.Set(h.journal, name, "committed")
		importEntries(name).Save(h.journal, i.hidden.encode())
	})
	entries := i.hidden.entries
	i.hidden.entries = nil
	h.showImport(name, entries)
	if err := h.journal.Wait(h.journal.Tail()); err != nil {
		return refusal.New(refusal.Unavailable, "%v; once the hub is back, the import has been made whole or not at all", h.unavailable(err))
	}
	return nil
}

// check refuses an import that no longer fits, or whose messages to replace have gone. It lets go of the lock between slices.
func (i *Import) check() error {
	h, added := i.session.conn.host, map[*Queue]load{}
	count := func(c preparedEntry, sign int64) *queue.Entry {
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
	for n, c := range i.hidden.entries {
		count(c, 1)
		if (n+1)%sliceSize == 0 {
			h.yieldLock()
		}
	}
	seen := map[preparedEntry]bool{}
	for _, old := range i.replaced {
		if e := count(old, -1); e == nil || !e.State().Queued() || seen[old] {
			return refusal.New(refusal.NotFound, "message %d, which was to be replaced, is no longer waiting", old.key.ID)
		}
		seen[old] = true
	}
	for q, more := range added {
		if more.messages > 0 && q.rules.RefusesWhenFull() && q.exceedsLimit(more) {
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

// rollBack lets go of the lock between slices.
func (i *Import) rollBack() {
	i.session.conn.host.unlockAndResolve(i.hidden.entries, false)
	i.hidden.entries = nil
}

// unlockAndResolve lets go of the lock between slices. If the virtual host ends, its next start goes on.
func (h *host) unlockAndResolve(entries []preparedEntry, commit bool) (done bool) {
	for slice := range slices.Chunk(entries, sliceSize) {
		if h.ended.Load() != nil {
			return false
		}
		h.atomically(func(w *write) {
			for _, c := range slice {
				h.resolveEntry(c, "", commit, w)
			}
		})
		h.runQuickTasks()
		h.flush()
		h.yieldLock()
	}
	return true
}

// showImport makes the messages of a committed import visible. It lets go of the lock between slices.
func (h *host) showImport(name string, entries []preparedEntry) {
	if h.unlockAndResolve(entries, true) {
		h.atomically(func(*write) {
			imports.Unset(h.journal, name)
			importEntries(name).Drop(h.journal)
		})
	}
}

// finishImports completes those that were committed before a stop or a crash. The hidden entries that
// then belong to no prepared transaction are those of imports that were not. It lets go of the lock.
func (h *host) finishImports() error {
	for name := range h.journal.All(imports.Name) {
		var committed prepared
		if err := committed.read(importEntries(name).Load(h.journal)); err != nil {
			return fmt.Errorf("an unfinished import in the journal is damaged: %w", err)
		}
		h.showImport(name, committed.entries)
	}
	owned := map[uint64]bool{}
	for _, p := range h.prepared {
		for _, c := range p.entries {
			owned[c.key.ID] = true
		}
	}
	var abandoned []preparedEntry
	for s := range h.allStores {
		if q, _ := s.(*Queue); q != nil && q.prepared == 0 {
			continue
		}
		for e := range s.Entries().After(queue.Start) {
			if e.Flags&preparedFlag != 0 && !owned[e.ID] {
				abandoned = append(abandoned, preparedEntry{s.ID(), e.Key(), outcomeSent})
			}
		}
	}
	if len(abandoned) > 0 {
		h.log.Info("removing the messages of an import that was interrupted", "messages", len(abandoned))
		h.unlockAndResolve(abandoned, false)
	}
	return nil
}

// imports are those that are decided and not yet visible, by name.
var imports = table.Table[string, string]{Name: "imports", Key: table.Text, Value: table.Text}

func importEntries(name string) table.Blob { return table.Blob("imports/" + name) }
