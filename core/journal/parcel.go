package journal

import (
	"slices"
	"strings"
	"unsafe"
)

// makeUnzeroed is make([]byte, 0, room) without a pass over the memory to zero it. That memory may
// hold another client's data, so no byte of it may be read before it is written.
func makeUnzeroed(room int) []byte {
	var b strings.Builder
	b.Grow(room)
	b.WriteByte(0) // an empty string has no address
	return unsafe.Slice(unsafe.StringData(b.String()), max(room, 1))[:0]
}

// appendInParts appends to b, which has room. It goes by parts, since
// the garbage collector stops every goroutine until a copy has ended.
func appendInParts(b, data []byte) []byte {
	for part := range slices.Chunk(data, 1<<20) {
		b = append(b, part...)
	}
	return b
}

// headRoom is what a parcel leaves for a message's headers and properties.
const headRoom = 4 << 10

// A Parcel gathers a body in memory that the journal can take over, which spares a
// large one its copy. The zero value is empty, and so is one that has been taken over.
type Parcel struct {
	data []byte // headRoom, and then the body
}

// Body returns what has been gathered.
func (p *Parcel) Body() []byte { return p.data[min(len(p.data), headRoom):] }

// Room returns the size that the body can reach without new memory.
func (p *Parcel) Room() int { return cap(p.Body()) }

// Grow makes Room at least that large.
func (p *Parcel) Grow(room int) {
	if room > p.Room() {
		p.data = appendInParts(makeUnzeroed(headRoom + room)[:headRoom], p.Body())
	}
}

// Next returns where a part of that size would go, or nil if there is no room. A part that
// was read into it needs no copy in Append.
func (p *Parcel) Next(size int) []byte {
	if end := len(p.data) + size; end <= cap(p.data) {
		return p.data[len(p.data):end:end]
	}
	return nil
}

// Append adds to the body, for which Grow has made room.
func (p *Parcel) Append(part []byte) {
	if next := p.Next(len(part)); !sameMemory(next, part) {
		appendInParts(next[:0], part)
	}
	p.data = p.data[:len(p.data)+len(part)]
}

func sameMemory(a, b []byte) bool { return len(a) == len(b) && len(a) > 0 && &a[0] == &b[0] }

// Reset empties the parcel, and keeps its memory.
func (p *Parcel) Reset() { p.data = p.data[:min(len(p.data), headRoom)] }

// take gives up the parcel's memory with head put before body. It returns nil if head
// does not fit or body is not the parcel's, as after encryption.
func (p *Parcel) take(head, body []byte) []byte {
	if p == nil || len(head) > headRoom || !sameMemory(body, p.Body()) {
		return nil
	}
	data := p.data[headRoom-len(head):]
	p.data = nil
	copy(data, head)
	return data
}
