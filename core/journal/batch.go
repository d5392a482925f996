package journal

import (
	"errors"
	"time"
)

// A pendingRecord is waiting to be written.
type pendingRecord struct {
	Record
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

// lingerTime is how long a batch of nothing but removals waits for other operations to join it, unless
// someone waits for its sync. Syncing an acknowledgement by itself would make the next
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

// Wait lets go of the lock until p is synced. Once the index is lost it fails even
// for a position that is, since the caller may have seen a queue with entries missing.
func (j *Journal) Wait(p Position) error {
	for j.Synced() < p {
		if err := j.awaitProgressUnlocking(); err != nil {
			return err
		}
	}
	if errors.Is(j.err, ErrIndexLost) {
		return j.err
	}
	return nil
}

// IsBehind reports whether the disk is far behind. That is by more than one sync takes,
// so that the next is ready when it ends, or by much less while memory is short.
func (j *Journal) IsBehind() bool {
	return j.unwritten > 5*j.sizes.Page || j.unwritten > j.sizes.Page/8 && j.excess() > 0
}

// Throttle lets go of the lock for as long as the disk is far behind.
func (j *Journal) Throttle() error {
	for j.IsBehind() {
		if err := j.awaitProgressUnlocking(); err != nil {
			return err
		}
	}
	return j.err
}

func (j *Journal) awaitProgressUnlocking() error {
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
func (j *Journal) Begin() { j.groupDepth++ }

// End ends a group.
func (j *Journal) End() {
	j.groupDepth--
	if j.groupDepth == 0 && j.groupOpen {
		j.reserve(0)
	}
}

// reserve makes room for an operation of n bytes in the open batch.
func (j *Journal) reserve(n int) {
	n += headerSize
	j.mark++
	if p := j.active; p != nil && (p.size+n > j.pageSize() || j.batchAt < 0 && j.last-p.records[0].first+1 >= maxPageRecords) {
		j.closePage()
	}
	if j.active == nil {
		j.active = j.newPage()
		j.active.records = []span{{first: j.last + 1}}
		j.extents = append(j.extents, extent{first: j.last + 1, page: j.active})
	}
	j.makeRoom(j.active, n, j.sizes.Page, &j.batchRoom)
	if j.batchAt < 0 {
		j.last++
		j.active.records[0].last = j.last
		j.batchAt = j.active.size
		j.active.append([]byte{version, 0})
	}
	j.urgent = true
}

// append adds to a page whose buffer has room.
func (p *page) append(data []byte) {
	p.buffer.data = append(p.buffer.data, data...)
	p.size += len(data)
}

// appendOp adds the operation in j.op to the open batch.
func (j *Journal) appendOp() {
	j.reserve(len(j.op))
	j.active.append(j.op)
}

func (j *Journal) openBatch() []byte {
	b := j.active.buffer
	return b.data[j.batchAt-b.start:]
}

// closeBatch closes the open batch.
func (j *Journal) closeBatch() {
	if j.batchAt < 0 {
		return
	}
	batch := j.openBatch()
	j.groupOpen = j.groupDepth > 0
	if j.groupOpen {
		batch[1] |= continues
	}
	j.batchAt, j.urgent = -1, false
	j.enqueue(Record{Body: batch})
}

// closePage closes the active page.
func (j *Journal) closePage() {
	if p := j.active; p != nil {
		j.closeBatch()
		j.active = nil
		j.retire(p)
	}
}

// writeChunk adds the part of p that starts at offset at, and returns where the next starts.
func (j *Journal) writeChunk(p *page, data []byte, at int) int {
	j.closePage()
	j.batchRoom = 0 // the next chunk may well close the next page too
	j.last++
	p.chunked = true
	p.records = append(p.records, span{j.last, j.last})
	j.extents = append(j.extents, extent{first: j.last, page: p})
	end := min(at+j.sizes.Chunk, len(data))
	j.groupOpen = j.groupDepth > 0
	j.enqueue(Record{chunkHead(p.records[0].first, at), data[at:end]})
	j.addCertain(p, int64(end-at))
	return end
}

func (j *Journal) enqueue(r Record) {
	j.queued = append(j.queued, pendingRecord{r, j.groupDepth > 0})
	j.unwritten += len(r.Body)
	j.addDiskSize(len(r.Body))
}

// addDiskSize counts n more bytes in the newest extent.
func (j *Journal) addDiskSize(n int) {
	j.extents[len(j.extents)-1].size += int64(n)
	j.size += int64(n)
	j.checkpoints.bytes += int64(n)
	j.countDisk(int64(n), 0)
}
