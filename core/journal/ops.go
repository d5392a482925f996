package journal

import "encoding/binary"

// Content is an encoded message on its way in. The journal copies it.
type Content struct {
	Head, Body []byte
	// Parcel, if set, is where Body was gathered. The journal may take that over instead.
	Parcel *Parcel
	staged *page
	copied bool // it is being copied forward, and so adds nothing to what lives
}

// Size returns the length of the encoded message.
func (c *Content) Size() int { return len(c.Head) + len(c.Body) }

func (c *Content) joined() []byte {
	if data := c.Parcel.take(c.Head, c.Body); data != nil {
		return data
	}
	return appendInParts(append(makeUnzeroed(c.Size()), c.Head...), c.Body)
}

// Large reports whether c should be staged before it is put.
func (j *Journal) Large(c *Content) bool { return c.Size() > j.sizes.Inline }

// Stage takes in a large message ahead of its Put. If it is durable, it goes to
// disk a chunk at a time between other senders' batches. Stage lets go of the
// lock. Call Unstage afterwards, whatever happens.
func (j *Journal) Stage(c *Content, durable bool) error {
	if !j.Large(c) {
		return nil
	}
	budget, coming := j.budget, 0
	expect := func(size int) {
		budget.coming.Add(int64(size - coming))
		coming = size
	}
	if durable && !c.copied {
		expect(c.Size())
		defer expect(0)
	}
	var data []byte
	j.withoutLock(func() { data = c.joined() })
	p := j.stage(c, data)
	// A few chunks may wait, but too few for Throttle to hold others up. The last two are not waited
	// for, so that the disk has work while the sender's next message is read.
	const ahead = 3
	for at := 0; durable && at < len(data); {
		before := at
		at = j.writeChunk(p, data, at)
		if c.copied {
			j.countCopy(at - before)
			j.twice += int64(at - before)
		} else {
			expect(len(data) - at)
			j.report()
		}
		j.Flush()
		for n := len(p.records) - 1 - ahead; n >= 0 && len(data)-at > j.sizes.Chunk && j.written < p.records[n].last; {
			if err := j.awaitProgressUnlocking(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (j *Journal) stage(c *Content, data []byte) *page {
	c.staged = j.newBlob(data)
	c.staged.all.refs, c.staged.staging = 1, true
	return c.staged
}

// newBlob returns a page that is data and nothing else.
func (j *Journal) newBlob(data []byte) *page {
	p := j.newPage()
	p.size, p.buffer = len(data), j.keep(&j.fresh, &buffer{page: p, data: data})
	return p
}

// Unstage lets a staged message go, unless it has been put.
func (j *Journal) Unstage(c *Content) {
	if p := c.staged; p != nil {
		c.staged, p.staging = nil, false
		p.all.refs--
		j.retire(p)
	}
}

// Put stores a message once for all its places, and sets and holds their Refs.
// Only durable entries are journalled; with none, the message stays in memory.
func (j *Journal) Put(c *Content, places []Place) { j.put(c, places, false) }

func (j *Journal) put(c *Content, places []Place, onDisk bool) {
	durable := 0
	for i := range places {
		if places[i].Entry.Durable() {
			durable++
		}
	}
	if c.staged == nil && j.Large(c) {
		j.stage(c, c.joined())
		defer j.Unstage(c)
	}
	var ref Ref
	switch {
	case c.staged != nil:
		ref = Ref{Page: c.staged.id, size: uint32(c.Size())}
		if durable > 0 {
			j.spill(c.staged)
			j.startPut(opPutBlob, places, durable)
			j.op = binary.AppendUvarint(binary.AppendUvarint(j.op, c.staged.records[0].first), uint64(c.Size()))
			j.appendOp()
		}
	case durable > 0 || onDisk:
		j.startPut(opPut, places, durable)
		j.op = binary.AppendUvarint(j.op, uint64(c.Size()))
		j.reserve(len(j.op) + c.Size())
		j.active.append(j.op)
		ref = j.add(j.active, c)
		j.addCertain(j.active, int64(len(j.op)+c.Size()))
	default:
		ref = j.add(j.transientPage(c.Size()), c)
	}
	for i := range places {
		places[i].Entry.Ref = ref
		j.retain(&places[i].Entry)
	}
}

// Replace gives entries another message, or another copy of theirs. They keep their places in their queues.
func (j *Journal) Replace(c *Content, places []Place) { j.replace(c, places, false) }

func (j *Journal) replace(c *Content, places []Place, onDisk bool) {
	j.put(c, places, onDisk)
	for _, place := range places {
		e := j.index.Find(place.Queue, place.Entry.Key())
		j.Release(e)
		e.Ref = place.Entry.Ref
	}
}

func (j *Journal) startPut(op byte, places []Place, durable int) {
	j.op = binary.AppendUvarint(append(j.op[:0], op), uint64(durable))
	for i := range places {
		if p := &places[i]; p.Entry.Durable() {
			j.op = appendPlace(j.op, p.Queue, &p.Entry)
		}
	}
}

// MaxPlaces is how many queues one Put may name, so that it fits a record.
const MaxPlaces = 40_000

// Link gives to the message of from, without writing it again, and holds its Ref.
// The new entry may be durable only if from is.
func (j *Journal) Link(queue uint64, from *Entry, to *Place) {
	to.Entry.Ref = from.Ref
	j.retain(&to.Entry)
	if to.Entry.Durable() {
		j.op = appendPlace(appendKey(append(j.op[:0], opLink), queue, from.Key()), to.Queue, &to.Entry)
		j.appendOp()
	}
}

// Update records an entry's new state.
func (j *Journal) Update(queue uint64, e *Entry) {
	if e.Durable() {
		j.op = appendPlace(append(j.op[:0], opUpdate), queue, e)
		j.appendOp()
	}
}

// Remove records that an entry is gone. The owner also calls Release.
func (j *Journal) Remove(queue uint64, e *Entry) {
	if e.Durable() {
		j.op = appendKey(append(j.op[:0], opRemove), queue, e.Key())
		// A group that spills into a new batch counts only once that is written.
		urgent := j.urgent
		j.appendOp()
		j.urgent = urgent || j.groupOpen
	}
}

// MaxKept is how many entries a Clear may spare.
const MaxKept = 100_000

// Clear records that all of a queue's entries but keep are gone. The owner also
// calls Release for each.
func (j *Journal) Clear(queue uint64, keep []Key) {
	j.op = binary.AppendUvarint(binary.AppendUvarint(append(j.op[:0], opClear), queue), uint64(len(keep)))
	for _, key := range keep {
		j.op = append(binary.AppendUvarint(j.op, key.ID), key.Priority)
	}
	j.appendOp()
}
