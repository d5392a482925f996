package bulk

import (
	"cmp"
	"fmt"
	"runtime"
	"slices"
	"strconv"

	"github.com/sluicemq/sluice/core/internal/prepared"
	"github.com/sluicemq/sluice/core/internal/store"
	"github.com/sluicemq/sluice/core/internal/table"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/queue"
	"github.com/sluicemq/sluice/core/refusal"
)

// An Import adds exported messages to queues, all or none even across a crash. Unlike a
// transaction it holds none of them in memory: each is stored as it is added, hidden as those of
// a prepared transaction are, and a start removes those of an import that was not committed.
type Import struct {
	operator *Operator
	hidden   prepared.Tx
	replaced []prepared.Entry
}

// BeginImport starts an import. End it with Commit or Rollback.
func (o *Operator) BeginImport() *Import { return &Import{operator: o} }

// Add admits a message. Unlike Send it keeps the message's sender and time of arrival, and ignores its
// de-duplication key, so it is for administrators. If replaces is not 0, the waiting message with that id goes.
func (i *Import) Add(m *message.Message, replaces uint64) error {
	s, r := i.operator.session, i.operator.runner
	s.Enter()
	defer s.Leave()
	if err := cmp.Or(s.Err(), i.operator.client.Rights.NeedAdmin()); err != nil {
		return err
	}
	if replaces != 0 {
		q := r.host.FindQueue(m.Destination.Key)
		if !m.Destination.IsQueue() || q == nil || q.Entries().FindID(replaces) == nil {
			return refusal.New(refusal.NotFound, "no message %d is waiting in %s", replaces, m.Destination)
		}
		i.replaced = append(i.replaced, prepared.Entry{Queue: q.ID(), Key: q.Entries().FindID(replaces).Key()})
	}
	return s.AddHidden(m, &i.hidden)
}

// Commit shows the messages, and returns once that is on disk. If a queue has no room for its
// share, or a message that is to be replaced no longer waits, it rolls back and says so.
func (i *Import) Commit() error {
	s, r := i.operator.session, i.operator.runner
	s.Enter()
	defer s.Leave()
	err := cmp.Or(i.unlockAndCheck(), s.Err())
	if err != nil {
		i.rollBack()
		return err
	}
	name := strconv.FormatUint(r.journal.NextID(), 10)
	r.journal.Begin()
	for _, old := range i.replaced {
		q := r.host.QueueByID(old.Queue)
		r.host.Discard(q, q.Entries().Find(old.Key))
	}
	imports.Set(r.journal, name, "committed")
	importEntries(name).Save(r.journal, i.hidden.Encode())
	r.journal.End()
	entries := i.hidden.Entries
	i.hidden.Entries = nil
	r.showImport(name, entries)
	if err := r.journal.Wait(r.journal.Tail()); err != nil {
		return refusal.New(refusal.Unavailable, "%v; once the hub is back, the import has been made whole or not at all", s.Unavailable(err))
	}
	return nil
}

// unlockAndCheck refuses an import that no longer fits, or whose messages to replace have gone. It lets go of the lock between slices.
func (i *Import) unlockAndCheck() error {
	host, added := i.operator.runner.host, map[store.Store]Load{}
	count := func(c prepared.Entry, sign int64) *queue.Entry {
		q := host.QueueByID(c.Queue)
		if q == nil {
			return nil
		}
		e := q.Entries().Find(c.Key)
		if e != nil {
			added[q] = Load{added[q].Messages + sign, added[q].Bytes + sign*int64(e.BodySize)}
		}
		return e
	}
	for n, c := range i.hidden.Entries {
		count(c, 1)
		if (n+1)%sliceSize == 0 {
			host.Yield(runtime.Gosched)
		}
	}
	seen := map[prepared.Entry]bool{}
	for _, old := range i.replaced {
		e := count(old, -1)
		if e == nil || !e.State().Queued() || seen[old] {
			return refusal.New(refusal.NotFound, "message %d, which was to be replaced, is no longer waiting", old.Key.ID)
		}
		seen[old] = true
	}
	for q, more := range added {
		if err := host.CheckRoom(q, more); err != nil && more.Messages > 0 {
			return err
		}
	}
	return nil
}

// Rollback removes what has been added. It does nothing after Commit.
func (i *Import) Rollback() {
	i.operator.session.Enter()
	defer i.operator.session.Leave()
	i.rollBack()
}

// rollBack lets go of the lock between slices.
func (i *Import) rollBack() {
	i.operator.runner.unlockAndResolve(i.hidden.Entries, false)
	i.hidden.Entries = nil
}

// unlockAndResolve lets go of the lock between slices. If the virtual host ends, its next start goes on.
func (r *Runner) unlockAndResolve(entries []prepared.Entry, commit bool) (done bool) {
	for slice := range slices.Chunk(entries, sliceSize) {
		if r.host.Err() != nil {
			return false
		}
		r.host.Resolve(slice, commit)
		r.host.Yield(runtime.Gosched)
	}
	return true
}

// showImport makes the messages of a committed import visible. It lets go of the lock between slices.
func (r *Runner) showImport(name string, entries []prepared.Entry) {
	done := r.unlockAndResolve(entries, true)
	if done {
		r.journal.Begin()
		imports.Unset(r.journal, name)
		importEntries(name).Drop(r.journal)
		r.journal.End()
	}
}

// finishImports completes those that were committed before a stop or a crash. The hidden entries that
// then belong to no prepared transaction are those of imports that were not. It lets go of the lock.
func (r *Runner) finishImports() error {
	for name := range r.journal.All(imports.Name) {
		var committed prepared.Tx
		if err := committed.Decode(importEntries(name).Load(r.journal)); err != nil {
			return fmt.Errorf("an unfinished import in the journal is damaged: %w", err)
		}
		r.showImport(name, committed.Entries)
	}
	owned := map[uint64]bool{}
	for p := range r.prepared.All() {
		for _, c := range p.Entries {
			owned[c.Key.ID] = true
		}
	}
	var abandoned []prepared.Entry
	for c := range r.host.Hidden {
		if !owned[c.Key.ID] {
			abandoned = append(abandoned, c)
		}
	}
	if len(abandoned) > 0 {
		r.log.Info("removing the messages of an import that was interrupted", "messages", len(abandoned))
		r.unlockAndResolve(abandoned, false)
	}
	return nil
}

// imports are those that are decided and not yet visible, by name.
var imports = table.Table[string, string]{Name: "imports", Key: table.Text, Value: table.Text}

func importEntries(name string) table.Blob { return table.Blob("imports/" + name) }
