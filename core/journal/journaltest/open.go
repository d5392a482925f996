package journaltest

import (
	"sync"
	"testing"

	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/queue"
)

// Open returns a journal in memory, for a test of tables. Its lock is held until the test ends.
func Open(t testing.TB) *journal.Journal {
	t.Helper()
	return OpenIndex(t).Journal()
}

// OpenIndex is Open for a test of queues or of one log.
func OpenIndex(t testing.TB) *queue.Index {
	t.Helper()
	var mu sync.Mutex
	j := journal.New(new(Disk), &mu, Idle{}, new(journal.Budget), journal.DefaultSizes)
	index := queue.NewIndex(j)
	must(t, j.Open(index))
	mu.Lock()
	t.Cleanup(func() {
		mu.Unlock()
		must(t, j.Close())
	})
	return index
}

// Idle is a journal.Owner that does nothing.
type Idle struct{}

// Synced implements journal.Owner.
func (Idle) Synced() {}

// Loaded implements journal.Owner.
func (Idle) Loaded() {}

// Warn implements journal.Owner.
func (Idle) Warn(string, error) {}

// Failed implements journal.Owner.
func (Idle) Failed(error) {}
