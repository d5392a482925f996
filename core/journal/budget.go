package journal

import (
	"sync"
	"sync/atomic"

	"github.com/sluicemq/sluice/core/memory"
)

// A Budget is the memory and disk that the journals of one hub share.
type Budget struct {
	Memory memory.Budget
	// Pageable counts the entries that all indexes have in memory and could do without.
	Pageable atomic.Int64

	disk, live, journals atomic.Int64
	loose, kept          atomic.Int64 // what copying forward may give back, and the rest

	limit, volume atomic.Int64 // 0 for none
	ceiling       atomic.Int64 // the size at which senders wait; 0 for none
	coming        atomic.Int64 // what large messages that are being staged have yet to write
	claimed       atomic.Int64 // what the steps of copying that are under way may write
	copied        atomic.Int64 // what they have written, which their purges will give back
	earned        atomic.Int64 // how far copying has let senders into the margin
	wanted        atomic.Int64 // the most that a waiting sender needs

	mu         sync.Mutex
	reclaimers map[chan struct{}]struct{}
	stepped    chan struct{} // closed after a step of copying; nil if nobody waits
}

// Disk returns the size of all the journals and their indexes.
func (b *Budget) Disk() int64 { return b.disk.Load() }

// Live returns how much of Disk is certainly not garbage.
func (b *Budget) Live() int64 { return b.live.Load() }

// Journals returns how many share the budget, and at least one.
func (b *Budget) Journals() int64 { return max(b.journals.Load(), 1) }

// usage is what one journal has added to its budget.
type usage struct{ disk, live, loose, kept, memory int64 }

// report brings the budget up to date with what is not counted as it changes.
func (j *Journal) report() {
	index := j.blocks.Size() + int64(j.checkpoints.size)
	var files, framing int64
	if log, confinable := j.log.(Confinable); confinable {
		log.Confine(j.budget.room())
		files, framing = log.Footprint()
	}
	// Outside the records are their framing, and the dead start of the oldest file.
	outside := max(files-(j.size-int64(j.unwritten)), framing)
	loose := j.loose(framing)
	kept := index + outside + j.size - max(loose+j.twice, j.copied)
	j.reportUsage(usage{disk: index + outside, live: index + j.certain - j.twice, loose: loose, kept: kept, memory: int64(j.blocks.Memory())})
}

func (j *Journal) reportUsage(now usage) {
	if !j.following {
		j.budget.loose.Add(now.loose - j.reported.loose)
		j.budget.kept.Add(now.kept - j.reported.kept)
	}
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

// loose returns the most that copying everything forward could give back, or 0 if that is not worth it. Of a message
// in several queues it is not known whether it lives, until it has been copied. So copying always brings this to 0.
func (j *Journal) loose(framing int64) int64 {
	loose := j.size + framing - j.certain
	if !j.reclaiming || loose < max(j.size/32, minGrain/2) {
		return 0
	}
	return loose
}
