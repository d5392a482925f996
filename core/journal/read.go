package journal

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"iter"
	"slices"
	"sync"
	"sync/atomic"
)

const (
	// A journal has at most readSlots reads of single messages under way, and a read of a whole page counts for wholeSlots.
	readSlots, wholeSlots = 16, 8
	// readersPerLoad is how many of its pages one load reads at once.
	readersPerLoad = 4
	// minWeight is the least that a message counts for in a window, which bounds the entries that are looked at.
	minWeight = 256
)

// A pageRead gets some messages of one page from the log.
type pageRead struct {
	page    *page
	refs    []Ref // in the order of the page
	leading Ref   // the one that is wanted first
	// whole is set if the page is read and not only the messages: it has nothing else, or little.
	whole bool
	// from is the page as it was when the read was planned, since the read runs without the lock.
	from page

	data []byte // the page from its start on disk, or else the messages end to end
	err  error
}

// planReads divides messages among their pages. It takes them from next until they fill a window, or
// until twice that has been passed. It leaves out those for which has is true.
func (j *Journal) planReads(next iter.Seq[Ref], window int, has func(*page, Ref) bool) []*pageRead {
	var reads []*pageRead
	var read *pageRead
	byPage := map[uint64]*pageRead{}
	passed, taken := 0, 0
	for ref := range next {
		weight := max(ref.Size(), minWeight)
		if passed > 0 && (taken >= window || passed >= 2*window || weight > 4*window) {
			break
		}
		passed += weight
		p := j.page(ref.Page)
		if p == nil || has(p, ref) {
			continue
		}
		if read == nil || read.page != p {
			read = byPage[p.id]
		}
		if read == nil {
			read = &pageRead{page: p, leading: ref, from: page{size: p.size, records: slices.Clone(p.records), purged: p.purged, chunked: p.chunked}}
			reads, byPage[p.id] = append(reads, read), read
		}
		read.refs, taken = append(read.refs, ref), taken+weight
	}
	for _, r := range reads {
		slices.SortFunc(r.refs, Ref.Compare)
		r.refs = slices.Compact(r.refs)
		r.whole = r.page != j.active && r.page.lastRecord() <= j.written && r.fillsPage(r == read && taken >= window)
	}
	return reads
}

// fillsPage reports whether reading all of the page is the better way. With goesOn, the window has ended
// among its messages, so a dense run of them is likely to reach its end.
func (r *pageRead) fillsPage(goesOn bool) bool {
	wanted, first, last := 0, r.refs[0], r.refs[len(r.refs)-1]
	for _, ref := range r.refs {
		wanted += ref.Size() + placeSize/2
	}
	stretch := int(last.at + last.size - first.at)
	return r.from.chunked && len(r.from.records) > 1 || 2*wanted >= r.from.size ||
		goesOn && 8*wanted >= r.from.size && 2*wanted >= stretch && 2*int(first.at) < r.from.size
}

// readUnlocking carries out reads without the lock. It returns those that have succeeded. One that has
// not has found its page dead, and so perhaps purged, or else it has made the journal fail.
func (j *Journal) readUnlocking(reads []*pageRead) []*pageRead {
	j.withoutLock(func() {
		var next atomic.Int64
		work := func() {
			for i := next.Add(1); i <= int64(len(reads)); i = next.Add(1) {
				j.carryOut(reads[i-1])
			}
		}
		var others sync.WaitGroup
		for range min(len(reads), readersPerLoad) - 1 {
			others.Go(work)
		}
		work()
		others.Wait()
	})
	return slices.DeleteFunc(slices.Clone(reads), func(r *pageRead) bool {
		if r.err != nil && r.page.all.refs > 0 && !j.closing {
			j.failRead(fmt.Errorf("reading back from record %d: %w", r.from.records[0].first, r.err))
		}
		return r.err != nil
	})
}

// failRead ends the journal. After damage, the next start reads every record, so that it can say what is lost.
func (j *Journal) failRead(err error) {
	j.distrusted = j.distrusted || errors.Is(err, ErrDamaged)
	j.fail(err)
}

func (j *Journal) carryOut(r *pageRead) {
	slots := int64(1)
	if r.whole {
		slots = wholeSlots
	}
	_ = j.reading.Acquire(context.Background(), slots) // only the context can make it fail
	defer j.reading.Release(slots)
	if r.whole {
		r.data, r.err = readRecords(j.log, r.from.records, r.from.size-r.from.purged)
		if r.err == nil && len(r.data) != r.from.size-r.from.purged {
			r.err = fmt.Errorf("%w: found %d bytes where %d were written", ErrDamaged, len(r.data), r.from.size-r.from.purged)
		}
		return
	}
	parts := r.layOut()
	if err := j.log.ReadParts(r.from.records[0].first, parts); err != nil || !r.sound(parts) {
		r.err = r.cutFromRecords(j.log, parts)
	}
}

// layOut gives each message its place in r.data.
func (r *pageRead) layOut() []Part {
	size, lead := 0, -r.from.purged
	for _, ref := range r.refs {
		size += ref.Size()
	}
	if r.from.chunked {
		lead = len(chunkHead(r.from.records[0].first, 0))
	}
	r.data = makeUnzeroed(size)[:size]
	parts, at := make([]Part, len(r.refs)), 0
	for i, ref := range r.refs {
		parts[i] = Part{Seq: r.from.recordOf(ref), Offset: int(ref.at) + lead, Into: cut(r.data, at, ref)}
		at += ref.Size()
	}
	return parts
}

func (r *pageRead) sound(parts []Part) bool {
	for i, ref := range r.refs {
		if crc32.Checksum(parts[i].Into, castagnoli) != ref.sum {
			return false
		}
	}
	return true
}

// cutFromRecords fills the parts from whole records, which the log checks, and whose damage it can explain.
func (r *pageRead) cutFromRecords(log Log, parts []Part) error {
	data, err := readRecords(log, []span{{r.from.records[0].first, parts[len(parts)-1].Seq}}, r.from.size)
	if err != nil {
		return err
	}
	for i, ref := range r.refs {
		copy(parts[i].Into, data[min(max(int(ref.at)-r.from.purged, 0), len(data)):])
	}
	if !r.sound(parts) {
		return fmt.Errorf("%w: a message is not where the index has it", ErrDamaged)
	}
	return nil
}

// readRecords returns what the records hold of their page.
func readRecords(log Log, records []span, room int) ([]byte, error) {
	data := makeUnzeroed(room)
	for _, s := range records {
		err := log.Read(s.first, s.last, func(_ uint64, record []byte) error {
			if len(record) >= headerSize && record[1]&isChunk != 0 {
				_, _, record = parseChunk(record)
			}
			data = append(data, record...)
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return data, nil
}

// chunkHead returns what a chunk's bytes are preceded by.
func chunkHead(blob uint64, at int) []byte {
	return binary.AppendUvarint(binary.AppendUvarint([]byte{version, isChunk}, blob), uint64(at))
}

// parseChunk returns a nil part if the record is malformed.
func parseChunk(record []byte) (blob, at uint64, part []byte) {
	r := reader{rest: record[headerSize:]}
	blob, at = r.number(), r.number()
	return blob, at, r.rest
}

// readError is why nothing can be read. A closing journal still writes, and so has
// no error yet; a reader that tried again would keep the lock from the committer.
func (j *Journal) readError() error {
	if j.closing {
		return ErrClosed
	}
	return j.err
}
