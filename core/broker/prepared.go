package broker

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sluicemq/sluice/core/internal/dedup"
	"github.com/sluicemq/sluice/core/internal/table"
	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/core/queue"
	"github.com/sluicemq/sluice/core/refusal"
)

// maxXID bounds the name of a prepared transaction. XA's own takes 132 bytes, or
// 270 as text.
const maxXID = 512

// A prepared transaction has passed every check and is on disk. Its sends lie in
// their queues, where nobody sees them, and its deliveries belong to no session.
// It outlives its connection and the hub.
type prepared struct {
	xid, user string
	since     time.Time
	entries   []preparedEntry
	dedupKeys []string
}

// A preparedEntry is one entry of a prepared transaction. The numbers are stored.
type preparedEntry struct {
	queue   uint64
	key     journal.Key
	outcome Outcome // or outcomeSent
}

const outcomeSent Outcome = 255

// Prepare is the first phase of a two-phase commit. It makes all the checks of
// Commit, and ends the Tx as that does. From then on the transaction has the name
// xid, cannot fail, and waits for CommitPrepared or RollbackPrepared from any
// session of the same user. A settlement keeps only its Outcome.
func (tx *Tx) Prepare(xid string) error {
	s, h := tx.session, tx.session.conn.host
	return tx.finish(func() error {
		switch {
		case xid == "" || len(xid) > maxXID:
			return refusal.New(refusal.Invalid, "an xid has 1 to %d bytes", maxXID)
		case h.prepared[xid] != nil:
			return refusal.New(refusal.Locked, "a transaction with the xid %q is already prepared", xid)
		case s.conn.quota() != nil:
			return refusal.New(refusal.Forbidden, "user %q may prepare no transaction", s.conn.options.User.Name())
		case len(tx.keys) > 0:
			return refusal.New(refusal.Invalid, "a flow's transaction cannot be prepared")
		}
		p := &prepared{xid: strings.Clone(xid), user: s.conn.options.User.Name(), since: h.now}
		h.atomically(func(w *write) {
			w.prepared = p
			tx.storeSends(w)
			for _, each := range tx.settles {
				if d := s.unacked.withTag(each.tag); d != nil {
					h.prepareSettlement(p, d, each.settlement.Outcome)
					s.forgetDelivery(d)
				}
			}
			h.savePrepared(p)
		})
		return nil
	})
}

// addHidden adds an entry that has been journalled for the transaction.
func (p *prepared) addHidden(q *Queue, stored *journal.Entry) {
	q.Insert(stored, queue.Held)
	q.prepared++
	p.add(q.id, stored.Key(), outcomeSent)
}

func (p *prepared) add(id uint64, key journal.Key, outcome Outcome) {
	p.entries = append(p.entries, preparedEntry{id, key, outcome})
}

func (h *host) prepareSettlement(p *prepared, d *delivery, outcome Outcome) {
	q := d.queue
	if e := d.entry(); e != nil && !d.timedOut {
		e.Flags |= preparedFlag
		h.journal.Update(q.id, &e.Entry)
		q.prepared++
		p.add(q.id, e.Key(), outcome)
	}
}

func (q *Queue) errPrepared() error {
	return refusal.New(refusal.Locked, "%s holds %d messages of prepared transactions; commit or roll those back first", q.Destination(), q.prepared)
}

// CommitPrepared is the second phase. Its only refusal, but for a connection that
// has ended, is NotFound: the transaction was never prepared, or is already over.
func (s *Session) CommitPrepared(xid string) error { return s.resolve(xid, true) }

// RollbackPrepared drops a prepared transaction's sends, and returns its
// deliveries to their queues as failed ones.
func (s *Session) RollbackPrepared(xid string) error { return s.resolve(xid, false) }

// Recover returns the xids, in order, of the prepared transactions that the
// session may end: its user's, or for an administrator all.
func (s *Session) Recover() ([]string, error) {
	h := s.enter()
	defer s.leave()
	s.conn.await(h.journal.Tail())
	xids := slices.Sorted(maps.Keys(h.prepared))
	return slices.DeleteFunc(xids, func(xid string) bool { return !s.conn.mayResolve(h.prepared[xid]) }), s.ended()
}

func (c *Conn) mayResolve(p *prepared) bool {
	return p.user == c.options.User.Name() || c.options.User.Admin()
}

func (s *Session) resolve(xid string, commit bool) error {
	h := s.enter()
	defer s.leave()
	if err := s.ended(); err != nil {
		return err
	}
	p := h.prepared[xid]
	if p == nil || !s.conn.mayResolve(p) {
		s.conn.await(h.journal.Tail()) // another session may just have ended it
		return refusal.New(refusal.NotFound, "user %q has no prepared transaction with the xid %.300q", s.conn.options.User.Name(), xid)
	}
	h.atomically(func(w *write) {
		for _, c := range p.entries {
			h.resolveEntry(c, p.user, commit, w)
		}
		for _, hash := range p.dedupKeys {
			if commit && !h.dedup.Seen(hash) {
				h.dedup.Note(hash, h.now, h.uptime)
			}
		}
		h.dropPrepared(p)
	})
	return nil
}

