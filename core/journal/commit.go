package journal

import (
	"encoding/binary"
	"fmt"
	"runtime"
	"time"
)

// A record is waiting to be written.
type record struct {
	seq      uint64
	data     []byte
	blob, at uint64 // for a chunk
	midGroup bool
}

// Tail returns the position of the latest operation.
func (j *Journal) Tail() Position { return Position(j.last) }

// A Mark changes with every operation, so two of them tell whether one was added.
type Mark uint64

// Mark returns the current mark.
func (j *Journal) Mark() Mark { return j.mark }

// Err returns why nothing more will be synced, or nil.
func (j *Journal) Err() error { return j.err }

// Synced returns the position up to which operations will survive a crash.
func (j *Journal) Synced() Position { return Position(j.synced) }

// Flush starts to write the operations so far. They would otherwise wait for
// the next batch, which lets a caller add many for one wake-up.
func (j *Journal) Flush() {
	switch {
	case j.written == j.last:
	case j.urgent || len(j.queued) > 0:
		j.work.Signal()
	default:
		j.linger()
	}
}

// lingerTime is how long a batch of nothing but removals waits for company, unless
// someone waits for it. Syncing an acknowledgement by itself would make the next
// message wait for two syncs, and nobody has been promised anything yet.
const lingerTime = 10 * time.Millisecond

func (j *Journal) linger() {
	if j.lingering || j.batchAt < 0 {
		return
	}
	j.lingering = true
	batch := j.Tail()
	time.AfterFunc(lingerTime, func() {
		j.mu.Lock()
		defer j.mu.Unlock()
		j.lingering = false
		j.Hurry(batch)
		j.Flush() // a later batch starts its own wait
	})
}

// Hurry says that someone waits for p, so that the next Flush starts to write it.
func (j *Journal) Hurry(p Position) {
	if p == j.Tail() && j.batchAt >= 0 {
		j.urgent = true
	}
}

// Wait lets go of the lock until p is synced.
func (j *Journal) Wait(p Position) error {
	for j.Synced() < p {
		if err := j.await(); err != nil {
			return err
		}
	}
	return nil
}

// Throttle lets go of the lock for as long as the disk is far behind.
func (j *Journal) Throttle() error {
	for j.unwritten > 4*j.sizes.Page {
		if err := j.await(); err != nil {
			return err
		}
	}
	return j.err
}

func (j *Journal) await() error {
	if j.err == nil {
		j.Hurry(j.Tail())
		j.Flush()
		j.progress.Wait()
		return nil
	}
	return j.err
}

// Begin starts a group: after a crash, all operations up to End have happened,
// or none. Groups nest. The lock must be held throughout.
func (j *Journal) Begin() { j.groups++ }

// End ends a group.
func (j *Journal) End() {
	if j.groups--; j.groups == 0 && j.unclosed {
		j.reserve(0)
	}
}

// reserve makes room for an operation of n bytes in the open batch.
func (j *Journal) reserve(n int) {
	n += headerSize
	j.mark++
	if j.active != nil && len(j.active.data)+n > cap(j.active.data) {
		j.seal()
	}
	if j.active == nil {
		j.active = j.newPage(make([]byte, 0, max(n, j.sizes.Page)))
		j.active.records = []span{{first: j.last + 1}}
		j.extents = append(j.extents, extent{first: j.last + 1, page: j.active})
	}
	if j.batchAt < 0 {
		j.last++
		j.active.records[0].last = j.last
		j.batchAt = len(j.active.data)
		j.active.data = append(j.active.data, version, 0)
	}
	j.urgent = true
}

// write adds the operation in j.op to the open batch.
func (j *Journal) write() {
	j.reserve(len(j.op))
	j.active.data = append(j.active.data, j.op...)
}

// cut closes the open batch.
func (j *Journal) cut() {
	if j.batchAt < 0 {
		return
	}
	batch := j.active.data[j.batchAt:]
	if j.unclosed = j.groups > 0; j.unclosed {
		batch[1] |= continues
	}
	j.batchAt, j.urgent, j.active.size = -1, false, len(j.active.data)
	j.enqueue(record{seq: j.last, data: batch})
}

// seal closes the active page.
func (j *Journal) seal() {
	if p := j.active; p != nil {
		j.cut()
		j.active = nil
		j.retire(p)
	}
}

// writeChunk adds the part of p that starts at offset at, and returns where the next starts.
func (j *Journal) writeChunk(p *page, data []byte, at int) int {
	j.seal()
	j.last++
	p.records = append(p.records, span{j.last, j.last})
	j.extents = append(j.extents, extent{first: j.last, page: p})
	end := min(at+j.sizes.Chunk, len(data))
	j.unclosed = j.groups > 0
	j.enqueue(record{seq: j.last, data: data[at:end], blob: p.records[0].first, at: uint64(at)})
	return end
}

func (j *Journal) enqueue(r record) {
	r.midGroup = j.groups > 0
	j.queued = append(j.queued, r)
	j.unwritten += len(r.data)
	j.grow(len(r.data))
}

// grow counts n more bytes in the newest extent.
func (j *Journal) grow(n int) {
	j.extents[len(j.extents)-1].size += int64(n)
	j.size += int64(n)
	j.budget.disk.Add(int64(n))
}

// commit writes one record at a time. Whatever arrives meanwhile is the next batch.
func (j *Journal) commit() {
	j.mu.Lock()
	defer j.mu.Unlock()
	var chunk []byte
	var pace pacer
	for j.err == nil {
		if len(j.queued) == 0 && (j.urgent || j.closing) {
			j.cut()
		}
		if len(j.queued) == 0 {
			if chunk = nil; j.closing {
				j.err = ErrClosed
				j.progress.Broadcast()
				return
			}
			j.linger()
			j.work.Wait()
			continue
		}
		r := j.queued[0]
		j.mu.Unlock()
		data := r.data
		if r.blob != 0 {
			chunk = binary.AppendUvarint(binary.AppendUvarint(append(chunk[:0], version, isChunk), r.blob), r.at)
			chunk = append(chunk, r.data...)
			data = chunk
		}
		began := time.Now()
		err := j.log.Append(r.seq, data)
		took := time.Since(began)
		j.mu.Lock()
		if err != nil {
			j.fail(fmt.Errorf("writing record %d: %w", r.seq, err))
			return
		}
		j.queued[0] = record{}
		j.queued, j.unwritten, j.written = j.queued[1:], j.unwritten-len(r.data), r.seq
		if !r.midGroup && j.err == nil {
			j.synced = r.seq
			j.owner.Synced()
		}
		j.evict()
		j.progress.Broadcast()
		if pause := pace.after(took, len(data)+j.waitingBytes(), j.urgent); pause > 0 {
			j.unlocked(func() {
				runtime.Gosched() // what the sync has released goes out first
				sleepBriefly(pause)
			})
		}
	}
}

// waitingBytes is the size of all that has yet to be written.
func (j *Journal) waitingBytes() int {
	if j.batchAt < 0 {
		return j.unwritten
	}
	return j.unwritten + len(j.active.data) - j.batchAt
}
