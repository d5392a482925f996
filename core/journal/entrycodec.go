package journal

import "encoding/binary"

// An EntryCodec packs a run of entries for the index's blocks. It stores of each what differs
// from the one before, which in a backlog is little. The zero value begins a run.
type EntryCodec struct{ last Entry }

// What an entry has in place of its predecessor's.
const (
	ownPage = 1 << iota
	ownSize
	ownEnqueued
	ownExpires
	ownDue
	ownGroup
	ownFlags
)

// Append adds an entry, whose id is higher than the last one's.
func (c *EntryCodec) Append(b []byte, e *Entry) []byte {
	last, own := &c.last, byte(0)
	ownAt := len(b)
	b = binary.LittleEndian.AppendUint32(append(b, 0), e.Ref.sum)
	b = binary.AppendUvarint(b, e.ID-last.ID)
	b = binary.AppendVarint(b, int64(e.Ref.at)-int64(last.Ref.at+last.Ref.size))
	if e.Ref.Page != last.Ref.Page || e.Ref.record != last.Ref.record {
		own, b = own|ownPage, binary.AppendVarint(binary.AppendVarint(b, int64(e.Ref.Page-last.Ref.Page)), int64(int16(e.Ref.record-last.Ref.record)))
	}
	if e.Ref.size != last.Ref.size || e.BodySize != last.BodySize {
		own, b = own|ownSize, binary.AppendVarint(binary.AppendUvarint(b, uint64(e.Ref.size)), int64(e.Ref.size)-int64(e.BodySize))
	}
	if e.Enqueued != last.Enqueued {
		own, b = own|ownEnqueued, binary.AppendVarint(b, int64(e.Enqueued)-int64(last.Enqueued))
	}
	if e.Expires != last.Expires {
		own, b = own|ownExpires, binary.AppendVarint(b, e.Expires-last.Expires)
	}
	if e.Due != last.Due {
		own, b = own|ownDue, binary.AppendVarint(b, e.Due-last.Due)
	}
	if e.Group != last.Group {
		own, b = own|ownGroup, binary.LittleEndian.AppendUint64(b, e.Group)
	}
	if e.Flags != last.Flags || e.Failures != last.Failures || e.Priority != last.Priority {
		own, b = own|ownFlags, binary.AppendUvarint(append(b, byte(e.Flags), e.Priority), uint64(e.Failures))
	}
	b[ownAt], *last = own, *e
	return b
}

// Next reads an entry from the start of b, and returns the rest. The entry is
// good until the next call. It is nil if b is cut short.
func (c *EntryCodec) Next(b []byte) (e *Entry, rest []byte) {
	if len(b) < 5 {
		return nil, nil
	}
	e, own, in := &c.last, b[0], reader{rest: b[5:]}
	e.Ref.sum = binary.LittleEndian.Uint32(b[1:])
	e.ID += in.number()
	e.Ref.at += e.Ref.size + uint32(in.signed())
	if own&ownPage != 0 {
		e.Ref.Page += uint64(in.signed())
		e.Ref.record += uint16(in.signed())
	}
	if own&ownSize != 0 {
		e.Ref.size = uint32(in.number())
		e.BodySize = e.Ref.size - uint32(in.signed())
	}
	if own&ownEnqueued != 0 {
		e.Enqueued += uint32(in.signed())
	}
	if own&ownExpires != 0 {
		e.Expires += in.signed()
	}
	if own&ownDue != 0 {
		e.Due += in.signed()
	}
	if own&ownGroup != 0 {
		if group := in.take(8); group != nil {
			e.Group = binary.LittleEndian.Uint64(group)
		}
	}
	if own&ownFlags != 0 {
		e.Flags, e.Priority, e.Failures = Flags(in.byte()), in.byte(), uint16(in.number())
	}
	if in.failed {
		return nil, nil
	}
	return e, in.rest
}
