package journal_test

import (
	"slices"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/journal/journaltest"
	"github.com/sluicemq/sluice/core/queue"
)

// A steppedLog stores up to most records for each step, and notes how many.
type steppedLog struct {
	journaltest.Disk
	most   int
	steps  chan struct{}
	stored []int
}

func (l *steppedLog) Append(first uint64, records []journal.Record) (int, error) {
	<-l.steps
	records = records[:min(len(records), l.most)]
	for i := range records {
		if _, err := l.Disk.Append(first+uint64(i), records[i:i+1]); err != nil {
			return 0, err
		}
	}
	l.stored = append(l.stored, len(records))
	return len(records), nil
}

// step lets one sync end, and waits for the journal to start the next.
func (l *steppedLog) step() {
	l.steps <- struct{}{}
	synctest.Wait()
}

// openStepped returns a journal, and a function that does work under its lock and then lets it write.
func openStepped(t *testing.T, log *steppedLog) (*journal.Journal, func(work func())) {
	var mu sync.Mutex
	log.steps = make(chan struct{}, 1)
	log.steps <- struct{}{}
	j := journal.New(log, &mu, journaltest.Idle{}, roomy(), journal.DefaultSizes)
	if err := j.Open(queue.NewIndex(j)); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		close(log.steps)
		_ = j.Close()
	})
	log.stored = nil
	return j, func(work func()) {
		go func() {
			mu.Lock()
			defer mu.Unlock()
			work()
			j.Flush()
		}()
		synctest.Wait()
	}
}

// putLarge adds a message of five chunks.
func putLarge(t *testing.T, j *journal.Journal) {
	content := &journal.Content{Head: []byte("head"), Body: make([]byte, 8<<20)}
	defer j.Unstage(content)
	if err := j.Stage(content, true); err != nil {
		t.Error(err)
	}
	j.Put(content, make([]journal.Place, 1))
}

func TestALargeMessageTakesOneSyncAndTheNextGetsReadyMeanwhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := &steppedLog{most: 6}
		j, do := openStepped(t, log)
		admitted := 0
		send := func() {
			if j.Throttle() == nil {
				putLarge(t, j)
				admitted++
			}
		}
		do(send)
		do(send)
		do(send)
		if admitted != 2 {
			t.Errorf("%d messages were taken in before the first sync ended, want 2", admitted)
		}
		log.step()
		log.step()
		log.step()
		if !slices.Equal(log.stored, []int{6, 6, 6}) {
			t.Errorf("the syncs took %v records, want five chunks and a batch each", log.stored)
		}
	})
}

func TestABatchFillsOnWhileALogTakesOneRecordAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := &steppedLog{most: 1}
		j, do := openStepped(t, log)
		do(func() { putLarge(t, j) })
		var batches []journal.Position
		for range 4 {
			do(func() {
				j.Set("table", "key", "value")
				batches = append(batches, j.Tail())
			})
			log.step()
		}
		if len(slices.Compact(batches)) != 1 {
			t.Errorf("what came while the chunks were written is in the batches %v", batches)
		}
	})
}
