package journaltest

import (
	"bytes"
	"sync"
	"sync/atomic"
)

// An Index is a journal.IndexFiles in memory.
type Index struct {
	mu                 sync.Mutex
	blocks, checkpoint []byte
	failure            error
	read               atomic.Int64
}

func (x *Index) copyTo(other *Index) {
	x.mu.Lock()
	defer x.mu.Unlock()
	other.blocks, other.checkpoint = bytes.Clone(x.blocks), x.checkpoint
}

// Rewrite changes the files, as damage would. A nil checkpoint is none.
func (x *Index) Rewrite(change func(blocks, checkpoint []byte) (newBlocks, newCheckpoint []byte)) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.blocks, x.checkpoint = change(x.blocks, bytes.Clone(x.checkpoint))
}

// Fail makes writes return err; nil ends that.
func (x *Index) Fail(err error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.failure = err
}

// Sizes returns those of the two files.
func (x *Index) Sizes() (blocks, checkpoint int) {
	x.mu.Lock()
	defer x.mu.Unlock()
	return len(x.blocks), len(x.checkpoint)
}

// ReadAt implements journal.IndexFiles.
func (x *Index) ReadAt(into []byte, at int64) (int, error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.read.Add(int64(len(into)))
	return bytes.NewReader(x.blocks).ReadAt(into, at)
}

// WriteAt implements journal.IndexFiles.
func (x *Index) WriteAt(data []byte, at int64) (int, error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.failure != nil {
		return 0, x.failure
	}
	x.resize(max(len(x.blocks), int(at)+len(data)))
	return copy(x.blocks[at:], data), nil
}

func (x *Index) resize(size int) {
	x.blocks = append(x.blocks[:min(size, len(x.blocks))], make([]byte, max(size-len(x.blocks), 0))...)
}

// Truncate implements journal.IndexFiles.
func (x *Index) Truncate(size int64) error {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.resize(int(size))
	return nil
}

// Checkpoint implements journal.IndexFiles.
func (x *Index) Checkpoint() ([]byte, error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.read.Add(int64(len(x.checkpoint)))
	return x.checkpoint, nil
}

// SetCheckpoint implements journal.IndexFiles.
func (x *Index) SetCheckpoint(data []byte) error {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.failure != nil && data != nil {
		return x.failure
	}
	x.checkpoint = data
	return nil
}
