package queue

import (
	"encoding/binary"
	"errors"

	"github.com/sluicemq/sluice/core/internal/blocks"
	"github.com/sluicemq/sluice/core/journal"
)

// A block is the entries of a chunk that are not in memory. What is stored of it never changes: an
// entry that is brought into memory is marked as taken, and the resident one counts from then on.
type block struct {
	stored blocks.Block
	taken  []byte // a bit for each stored entry, or nil
	// stale is set if it was written before its queue was recovered. Then the states
	// in it mean nothing, and its transient entries are of an earlier run.
	stale bool
	Summary
}

// A Summary describes entries that are not in memory, so that most questions about them need no read.
type Summary struct {
	Flags          journal.Flags // those that any has
	MinDue, MaxDue int64
	MinExpires     int64 // of those that expire, or 0

	commonFlags        journal.Flags // those that all have
	first, last        uint64
	oldestPage         uint64
	wake               int64
	count              int
	counts             [states]uint16
	grouped, transient uint16
	bytes, queuedBytes int64
}

// Count returns how many are in a state.
func (s *Summary) Count(state State) int { return int(s.counts[state]) }

// add counts an entry whose id is higher than any so far.
func (s *Summary) add(e *Entry) {
	if s.count == 0 {
		s.first, s.commonFlags, s.MinDue, s.MaxDue, s.oldestPage = e.ID, e.Flags, e.Due, e.Due, e.Ref.Page
	}
	s.last, s.count, s.bytes = e.ID, s.count+1, s.bytes+int64(e.BodySize)
	s.counts[e.state]++
	s.Flags, s.commonFlags = s.Flags|e.Flags, s.commonFlags&e.Flags
	s.MinDue, s.MaxDue, s.oldestPage = min(s.MinDue, e.Due), max(s.MaxDue, e.Due), min(s.oldestPage, e.Ref.Page)
	s.MinExpires, s.wake = earlier(s.MinExpires, e.Expires), earlier(s.wake, e.wake())
	if e.state.Queued() {
		s.queuedBytes += int64(e.BodySize)
	}
	if e.Group != 0 {
		s.grouped++
	}
	if !e.Durable() {
		s.transient++
	}
}

// A stored entry is its state and these bits, its shared failures if it has any, and the rest as the journal packs it.
const (
	stateBits      = 1<<3 - 1
	redeliveredBit = 1 << 3
	fellDueBit     = 1 << 4
	sharedBit      = 1 << 5
)

// A packer encodes entries in the order of their ids.
type packer struct {
	data  []byte
	codec journal.EntryCodec
}

func (p *packer) add(e *Entry) {
	bits := byte(e.state)
	if e.Redelivered {
		bits |= redeliveredBit
	}
	if e.fellDue {
		bits |= fellDueBit
	}
	if e.SharedFailures == 0 {
		p.data = append(p.data, bits)
	} else {
		p.data = binary.LittleEndian.AppendUint16(append(p.data, bits|sharedBit), e.SharedFailures)
	}
	p.data = p.codec.Append(p.data, &e.Entry)
}

var errMalformed = errors.New("a block of entries is malformed")

// unpack appends the entries that a packer has encoded.
func unpack(into []Entry, data []byte) ([]Entry, error) {
	var codec journal.EntryCodec
	for len(data) > 0 {
		bits, shared := data[0], uint16(0)
		data = data[1:]
		if bits&sharedBit != 0 && len(data) >= 2 {
			shared, data = binary.LittleEndian.Uint16(data), data[2:]
		}
		var stored *journal.Entry
		stored, data = codec.Next(data)
		state := State(bits & stateBits)
		if stored == nil || state == removed || state >= states {
			return nil, errMalformed
		}
		into = append(into, Entry{Entry: *stored, state: state, Redelivered: bits&redeliveredBit != 0, fellDue: bits&fellDueBit != 0, SharedFailures: shared})
	}
	return into, nil
}

func (b *block) isTaken(slot int) bool {
	return slot/8 < len(b.taken) && b.taken[slot/8]>>(slot%8)&1 != 0
}

func (b *block) take(slot, slots int) {
	if b.taken == nil {
		b.taken = make([]byte, (slots+7)/8)
	}
	b.taken[slot/8] |= 1 << (slot % 8)
}

// read returns an entry for each that is stored in a block, with those that are no longer its own as removed. They are good
// until the next read. If the block cannot be read, the journal fails, and read returns none.
func (x *Index) read(b *block, recovery Recovery) []Entry {
	data, err := x.journal.Blocks().Get(b.stored, &x.readBuffer)
	if err == nil {
		x.unpacked, err = unpack(x.unpacked[:0], data)
	}
	if err != nil {
		x.journal.LoseIndex(err)
		return nil
	}
	for i := 0; (b.taken != nil || b.stale) && i < len(x.unpacked); i++ {
		switch e := &x.unpacked[i]; {
		case b.isTaken(i) || b.stale && !e.Durable():
			e.state = removed
		case b.stale:
			*e = Entry{Entry: e.Entry, state: Held}
			if recovery != nil {
				e.state = recovery(e)
			}
		}
	}
	return x.unpacked
}
