package journal

import (
	"sync/atomic"

	"github.com/sluicemq/sluice/core/memory"
)

// A Budget is the memory and disk that the journals of one hub share.
type Budget struct {
	Memory memory.Budget
	// Pageable counts the entries that all indexes have in memory and could do without.
	Pageable atomic.Int64

	disk, live, journals atomic.Int64
}

// Disk returns the size of all the journals and their indexes.
func (b *Budget) Disk() int64 { return b.disk.Load() }

// Live returns how much of Disk is certainly not garbage.
func (b *Budget) Live() int64 { return b.live.Load() }

// Journals returns how many share the budget, and at least one.
func (b *Budget) Journals() int64 { return max(b.journals.Load(), 1) }

// usage is what one journal has added to its budget.
type usage struct{ disk, live, memory int64 }

// report brings the budget up to date with what is not counted as it changes.
func (j *Journal) report() {
	index := j.blocks.Size() + int64(j.checkpoints.size)
	j.reportUsage(usage{index, index + j.certain, int64(j.blocks.Memory())})
}

func (j *Journal) reportUsage(now usage) {
	j.countDisk(now.disk-j.reported.disk, now.live-j.reported.live)
	j.budget.Memory.Add(now.memory - j.reported.memory)
	j.reported = now
}

// countDisk leaves out a journal that is only followed, which would turn away the senders of those that are served.
func (j *Journal) countDisk(all, live int64) {
	if !j.following {
		j.budget.disk.Add(all)
		j.budget.live.Add(live)
	}
}
