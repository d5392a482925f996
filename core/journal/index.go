package journal

import (
	"errors"
	"fmt"

	"github.com/sluicemq/sluice/core/internal/blocks"
)

// An Index holds the queue entries that the journal describes. Its methods are called with the lock held.
type Index interface {
	// Put, Update, Remove and Clear repeat an operation during replay, and call Release for the entries that they
	// replace or remove. The queue's definition may come later in the journal, or never. They may put the
	// work off until Replayed, or until Find needs it done.
	Put(queue uint64, e *Entry)
	Update(queue uint64, e *Entry)
	Remove(queue uint64, key Key)
	Clear(queue uint64, keep []Key)
	Replayed()

	// Find returns an entry for the journal to read or change, or nil.
	Find(queue uint64, key Key) *Entry
	// Older visits the entries whose Ref is on page or an earlier one. Now and then
	// it calls yield, which lets go of the lock.
	Older(page uint64, visit func(queue uint64, e *Entry), yield func())
	// PageOut does a slice of the work that keeps the index small, and reports whether there is more.
	PageOut() (more bool)
	// Rest lets go of what is only kept for speed, since nothing has been written for a second.
	Rest()

	// AppendCheckpoint describes the index, and Restore reads that into an empty one. It
	// returns nil while the index has work to do that a checkpoint cannot describe.
	AppendCheckpoint(b []byte) []byte
	Restore(checkpoint []byte) error
	// Reset empties the index, and releases nothing.
	Reset()
	// Close takes the index off the budget.
	Close()
}

// ErrIndexLost is matched by the error of a journal that could not read its index. The
// log has all that the index had, and opening the journal again replays the whole of it.
var ErrIndexLost = errors.New("the index has to be built again")

// Blocks returns where the index keeps what it takes out of memory.
func (j *Journal) Blocks() *blocks.Store { return j.blocks }

// Budget returns what the journal shares with the hub's others.
func (j *Journal) Budget() *Budget { return j.budget }

// Sizes returns what the journal was made with.
func (j *Journal) Sizes() Sizes { return j.sizes }

// RequestPageOut has Index.PageOut called soon, at a moment when nobody holds an entry.
func (j *Journal) RequestPageOut() { j.requestUpkeep() }

// LoseIndex ends the journal because a block cannot be read. Nothing more is written or synced from this
// moment. It may be called in the middle of an operation, since the owner is told afterwards.
func (j *Journal) LoseIndex(cause error) {
	j.distrusted = true
	if j.err != nil {
		return
	}
	err := fmt.Errorf("%w: %w", ErrIndexLost, cause)
	j.stopWith(err)
	if !j.replaying && !j.closing {
		j.workers.Go(func() {
			j.mu.Lock()
			defer j.mu.Unlock()
			j.owner.Failed(err)
		})
	}
}
