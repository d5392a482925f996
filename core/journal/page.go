package journal

import (
	"cmp"
	"hash/crc32"
	"math"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// A Ref is where a message's bytes are. It has all that it takes to read those alone and to check
// them. It outlives a restart only together with the checkpoint that describes its page.
type Ref struct {
	Page     uint64 // later pages have higher numbers
	at, size uint32
	partRef
}

// A partRef is what it takes to read a message without its page. It is a
// struct because the compiler keeps none with over four fields in registers.
type partRef struct {
	sum    uint32 // the CRC-32C of the bytes, unless they are the whole page
	record uint16 // the low bits of the number of the record that has them
}

// Size returns the length of the encoded message.
func (r Ref) Size() int { return int(r.size) }

// Compare orders Refs so that those of one page, and of one message, come together.
func (r Ref) Compare(other Ref) int {
	return cmp.Or(cmp.Compare(r.Page, other.Page), cmp.Compare(r.at, other.at))
}

// maxPageRecords is how many records a page of batches may have, for a Ref to tell them apart.
const maxPageRecords = math.MaxUint16

// A page is the unit in which the journal counts what is alive. It is one of three things: consecutive
// batches, whose buffer is both what is written to the log and what deliveries point into; one large
// message; or transient messages, which reach the log, as chunks that no operation names, only when
// memory is better used for something else.
//
// Bytes are appended and never changed or recycled, so a slice of a page stays
// valid for as long as anyone holds it, and readers need no pin.
type page struct {
	id      uint64
	size    int
	records []span // where it is in the log; empty if nowhere
	purged  int    // bytes at its start that another node, whose pages ended elsewhere, has purged
	chunked bool   // its records are chunks

	all, transient share
	// certain is no more than what lives on it. all.live counts a message once for each of its entries, and so may be more.
	certain int64
	items   []*item

	buffer *buffer         // its end, or all of it, if that is in memory
	parts  map[uint32]part // single messages that have been read back, by Ref.at

	staging, loading bool
	wanted           bool // worth keeping in memory once it is on disk
}

// A share is what some entries and items hold of a page.
type share struct {
	refs int   // entries
	live int64 // what copying them forward would write, or more
}

func (s *share) add(refs int, ref Ref) {
	s.refs += refs
	s.live += int64(refs) * (int64(ref.size) + placeSize)
}

type span struct{ first, last uint64 }

func (p *page) lastRecord() uint64 { return p.records[len(p.records)-1].last }

// recordOf returns the number of the record that has a message, on a page whose records follow each other.
func (p *page) recordOf(ref Ref) uint64 {
	first := p.records[0].first
	if p.chunked {
		return first
	}
	return first + uint64(ref.record-uint16(first))
}

func (j *Journal) newPage() *page {
	j.lastPage++
	p := &page{id: j.lastPage}
	j.pages[p.id] = p
	return p
}

func (j *Journal) page(id uint64) *page {
	if j.recent == nil || j.recent.id != id {
		j.recent = j.pages[id]
	}
	return j.recent
}

// add appends a message to a page whose buffer has room for it.
func (j *Journal) add(p *page, c *Content) Ref {
	ref := Ref{Page: p.id, at: uint32(p.size), size: uint32(c.Size())}
	// The originals are in the processor's cache, and the copy is not yet.
	ref.partRef = partRef{sum: crc32.Update(crc32.Checksum(c.Head, castagnoli), castagnoli, c.Body), record: uint16(j.last)}
	p.append(c.Head)
	p.append(c.Body)
	return ref
}

func (j *Journal) transientPage(room int) *page {
	if p := j.transient; p != nil && p.size+room > j.sizes.Inline {
		j.closeTransientPage()
	}
	if j.transient == nil {
		j.transient = j.newPage()
	}
	j.makeRoom(j.transient, room, j.sizes.Inline, &j.transientRoom)
	return j.transient
}

func (j *Journal) closeTransientPage() {
	if p := j.transient; p != nil {
		j.transient = nil
		j.retire(p)
	}
}

func (j *Journal) retain(e *Entry) {
	p := j.page(e.Ref.Page)
	p.all.add(1, e.Ref)
	if !e.Durable() {
		p.transient.add(1, e.Ref)
	}
}

// Release says that an entry no longer needs its message.
func (j *Journal) Release(e *Entry) {
	p := j.page(e.Ref.Page)
	p.all.add(-1, e.Ref)
	if !e.Durable() {
		p.transient.add(-1, e.Ref)
	}
	j.addCertain(p, -int64(e.Ref.size)-placeSize)
	if p.parts != nil {
		j.dropPart(p, e.Ref)
	}
	if p.all.refs == 0 {
		j.removePage(p)
	}
}

func (j *Journal) addCertain(p *page, bytes int64) {
	bytes = max(bytes, -p.certain)
	p.certain += bytes
	j.certain += bytes
}

func (j *Journal) limitCertain(p *page) { j.addCertain(p, min(p.all.live-p.certain, 0)) }

// retire is called once a page takes nothing more.
func (j *Journal) retire(p *page) {
	if p.all.refs == 0 {
		j.removePage(p)
	} else {
		j.shrink(p)
		j.retired = append(j.retired, p)
		j.dropUnwanted()
	}
	j.requestReclaim()
	if j.checkpointIsDue(false) {
		j.requestUpkeep()
	}
}

// Want says that a message which has just been put will soon be read. A page that
// nobody wants leaves memory as soon as it can, however much room there is.
func (j *Journal) Want(ref Ref) { j.page(ref.Page).wanted = true }

func (j *Journal) removePage(p *page) {
	if p != j.active && p != j.transient && !j.replaying {
		j.drop(p.buffer)
		for _, each := range p.parts {
			j.drop(each.buffer)
		}
		j.limitCertain(p)
		delete(j.pages, p.id)
		if j.recent == p {
			j.recent = nil
		}
	}
}

// spill writes a page that is only in memory.
func (j *Journal) spill(p *page) {
	if len(p.records) > 0 {
		return
	}
	for at, data := 0, p.buffer.data; at < len(data); {
		at = j.writeChunk(p, data, at)
	}
	if !p.staging {
		j.limitCertain(p)
	}
}
