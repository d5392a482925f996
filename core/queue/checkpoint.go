package queue

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/sluicemq/sluice/core/internal/blocks"
	"github.com/sluicemq/sluice/core/journal"
)

// A checkpoint lists the chunks that have durable entries, each lane's in order: its place, its block
// with the part of the summary that does not depend on states, and its resident entries.

// AppendCheckpoint implements journal.Index.
func (x *Index) AppendCheckpoint(b []byte) []byte {
	if len(x.dying) > 0 {
		return nil
	}
	b = slices.Grow(b, 12*x.resident+1)
	for id, q := range x.queues {
		for _, l := range q.lanes {
			for _, c := range l.chunks {
				b = c.appendCheckpoint(b, id)
			}
		}
	}
	return b
}

func (c *chunk) appendCheckpoint(b []byte, queue uint64) []byte {
	x := c.lane.queue.index
	resident := packer{data: x.packed[:0]}
	for _, e := range c.entries {
		if e.state != removed && e.Durable() {
			resident.add(e)
		}
	}
	x.packed = resident.data
	stored := c.block
	if stored == nil || stored.count == int(stored.transient) {
		stored = &block{}
	}
	if stored.count == 0 && len(resident.data) == 0 {
		return b
	}
	b = appendNumbers(b, queue, uint64(c.lane.priority), c.first, c.last-c.first, uint64(stored.count))
	if s := stored; s.count > 0 {
		b = appendNumbers(b, uint64(s.stored.At), uint64(s.stored.Size), uint64(s.stored.Sum), s.first-c.first, s.last-c.first, s.oldestPage,
			uint64(s.Flags), uint64(s.commonFlags), uint64(s.MinDue), uint64(s.MaxDue-s.MinDue), uint64(s.MinExpires), uint64(s.grouped), uint64(s.bytes))
		b = appendBytes(b, s.taken)
	}
	return appendBytes(b, resident.data)
}

func appendNumbers(b []byte, numbers ...uint64) []byte {
	for _, n := range numbers {
		b = binary.AppendUvarint(b, n)
	}
	return b
}

func appendBytes(b, data []byte) []byte {
	return append(binary.AppendUvarint(b, uint64(len(data))), data...)
}

// Restore implements journal.Index.
func (x *Index) Restore(checkpoint []byte) error {
	in := &checkpointReader{rest: checkpoint}
	var mixed []*chunk
	for len(in.rest) > 0 && in.err == nil {
		if c := x.restoreChunk(in); c.block != nil && c.block.Flags&journal.Transient != 0 {
			mixed = append(mixed, c)
		}
	}
	if in.err != nil {
		return fmt.Errorf("%w: %w", journal.ErrIndexLost, in.err)
	}
	for _, c := range mixed {
		c.summarise() // without its transient entries
	}
	return nil
}

func (x *Index) restoreChunk(in *checkpointReader) *chunk {
	q := x.Queue(in.number())
	l := q.laneFor(uint8(in.number()))
	c := l.newChunk(in.number())
	c.last = c.first + in.number()
	l.chunks, l.newest = append(l.chunks, c), c.last
	if count := int(in.number()); count > 0 {
		b := &block{stale: true, stored: blocks.Block{At: uint32(in.number()), Size: uint32(in.number()), Sum: uint32(in.number())}}
		b.first, b.last, b.oldestPage = c.first+in.number(), c.first+in.number(), in.number()
		b.Flags, b.commonFlags, b.MinDue = journal.Flags(in.number()), journal.Flags(in.number()), int64(in.number())
		b.MaxDue, b.MinExpires, b.grouped, b.bytes = b.MinDue+int64(in.number()), int64(in.number()), uint16(in.number()), int64(in.number())
		b.count, b.counts[Held] = count, uint16(count)
		if taken := in.bytes(); len(taken) > 0 {
			b.taken = slices.Clone(taken)
		}
		x.journal.Blocks().Claim(b.stored)
		c.block = b
		c.countBlock(+1)
	}
	resident, err := unpack(x.unpacked[:0], in.bytes())
	x.unpacked, in.err = resident, errors.Join(in.err, err)
	entries := make([]*Entry, len(resident))
	for i := range resident {
		entries[i] = c.allocate(&Entry{Entry: resident[i].Entry}, len(resident)-1-i)
		q.countState(c, entries[i], Held)
	}
	c.setEntries(entries)
	return c
}

type checkpointReader struct {
	rest []byte
	err  error
}

func (r *checkpointReader) number() uint64 {
	n, size := binary.Uvarint(r.rest)
	if size <= 0 {
		r.rest, r.err = nil, errMalformed
		return 0
	}
	r.rest = r.rest[size:]
	return n
}

func (r *checkpointReader) bytes() []byte {
	n := r.number()
	if n > uint64(len(r.rest)) {
		r.rest, r.err = nil, errMalformed
		return nil
	}
	data := r.rest[:n]
	r.rest = r.rest[n:]
	return data
}

// Follow brings the checkpoint of a log that another node writes up to date, so that taking over needs little replay.
func Follow(log journal.Log, owner journal.Owner, budget *journal.Budget, sizes journal.Sizes) error {
	j := journal.New(log, new(sync.Mutex), owner, budget, sizes)
	return errors.Join(j.Follow(NewIndex(j)), j.Close())
}
