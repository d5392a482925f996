package replica

import "sync"

const (
	// blocksAhead is how many blocks are read and checked while the caller works on one.
	blocksAhead = 2
	// cachedBlocks is how many of the oldest, which consumers will want first, a replay leaves
	// in the page cache. Finding fresh memory for all of a long journal is slower than reading it.
	cachedBlocks = 256
)

// readBlocks passes on records straight from JetStream's files, which spares a replay
// the several copies that the server makes of each. It is only a short cut: at anything
// but the next record with a good checksum it stops, and returns the number of that
// record for the server to serve, or to be found wanting.
func (r *reader) readBlocks(next uint64, each func(seq uint64, record []byte) error) (uint64, error) {
	files := r.log.locator.files
	paths, err := files.blocks()
	if err != nil {
		return next, nil
	}
	paths = paths[:searchBlocks(paths, r.last)+1]
	paths = paths[max(searchBlocks(paths, next), 0):]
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
			_ = b.load(files, path, i < cachedBlocks) // the server is asked instead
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
			if record.seq > min(next, r.last) || r.log.open.Err() != nil {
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
