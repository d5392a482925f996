package journal

import (
	"crypto/rand"
	"hash/crc32"
)

// A checkpoint is the state of the journal and its index as of one record, so that a start replays only
// those after it. It is a cache: without it, or with one that does not fit the log, a start replays them all.

const (
	// checkpointKey is set to a random text in the record that a checkpoint follows, so that no other log has that record.
	checkpointKey = "checkpoint"
	// opCost is how many bytes take as long to read as an operation takes to replay.
	opCost = 96
)

type checkpoints struct {
	record uint64 // that the one on disk follows, or 0
	size   int
	// Replay would have this much to do. Both count from when the last was begun.
	bytes int64
	mark  Mark

	busy    bool // one is being written or removed
	wiping  bool // Erase waits for the checkpoint and the old blocks to go
	wipeErr error
}

// checkpointIsDue reports whether a checkpoint would spare a start enough to be worth its
// cost. A journal that is quiet settles for less.
func (j *Journal) checkpointIsDue(quiet bool) bool {
	c, enough := &j.checkpoints, int64(j.sizes.Checkpoint)
	work := c.bytes + opCost*int64(j.mark-c.mark)
	if quiet {
		return j.size >= enough/4 && work >= max(enough/16, int64(c.size))
	}
	return j.size >= enough*2/3 && work >= max(enough, 8*int64(c.size))
}

// reviewCheckpointUnlocking begins a checkpoint if one is due, or removes one that spares a start nothing.
func (j *Journal) reviewCheckpointUnlocking(quiet bool) {
	switch c := &j.checkpoints; {
	case c.busy || j.err != nil:
	case c.wiping:
		c.wipeErr = j.removeCheckpointUnlocking()
		if c.wipeErr == nil {
			c.wipeErr = j.writeBlocksUnlocking(true)
		}
		c.wiping = false
		j.progress.Broadcast()
	case j.files == nil:
	case j.checkpointIsDue(quiet):
		j.beginCheckpointUnlocking()
	case c.record != 0 && (c.record < j.floor || j.size < int64(j.sizes.Checkpoint/8)):
		j.noteIndexTrouble(j.removeCheckpointUnlocking())
	}
}

func (j *Journal) beginCheckpointUnlocking() {
	index := j.index.AppendCheckpoint(nil)
	if index == nil {
		return
	}
	j.closeBatch()
	j.Set(ownTable, checkpointKey, rand.Text())
	j.closeBatch()
	j.Flush()
	s := j.snapshot(crc32.Checksum(j.queued[len(j.queued)-1].Body, castagnoli), index)
	if err := j.writeBlocksUnlocking(false); err != nil {
		j.endCheckpoint(s, 0, false)
		return
	}
	j.upkeep.Go(func() {
		j.mu.Lock()
		defer j.mu.Unlock()
		if err := j.Wait(Position(s.record)); err != nil {
			j.endCheckpoint(s, 0, false)
			return
		}
		j.noteIndexTrouble(j.saveCheckpointUnlocking(s))
		j.requestUpkeep()
	})
}

// saveCheckpointUnlocking follows the write of the blocks that s names, and the sync of its record.
func (j *Journal) saveCheckpointUnlocking(s *snapshot) (err error) {
	var data []byte
	j.withoutLock(func() {
		data = s.encode()
		err = j.files.SetCheckpoint(data)
	})
	j.endCheckpoint(s, len(data), err == nil)
	return err
}

func (j *Journal) endCheckpoint(s *snapshot, size int, saved bool) {
	c := &j.checkpoints
	j.blocks.Kept(saved)
	if saved {
		c.size = size
	}
	c.record, c.busy = s.record, false // a save that failed may have landed all the same
	j.progress.Broadcast()
}

func (j *Journal) removeCheckpointUnlocking() (err error) {
	if j.files != nil {
		j.withoutLock(func() { err = j.files.SetCheckpoint(nil) })
	}
	if err == nil {
		j.blocks.Release()
		j.checkpoints.record, j.checkpoints.size = 0, 0
	}
	return err
}

// Follow brings up to date the checkpoint of a log that another node writes, and
// writes nothing to the log. It is in place of Open. Call Close afterwards.
func (j *Journal) Follow(index Index) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.useIndex(index, j.log.IndexFiles())
	j.following = true
	r, err := j.replayUnlocking()
	if err != nil || j.files == nil || len(r.group) > 0 || j.last == j.checkpoints.record || len(j.extents) == 0 {
		return err
	}
	s := j.snapshot(r.lastSum, index.AppendCheckpoint(nil))
	if err := j.writeBlocksUnlocking(false); err != nil {
		return err
	}
	return j.saveCheckpointUnlocking(s)
}
