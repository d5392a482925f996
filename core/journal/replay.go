package journal

import (
	"bytes"
	"errors"
	"fmt"
)

const recoveryAdvice = "restore the data folder from a backup, or move it aside to start empty"

// A batch has been read and has its place on a page.
type batch struct {
	seq  uint64
	data []byte
	page *page
	at   int
}

type replay struct {
	*Journal
	current *page            // takes batches
	blobs   map[uint64]*page // by their first record
	group   []batch          // held back until the group closes
	floor   uint64
	places  []Place
}

func (j *Journal) replay() error {
	first, last, err := j.log.Bounds()
	if err != nil {
		return err
	}
	j.replaying = true
	r := replay{Journal: j, blobs: map[uint64]*page{}, floor: 1}
	j.last = first - 1
	if first <= last {
		if err := j.log.Read(first, last, r.record); err != nil {
			return err
		}
	}
	if j.last != last {
		return fmt.Errorf("the journal should reach record %d but ends at %d; %s", last, j.last, recoveryAdvice)
	}
	if first > r.floor {
		return fmt.Errorf("the journal starts at record %d, but those from %d on are needed; %s", first, r.floor, recoveryAdvice)
	}
	j.replaying, j.written, j.synced = false, last, last
	for _, p := range j.pages {
		if p.refs == 0 {
			j.removePage(p)
		}
	}
	return nil
}

func (r *replay) record(seq uint64, record []byte) error {
	switch {
	case seq != r.last+1:
		return fmt.Errorf("journal record %d is missing; %s", r.last+1, recoveryAdvice)
	case len(record) < headerSize:
		return damaged(seq, errors.New("it has no header"))
	case record[0] != version || record[1]&^knownFlags != 0:
		return fmt.Errorf("journal record %d has format version %d (flags %#x), and this Sluice reads version %d; run the newer Sluice that wrote it",
			seq, record[0], record[1], version)
	}
	r.last = seq
	if record[1]&isChunk != 0 {
		return r.chunk(seq, record)
	}
	if r.current == nil || r.current.size+len(record) > r.sizes.Page {
		r.current = r.newPage(nil)
		r.current.records = []span{{first: seq}}
		r.extents = append(r.extents, extent{first: seq, page: r.current})
	}
	b := batch{seq, record, r.current, r.current.size}
	r.current.records[0].last = seq
	r.current.size += len(record)
	r.addDiskSize(len(record))

	if record[1]&startsRun != 0 {
		r.group = nil
	}
	if record[1]&continues != 0 {
		b.data = bytes.Clone(record)
		r.group = append(r.group, b)
		return nil
	}
	for _, earlier := range r.group {
		if err := r.apply(earlier); err != nil {
			return err
		}
	}
	r.group = nil
	return r.apply(b)
}

func (r *replay) chunk(seq uint64, record []byte) error {
	blob, _, part := parseChunk(record)
	if len(part) == 0 {
		return damaged(seq, errors.New("it is an empty chunk"))
	}
	p := r.blobs[blob]
	if p == nil {
		p = r.newPage(nil)
		r.blobs[blob] = p
	}
	r.current, p.size, p.records = nil, p.size+len(part), append(p.records, span{seq, seq})
	r.extents = append(r.extents, extent{first: seq, page: p})
	r.addDiskSize(len(part))
	return nil
}

func damaged(seq uint64, cause error) error {
	return fmt.Errorf("journal record %d is damaged: %w; %s", seq, cause, recoveryAdvice)
}

func (r *replay) apply(b batch) error {
	for in := (reader{rest: b.data[headerSize:]}); len(in.rest) > 0; {
		at := len(b.data) - len(in.rest)
		if !r.operation(b, &in) || in.failed {
			return damaged(b.seq, fmt.Errorf("the operation at byte %d cannot be read", at))
		}
	}
	return nil
}

// operation applies the next operation, and reports whether it is a known one.
func (r *replay) operation(b batch, in *reader) bool {
	switch in.byte() {
	case opPut:
		r.readPlaces(in)
		size := len(in.take(in.number()))
		r.put(Ref{b.page.id, uint32(b.at + len(b.data) - len(in.rest) - size), uint32(size)})
	case opPutBlob:
		r.readPlaces(in)
		// A blob is incomplete only if a purge took its start, when it was dead.
		if p, size := r.blobs[in.number()], in.number(); p != nil && uint64(p.size) == size {
			r.put(Ref{Page: p.id, size: uint32(size)})
		}
	case opLink:
		from := r.owner.Find(in.number(), in.key())
		r.places = append(r.places[:0], in.place())
		if from != nil {
			r.put(from.Ref)
		}
	case opUpdate:
		place := in.place()
		if e := r.owner.Find(place.Queue, place.Entry.Key()); e != nil {
			// These three describe the message, which an update never changes, and the queue has counted by them.
			place.Entry.Ref, place.Entry.BodySize, place.Entry.Group = e.Ref, e.BodySize, e.Group
			*e = place.Entry
		}
	case opRemove:
		r.owner.Remove(in.number(), in.key())
	case opClear:
		var keep []Key
		queue := in.number()
		for n := in.number(); n > 0 && !in.failed; n-- {
			keep = append(keep, in.key())
		}
		r.owner.Clear(queue, keep)
	case opSet:
		r.set(in.text(), in.text(), in.text(), b.page)
	case opUnset:
		r.unset(in.text(), in.text())
	case opFloor:
		r.floor = in.number()
	default:
		return false
	}
	return true
}

func (r *replay) readPlaces(in *reader) {
	r.places = r.places[:0]
	for n := in.number(); n > 0 && !in.failed; n-- {
		r.places = append(r.places, in.place())
	}
}

func (r *replay) put(ref Ref) {
	for _, place := range r.places {
		r.retain(ref)
		place.Entry.Ref, r.lastID = ref, max(r.lastID, place.Entry.ID)
		r.owner.Remove(place.Queue, place.Entry.Key()) // a copy replaces an original that is not yet purged
		r.owner.Insert(place.Queue, place.Entry)
	}
}
