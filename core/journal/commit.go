package journal

import (
	"fmt"
	"runtime"
	"time"
)

const (
	// writeTimeout is how long a write may go unanswered before the disk counts as failed.
	writeTimeout = time.Minute
	// maxRecordsPerSync is how many records a log is offered for one sync.
	maxRecordsPerSync = 64
)

// commitLoop writes the queued records, one write at a time. Whatever arrives meanwhile is the next batch.
func (j *Journal) commitLoop() {
	j.mu.Lock()
	defer j.mu.Unlock()
	// A stuck write cannot be cancelled, but those who wait for it can be given an error.
	watchdog := time.AfterFunc(writeTimeout, func() {
		j.mu.Lock()
		defer j.mu.Unlock()
		j.fail(fmt.Errorf("the disk has not answered for %v", writeTimeout))
	})
	watchdog.Stop()
	var offered []Record
	for sharesSyncs := true; ; {
		hasWork := j.awaitWorkUnlocking(sharesSyncs)
		if !hasWork {
			break
		}
		for _, r := range j.queued[:min(len(j.queued), maxRecordsPerSync)] {
			offered = append(offered, r.Record)
		}
		first := j.written + 1
		j.mu.Unlock()
		watchdog.Reset(writeTimeout)
		began := time.Now()
		stored, err := j.log.Append(first, offered)
		took := time.Since(began)
		watchdog.Stop()
		if len(offered) > 1 {
			sharesSyncs = stored > 1
		}
		clear(offered)
		offered = offered[:0]
		j.mu.Lock()
		if err != nil {
			j.fail(fmt.Errorf("writing record %d: %w", first, err))
			return
		}
		size := j.markWritten(stored)
		if pause := j.pacer.after(took, size+j.waitingBytes(), j.urgent); pause > 0 {
			j.withoutLock(func() {
				runtime.Gosched() // what the sync has released goes out first
				sleepBriefly(pause)
			})
		}
	}
}

// awaitWorkUnlocking lets go of the lock until a record is queued, and is false if none will be. If the
// log's records can share a sync, the open batch goes with the queued ones. If not, it stays open and grows.
func (j *Journal) awaitWorkUnlocking(sharesSyncs bool) bool {
	for j.err == nil {
		if (sharesSyncs || len(j.queued) == 0) && (j.urgent || j.closing) {
			j.closeBatch()
		}
		switch {
		case len(j.queued) > 0:
			return true
		case j.closing:
			j.err = ErrClosed
			j.progress.Broadcast()
		default:
			j.linger()
			j.work.Wait()
		}
	}
	return false
}

// markWritten notes that the first n queued records are synced, and returns their size.
func (j *Journal) markWritten(n int) (size int) {
	synced := j.synced
	for _, r := range j.queued[:n] {
		size += len(r.Body)
		j.written++
		if !r.midGroup {
			synced = j.written
		}
	}
	clear(j.queued[:n])
	j.queued, j.unwritten = j.queued[n:], j.unwritten-size
	if synced > j.synced && j.err == nil {
		j.synced = synced
		j.owner.Synced()
	}
	j.evict()
	j.report()
	j.progress.Broadcast()
	return size
}

// waitingBytes is the size of all that has yet to be written.
func (j *Journal) waitingBytes() int {
	if j.batchAt < 0 {
		return j.unwritten
	}
	return j.unwritten + j.active.size - j.batchAt
}
