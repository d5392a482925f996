package journal_test

import (
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/journal/journaltest"
	"github.com/sluicemq/sluice/core/queue"
)

func roomy() *journal.Budget {
	budget := new(journal.Budget)
	budget.Memory.SetLimit(1 << 30)
	return budget
}

func TestFetchFailsWhileAClosingJournalStillWrites(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		disk := new(journaltest.Disk)
		j := journal.New(disk, &mu, journaltest.Idle{}, new(journal.Budget), journal.Sizes{Page: 1024, Inline: 512, Chunk: 512, Purge: 1 << 20, Checkpoint: 1 << 20, Block: 8, Resident: 100})
		if err := j.Open(queue.NewIndex(j)); err != nil {
			t.Fatal(err)
		}
		mu.Lock()
		places := make([]journal.Place, 100)
		for i := range places {
			j.Put(&journal.Content{Body: make([]byte, 400)}, places[i:i+1])
		}
		if err := j.Wait(j.Tail()); err != nil {
			t.Fatal(err)
		}
		release := disk.Hold()
		defer release()
		j.Set("table", "key", "value")
		mu.Unlock()
		go func() { _ = j.Close() }()
		synctest.Wait()

		mu.Lock()
		defer mu.Unlock()
		if data, err := j.Fetch(places[0].Entry.Ref); !errors.Is(err, journal.ErrClosed) {
			t.Errorf("Fetch gave %d bytes and the error %v, which its caller would retry for ever", len(data), err)
		}
	})
}

func TestALargeMessageOnASlowDiskThrottlesNoOtherSender(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		disk := new(journaltest.Disk)
		j := journal.New(disk, &mu, journaltest.Idle{}, roomy(), journal.DefaultSizes)
		if err := j.Open(queue.NewIndex(j)); err != nil {
			t.Fatal(err)
		}
		defer j.Close()
		release := disk.Hold()
		var senders sync.WaitGroup
		var finished []string
		send := func(name string, work func() error) {
			senders.Go(func() {
				mu.Lock()
				defer mu.Unlock()
				if err := work(); err != nil {
					t.Error(err)
				}
				finished = append(finished, name)
			})
			synctest.Wait()
		}
		send("large", func() error { return j.Stage(&journal.Content{Body: make([]byte, 20<<20)}, true) })
		send("small", j.Throttle)
		if !slices.Equal(finished, []string{"small"}) {
			t.Errorf("before the disk answered, these went on: %q", finished)
		}
		release()
		senders.Wait()
	})
}
