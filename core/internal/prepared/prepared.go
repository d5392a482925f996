// Package prepared keeps the list of what a prepared transaction or an import has sent and settled.
// It does not touch the entries themselves. All of it needs the virtual host's lock.
package prepared

import (
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/internal/dedup"
	"github.com/sluicemq/sluice/core/internal/table"
	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/refusal"
)

// A Tx is a transaction that has passed every check and is on disk. Its sends lie in
// their queues, where nobody sees them, and its deliveries belong to no session.
// It outlives its connection and the hub.
type Tx struct {
	XID, User string
	Since     time.Time
	Entries   []Entry
	DedupKeys []string
}

// An Entry is one of a transaction's, in a queue or a log. The numbers are stored.
type Entry struct {
	Queue uint64
	Key   journal.Key
	// Outcome is that of its settlement, or Sent.
	Outcome uint8
}

// Sent is the Outcome of a message that the transaction has sent.
const Sent = 255

// Add notes one more entry.
func (tx *Tx) Add(queue uint64, key journal.Key, outcome uint8) {
	tx.Entries = append(tx.Entries, Entry{queue, key, outcome})
}

// MayBeEndedBy reports whether a user may commit it or roll it back.
func (tx *Tx) MayBeEndedBy(user *access.User) bool { return tx.User == user.Name() || user.Admin() }

// Encode returns the stored form of the entries and the keys.
func (tx *Tx) Encode() []byte {
	data := binary.AppendUvarint(nil, uint64(len(tx.Entries)))
	for _, e := range tx.Entries {
		data = append(binary.AppendUvarint(binary.AppendUvarint(data, e.Queue), e.Key.ID), e.Key.Priority, e.Outcome)
	}
	return append(data, strings.Join(tx.DedupKeys, "")...)
}

// Decode undoes Encode.
func (tx *Tx) Decode(in *table.Reader) error {
	for n := in.Number(); n > 0 && in.Err == nil; n-- {
		tx.Add(in.Number(), journal.Key{ID: in.Number(), Priority: in.Byte()}, in.Byte())
	}
	for hash := range slices.Chunk(in.Bytes(), dedup.HashSize) {
		tx.DedupKeys = append(tx.DedupKeys, string(hash))
	}
	return in.Err
}

type head struct{ user, since string }

// heads are by xid.
var heads = table.Table[string, *head]{Name: "prepared", Key: table.Text, Value: table.Struct(func(h *head) []table.Field {
	return []table.Field{{Name: "user", Text: &h.user}, {Name: "since", Text: &h.since}}
})}

func entriesOf(xid string) table.Blob { return table.Blob("prepared/" + xid) }

// maxXID bounds the name of a prepared transaction. XA's own takes 132 bytes, or 270 as text.
const maxXID = 512

// A Set is the prepared transactions of one virtual host.
type Set struct {
	journal *journal.Journal
	byXID   map[string]*Tx
}

// Load reads them from a journal that has been replayed.
func (s *Set) Load(j *journal.Journal) error {
	s.journal, s.byXID = j, map[string]*Tx{}
	stored, err := heads.Load(j)
	if err != nil {
		return err
	}
	for xid, head := range stored {
		ms, err := table.Int.Decode(head.since)
		tx := &Tx{XID: xid, User: head.user, Since: time.UnixMilli(ms)}
		err = errors.Join(err, tx.Decode(entriesOf(xid).Load(j)))
		if err != nil {
			return fmt.Errorf("prepared transaction %q in the journal is damaged: %w", xid, err)
		}
		s.byXID[xid] = tx
	}
	return nil
}

// Get returns the transaction of that name, or nil.
func (s *Set) Get(xid string) *Tx { return s.byXID[xid] }

// All yields them in no order.
func (s *Set) All() iter.Seq[*Tx] { return maps.Values(s.byXID) }

// XIDsFor returns the names, in order, of those that a user may end.
func (s *Set) XIDsFor(user *access.User) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.byXID)), func(xid string) bool { return !s.byXID[xid].MayBeEndedBy(user) })
}

// CheckNewXID refuses a name that one more transaction could not have.
func (s *Set) CheckNewXID(xid string) error {
	switch {
	case xid == "" || len(xid) > maxXID:
		return refusal.New(refusal.Invalid, "an xid has 1 to %d bytes", maxXID)
	case s.byXID[xid] != nil:
		return refusal.New(refusal.Locked, "a transaction with the xid %q is already prepared", xid)
	}
	return nil
}

// Save adds a transaction. Call it in the journal group that has its entries.
func (s *Set) Save(tx *Tx) {
	s.byXID[tx.XID] = tx
	heads.Set(s.journal, tx.XID, &head{tx.User, table.Int.Encode(tx.Since.UnixMilli())})
	entriesOf(tx.XID).Save(s.journal, tx.Encode())
}

// Drop undoes Save.
func (s *Set) Drop(tx *Tx) {
	delete(s.byXID, tx.XID)
	heads.Unset(s.journal, tx.XID)
	entriesOf(tx.XID).Drop(s.journal)
}
