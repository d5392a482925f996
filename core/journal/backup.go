package journal

import (
	"cmp"
	"math"
	"slices"
)

// Copy passes on every record that is synced, in order, after telling start their range. Replaying them
// gives the state of this moment. It lets go of the lock, and no record is purged before it has been passed on.
func (j *Journal) Copy(start func(first, last uint64) error, each func(seq uint64, record []byte) error) error {
	next := new(uint64)
	j.backups = append(j.backups, next)
	defer func() { j.backups = slices.DeleteFunc(j.backups, func(other *uint64) bool { return other == next }) }()
	for j.purging {
		if err := j.awaitProgressUnlocking(); err != nil {
			return err
		}
	}
	err := j.Wait(j.Tail())
	if err != nil {
		return err
	}
	first, last := j.extents[0].first, j.synced
	j.withoutLock(func() { err = start(first, last) })
	for *next = first; err == nil && *next <= last; {
		from, to := *next, min(j.endOfStretch(*next, min(4*int64(j.sizes.Purge), j.budget.part(stepShare))), last)
		j.withoutLock(func() { err = j.log.Read(from, to, each) })
		*next = to + 1
		j.requestReclaim()
	}
	return err
}

// endOfStretch returns the last record of the extents that take about size bytes from the record first on.
func (j *Journal) endOfStretch(first uint64, size int64) uint64 {
	at, _ := slices.BinarySearchFunc(j.extents, first+1, func(x extent, seq uint64) int { return cmp.Compare(x.first, seq) })
	for _, x := range j.extents[at:] {
		size -= x.size
		if size <= 0 {
			return x.first - 1
		}
	}
	return j.last
}

// backedUp returns the oldest record that a backup has yet to read.
func (j *Journal) backedUp() uint64 {
	oldest := uint64(math.MaxUint64)
	for _, next := range j.backups {
		oldest = min(oldest, *next)
	}
	return oldest
}