// resolveEntry commits or rolls back one entry, unless that has gone, as a transient one has after a restart.
func (h *host) resolveEntry(c preparedEntry, user string, commit bool, w *write) {
	if l := h.history.ByID(c.queue); l != nil {
		h.history.Resolve(l, c.key, commit)
	}
	q := h.byID[c.queue]
	if q == nil || q.Find(c.key) == nil {
		return
	}
	e := q.Find(c.key)
	if e.Flags&preparedFlag == 0 {
		return // a journal that has lost records may list it all the same
	}
	e.Flags &^= preparedFlag
	q.prepared--
	w.unsynced = append(w.unsynced, q)
	switch {
	case c.outcome == outcomeSent && !commit:
		h.remove(q, e)
	case q.Deleted && (c.outcome != Ack || !commit):
		e.Flags &^= reasonMask
		h.scheduleDeadLetter(q, e, task{reason: policy.DestinationDeleted, keep: q.Durable})
	case c.outcome == outcomeSent:
		// A new id puts the message behind those that were sent while it waited.
		place := journal.Place{Queue: q.id, Entry: e.Entry}
		if q.rules.WhenFull == policy.DeadLetterNew && deadLetterReason(e) == 0 && q.exceedsLimit(load{1, int64(e.BodySize)}) {
			place.Entry.Flags |= deadLetterFlags(policy.Overflow, false)
		}
		h.relinkEntry(q, e, &place)
		h.history.Committed(q, e, &place.Entry)
		h.remove(q, e)
		h.insert(q, &place.Entry, refuseMessage, w)
	default:
		settlement := Settlement{Outcome: Requeue}
		if commit {
			settlement.Outcome = c.outcome
		}
		h.journal.Update(q.id, &e.Entry)
		h.applyOutcome(q, e, settlement, settler{user: user, received: true})
		h.markDirty(q)
	}
	h.finishDelete(q)
}

// relinkEntry journals a new entry for the message of an existing one.
func (h *host) relinkEntry(q *Queue, e *queue.Entry, place *journal.Place) {
	place.Entry.ID = h.journal.NextID()
	h.lastEntry = place.Entry.ID
	h.keys.Carried++
	h.journal.Link(q.id, &e.Entry, place)
}

type preparedHead struct{ user, since string }

// preparedHeads are by xid.
var preparedHeads = table.Table[string, *preparedHead]{Name: "prepared", Key: table.Text, Value: table.Struct(func(p *preparedHead) []table.Field {
	return []table.Field{{Name: "user", Text: &p.user}, {Name: "since", Text: &p.since}}
})}

func preparedEntries(xid string) table.Blob { return table.Blob("prepared/" + xid) }

func (h *host) savePrepared(p *prepared) {
	h.prepared[p.xid] = p
	preparedHeads.Set(h.journal, p.xid, &preparedHead{p.user, table.Int.Encode(p.since.UnixMilli())})
	preparedEntries(p.xid).Save(h.journal, p.encode())
}

func (p *prepared) encode() []byte {
	data := binary.AppendUvarint(nil, uint64(len(p.entries)))
	for _, c := range p.entries {
		data = append(binary.AppendUvarint(binary.AppendUvarint(data, c.queue), c.key.ID), c.key.Priority, byte(c.outcome))
	}
	return append(data, strings.Join(p.dedupKeys, "")...)
}

func (h *host) dropPrepared(p *prepared) {
	delete(h.prepared, p.xid)
	preparedHeads.Unset(h.journal, p.xid)
	preparedEntries(p.xid).Drop(h.journal)
}

func (h *host) loadPrepared() error {
	heads, err := preparedHeads.Load(h.journal)
	if err != nil {
		return err
	}
	for xid, head := range heads {
		p := &prepared{xid: xid, user: head.user}
		ms, err := table.Int.Decode(head.since)
		err = errors.Join(err, p.read(preparedEntries(xid).Load(h.journal)))
		if err != nil {
			return fmt.Errorf("prepared transaction %q in the journal is damaged: %w", xid, err)
		}
		p.since, h.prepared[xid] = time.UnixMilli(ms), p
		for _, c := range p.entries {
			if q := h.byID[c.queue]; q != nil && c.outcome != outcomeSent {
				if e := q.Find(c.key); e != nil {
					q.Set(e, queue.Unacked) // so that its group waits for it
				}
			}
		}
	}
	return nil
}

func (p *prepared) read(in *table.Reader) error {
	for n := in.Number(); n > 0 && in.Err == nil; n-- {
		p.entries = append(p.entries, preparedEntry{in.Number(), journal.Key{ID: in.Number(), Priority: in.Byte()}, Outcome(in.Byte())})
	}
	for hash := range slices.Chunk(in.Bytes(), dedup.HashSize) {
		p.dedupKeys = append(p.dedupKeys, string(hash))
	}
	return in.Err
}
