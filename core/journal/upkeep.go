package journal

import (
	"runtime"
	"time"
)

func (j *Journal) requestUpkeep() { wake(j.wakeUpkeep) }

func wake(signal chan struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}

// shed answers the hub's call for memory. It runs without the lock.
func (j *Journal) shed(budget *Budget) {
	if j.cached.Load() > budget.Memory.Limit()/(2*budget.Journals()) {
		j.requestUpkeep()
	}
}

// upkeepLoop keeps memory flat and a restart short. It runs when a page fills, when memory is short, once a second,
// and a last time when the journal closes. It alone changes the index's file.
func (j *Journal) upkeepLoop() {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	var lastTick Mark
	for stopping := false; !stopping; {
		ticked := false
		select {
		case <-j.stop:
			stopping = true
		case <-j.wakeUpkeep:
		case <-ticker.C:
			ticked = true
		}
		j.mu.Lock()
		quiet := stopping || ticked && lastTick == j.mark
		if ticked {
			lastTick = j.mark
			j.tick()
		}
		if j.err == nil {
			j.keepUpUnlocking(quiet, stopping)
		}
		if j.err == nil && quiet {
			j.index.Rest()
		}
		j.mu.Unlock()
	}
}

func (j *Journal) tick() {
	j.ticks++
	j.earlierReaders, j.readers = j.readers, 0
	j.dropIdle(&j.readBack)
	j.dropIdle(&j.fresh)
	if p := j.active; p != nil && p.buffer != nil && !p.wanted {
		j.dropWrittenBatches() // or many journals would keep a page each
	}
}

func (j *Journal) keepUpUnlocking(quiet, stopping bool) {
	for more := true; more && j.err == nil; {
		j.spillTransient()
		j.evict()
		more = j.index.PageOut()
		_ = j.writeBlocksUnlocking(false) // they stay in memory, and the next round tries again
		j.withoutLock(runtime.Gosched)
		if more && !stopping && j.checkpointIsDue(false) {
			j.reviewCheckpointUnlocking(false)
		}
	}
	for stopping && j.checkpoints.busy {
		j.progress.Wait()
	}
	j.reviewCheckpointUnlocking(quiet)
	j.report()
}

// writeBlocksUnlocking writes the index's new blocks. With wipe it also overwrites the old ones.
func (j *Journal) writeBlocksUnlocking(wipe bool) (err error) {
	writes := j.blocks.Pending(wipe)
	if writes == nil {
		return nil
	}
	j.withoutLock(func() { err = writes.Do() })
	if err == nil {
		j.blocks.Done(writes)
	}
	j.report()
	j.noteIndexTrouble(err)
	return err
}

// noteIndexTrouble tells the owner when writes to the index's files begin to fail.
func (j *Journal) noteIndexTrouble(err error) {
	if err != nil && !j.indexTroubled {
		j.owner.Warn("cannot write the index; the hub takes more memory and longer to start until it can", err)
	}
	j.indexTroubled = err != nil
}
