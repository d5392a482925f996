package journal

import (
	"math"
	"sync/atomic"
	"time"
)

// Space comes back only from a journal's start, so garbage behind a backlog costs a copy of that backlog. Copying
// is therefore put off until the journals are within a margin of their ceiling. From there on it sets the pace of
// senders, so that the margin lasts until all that lives has been copied once.
//
// limits.disk bounds what lives. The ceiling is a twentieth above it, and a step of copying and the files' ends
// take less than another twentieth. On a volume that fills, those come out of what the broker keeps free.

const (
	// Pages, writes and files are at most one part in grainShare of the ceiling, but not under minGrain.
	grainShare, minGrain = 256, 64 << 10
	// stepShare is the part of the ceiling that may be copied before a purge.
	stepShare = 64
	// marginShare is the largest part of the ceiling in which senders are paced.
	marginShare = 16
	// recheckInterval is how often a waiting sender looks for a change that no step of copying has made.
	recheckInterval = 50 * time.Millisecond
)

// SetLimit sets limits.disk, or with 0 lifts it.
func (b *Budget) SetLimit(bytes int64) { b.setBound(&b.limit, bytes) }

// SetVolume sets the size of the journals at which their volume is too full.
func (b *Budget) SetVolume(bytes int64) { b.setBound(&b.volume, max(bytes, 1)) }

func (b *Budget) setBound(bound *atomic.Int64, bytes int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	bound.Store(min(bytes, math.MaxInt64/2))
	limit, ceiling := b.limit.Load(), b.volume.Load()
	if above := limit + limit/20; limit > 0 && (ceiling == 0 || above < ceiling) {
		ceiling = above
	}
	b.ceiling.Store(ceiling)
}

// A Shortage is why there is no room.
type Shortage int

// The shortages.
const (
	NoShortage Shortage = iota
	AtLimit
	VolumeFull
)

// Shortage reports why size more bytes cannot be taken, even after garbage has been reclaimed.
func (b *Budget) Shortage(size int64) Shortage {
	limit := b.limit.Load()
	switch {
	case limit > 0 && max(b.live.Load()+b.coming.Load(), b.Kept()-limit/20) >= limit:
		return AtLimit
	case !b.VolumeHolds(size):
		return VolumeFull
	}
	return NoShortage
}

// VolumeHolds reports whether the volume has room for size more bytes, once garbage has been reclaimed.
func (b *Budget) VolumeHolds(size int64) bool {
	volume := b.volume.Load()
	return volume == 0 || b.Kept()+size <= volume
}

// VolumeHoldsNow is VolumeHolds with the garbage still there.
func (b *Budget) VolumeHoldsNow(size int64) bool {
	volume := b.volume.Load()
	return volume == 0 || b.disk.Load()+size <= volume
}

// Kept returns the least that reclaiming would leave of Disk.
func (b *Budget) Kept() int64 { return b.kept.Load() + b.coming.Load() }

func (b *Budget) used() int64 { return b.disk.Load() + b.coming.Load() - b.copied.Load() }

// part returns one part in share of the ceiling.
func (b *Budget) part(share int64) int64 {
	if ceiling := b.ceiling.Load(); ceiling > 0 {
		return max(ceiling/share, minGrain)
	}
	return math.MaxInt64
}

// margin returns how far below the ceiling copying starts.
func (b *Budget) margin() int64 {
	ceiling := b.ceiling.Load()
	return max(min((ceiling-b.live.Load())/4, ceiling/marginShare), 0)
}

// pressed reports whether garbage has to go, whatever that costs.
func (b *Budget) pressed() bool {
	ceiling := b.ceiling.Load()
	return ceiling > 0 && b.used()+b.wanted.Load() > ceiling-b.margin()
}

// near reports whether size more bytes may reach the margin.
func (b *Budget) near(size int64) bool {
	ceiling := b.ceiling.Load()
	return ceiling > 0 && b.used()+max(size, b.wanted.Load()) > ceiling-ceiling/marginShare
}

// holdsBack reports whether a write of that size has to wait for copying. Small writes
// wait for as much as the largest that waits, which they would otherwise starve.
func (b *Budget) holdsBack(size int64) bool {
	margin := b.margin()
	return b.loose.Load() > 0 && b.used()+max(size, b.wanted.Load()) > b.ceiling.Load()-margin+min(b.earned.Load(), margin)
}

// AwaitSpace lets go of the lock for as long as garbage is in the way of size more bytes, and proceed is true.
func (j *Journal) AwaitSpace(size int64, proceed func() bool) {
	b := j.budget
	if !b.near(size) {
		return
	}
	size = max(size, 1)
	defer b.withdraw(size)
	for j.report(); j.readError() == nil && proceed(); {
		stepped := b.nextStep()
		if !b.holdsBack(size) {
			return
		}
		b.press(size)
		j.Flush()
		j.withoutLock(func() {
			select {
			case <-stepped:
			case <-j.stop:
			case <-time.After(recheckInterval):
			}
		})
	}
}

// press wakes the reclaimer of every journal, since the garbage may lie in any.
func (b *Budget) press(need int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.wanted.Store(max(b.wanted.Load(), need))
	for reclaimer := range b.reclaimers {
		wake(reclaimer)
	}
}

// withdraw undoes press. Those who still wait press again.
func (b *Budget) withdraw(need int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.wanted.CompareAndSwap(need, 0)
}

func (b *Budget) addReclaimer(reclaimer chan struct{}) (remove func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.reclaimers == nil {
		b.reclaimers = map[chan struct{}]struct{}{}
	}
	b.reclaimers[reclaimer] = struct{}{}
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		delete(b.reclaimers, reclaimer)
	}
}

func (b *Budget) nextStep() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.stepped == nil {
		b.stepped = make(chan struct{})
	}
	return b.stepped
}

// endStep gives senders as much of the margin as copied is of all that lives, and wakes them.
func (b *Budget) endStep(copied int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.pressed() {
		b.earned.Add(int64(float64(b.margin()) * float64(copied) / float64(max(b.live.Load(), 1))))
	} else {
		b.earned.Store(0)
	}
	if b.stepped != nil {
		close(b.stepped)
		b.stepped = nil
	}
}

// Room is what a log may spend on speed. The zero value sets no bounds.
type Room struct {
	// Write is the most that should share a sync, and File the size at which a file should end.
	Write, File int64
	// Limited says that a file should be no longer than its records, and that those kept for reuse may take Spare.
	Limited bool
	Spare   int64
}

// A Confinable Log keeps its records in files that count towards limits.disk. Its methods do not wait for the disk.
type Confinable interface {
	Confine(Room)
	// Footprint returns the size of the files that have needed records, and how much of that frames those records.
	Footprint() (files, framing int64)
}

func (b *Budget) room() Room {
	grain := b.part(grainShare)
	if b.limit.Load() == 0 {
		return Room{Write: grain, File: grain}
	}
	unused := max(b.ceiling.Load()-b.margin()-b.used(), 0)
	return Room{Write: grain, File: max(grain/b.Journals(), minGrain), Limited: true, Spare: unused / 2 / b.Journals()}
}

// pageSize is the size at which a page of batches ends.
func (j *Journal) pageSize() int { return int(min(int64(j.sizes.Page), j.budget.part(grainShare))) }
