package replica

import (
	"sync"
	"time"

	"github.com/sluicemq/sluice/core/journal"
)

const (
	// tailLife is how long JetStream caches a block after its last use.
	tailLife = 10 * time.Second
	// recordOverhead is the least that JetStream adds to a record.
	recordOverhead = 30
)

// tail keeps the newest block's worth of records while a log is being read.
//
// JetStream holds on to a block for tailLife if it was read while it was being
// written, so a reader close behind a fast writer would pin gigabytes. With
// the tail answering for that block, only the first such read reaches it.
type tail struct {
	mu     sync.Mutex
	expiry *time.Timer // nil while nobody reads
	ring   []byte
	first  uint64 // sequence of sizes[0]
	sizes  []int32
	start  int // where in ring the first record is
	used   int
}

// wake keeps the tail alive for another tailLife.
func (t *tail) wake() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.expiry == nil {
		t.expiry = time.AfterFunc(tailLife, t.drop)
	} else {
		t.expiry.Reset(tailLife)
	}
}

func (t *tail) drop() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.expiry != nil {
		t.expiry.Stop()
	}
	t.expiry, t.ring, t.sizes, t.start, t.used = nil, nil, nil, 0, 0
}

// add takes the record that follows the one before.
func (t *tail) add(seq uint64, record journal.Record) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.expiry == nil {
		return
	}
	for len(t.sizes) > 0 && t.used+record.Size()+len(t.sizes)*recordOverhead > blockSize {
		oldest := int(t.sizes[0])
		t.sizes, t.start, t.used = t.sizes[1:], (t.start+oldest)%len(t.ring), t.used-oldest
	}
	// Grown on demand: most hubs write a few records in the tailLife after their replay.
	if need := t.used + record.Size(); t.ring == nil || need > len(t.ring) {
		ring := make([]byte, 0, min(max(4*need, 4096), max(blockSize, journal.MaxRecord)))
		t.ring, t.start = t.appendRange(ring, 0, t.used)[:cap(ring)], 0
	}
	for _, part := range [...][]byte{record.Head, record.Body} {
		n := copy(t.ring[(t.start+t.used)%len(t.ring):], part)
		copy(t.ring, part[n:])
		t.used += len(part)
	}
	t.first = seq - uint64(len(t.sizes))
	t.sizes = append(t.sizes, int32(record.Size()))
}

func (t *tail) appendRange(into []byte, offset, n int) []byte {
	if n == 0 {
		return into
	}
	at := (t.start + offset) % len(t.ring)
	straight := min(n, len(t.ring)-at)
	return append(append(into, t.ring[at:at+straight]...), t.ring[:n-straight]...)
}

// below lowers last so that a range ends before the tail begins.
func (t *tail) below(last uint64) uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.sizes) == 0 {
		return last
	}
	return min(last, t.first-1)
}

// fetch fills b with a batch that starts at from, if the tail has that record.
func (t *tail) fetch(from, last uint64, b *batch) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if from < t.first || from-t.first >= uint64(len(t.sizes)) {
		return false
	}
	// Counted from the newest end, which is where readers are.
	wanted := t.sizes[from-t.first:]
	offset, total := t.used, 0
	for _, size := range wanted {
		offset -= int(size)
	}
	b.ends = b.ends[:0]
	for i := 0; i < len(wanted) && from+uint64(i) <= last && total < batchBytes; i++ {
		total += int(wanted[i])
		b.ends = append(b.ends, total)
	}
	b.data = t.appendRange(b.data[:0], offset, total)
	return true
}
