package journaltest

import (
	"sync"
	"testing"

	"github.com/sluicemq/sluice/core/journal"
)

// Open returns a journal in memory, for a test of tables or of one log. Its lock is held until the test ends.
func Open(t testing.TB) *journal.Journal {
	t.Helper()
	var mu sync.Mutex
	j := journal.New(new(Disk), &mu, noQueues{}, new(journal.Budget), journal.DefaultSizes)
	must(t, j.Open())
	mu.Lock()
	t.Cleanup(func() {
		mu.Unlock()
		must(t, j.Close())
	})
	return j
}

type noQueues struct{}

func (noQueues) Insert(uint64, journal.Entry)               {}
func (noQueues) Remove(uint64, journal.Key)                 {}
func (noQueues) Clear(uint64, []journal.Key)                {}
func (noQueues) Find(uint64, journal.Key) *journal.Entry    { return nil }
func (noQueues) Older(uint32, func(uint64, *journal.Entry)) {}
func (noQueues) Synced()                                    {}
func (noQueues) Loaded()                                    {}
func (noQueues) Failed(error)                               {}
