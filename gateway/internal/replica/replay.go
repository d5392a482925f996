package replica

import (
	"bytes"
	"os"
	"sync"

	"github.com/sluicemq/sluice/gateway/internal/disk"
)

const (
	// blocksAhead is how many blocks are read and checked while the caller works on one.
	blocksAhead = 2
	// cachedBlocks is how many of the oldest, which consumers will want first, a replay leaves
	// in the page cache. Finding fresh memory for all of a long journal is slower than reading it.
	cachedBlocks = 256
)

// A loadedBlock has the sound records with which a block file begins.
type loadedBlock struct {
	content bytes.Buffer
	records []blockRecord
}

// load leaves no records if the file cannot be read.
func (b *loadedBlock) load(stream, path string, keepCached bool) {
	b.content.Reset()
	b.records = b.records[:0]
	file, err := os.Open(path)
	if err != nil {
		return
	}
	defer file.Close()
	if !keepCached {
		defer disk.Uncache(file)
	}
	b.content.Grow(blockSize + bytes.MinRead)
	if _, err := b.content.ReadFrom(file); err != nil {
		return
	}
	sum := blockChecksum(stream, path)
	for r, rest := cutRecord(b.content.Bytes(), sum); r.seq != 0; r, rest = cutRecord(rest, sum) {
		b.records = append(b.records, r)
	}
}

// readBlocks passes on records straight from JetStream's files, which spares a replay
// the several copies that the server makes of each. It is only a short cut: at anything
// but the next record with a good checksum it stops, and returns the number of that
// record for the server to serve, or to be found wanting.
func (r *reader) readBlocks(next uint64, each func(seq uint64, record []byte) error) (uint64, error) {
	paths, err := listBlocks(blocksOf(r.log.replica.Replicas(), r.log.stream))
	if err != nil {
		return next, nil
	}
	free, loaded := make(chan *loadedBlock, blocksAhead+1), make(chan *loadedBlock, blocksAhead+1)
	for range cap(free) {
		free <- new(loadedBlock)
	}
	var loading sync.WaitGroup
	defer loading.Wait()
	defer close(free)
	loading.Go(func() {
		defer close(loaded)
		for i, path := range paths {
			b, more := <-free
			if !more {
				return
			}
			b.load(r.log.stream, path, i < cachedBlocks)
			loaded <- b
		}
	})
	for b := range loaded {
		if next > r.last || r.holds(next) != nil {
			break
		}
		for _, record := range b.records {
			if record.seq < next {
				continue
			}
			if record.seq > min(next, r.last) {
				return next, nil
			}
			if err := each(next, record.data); err != nil {
				return next, err
			}
			next++
		}
		free <- b
	}
	return next, nil
}
