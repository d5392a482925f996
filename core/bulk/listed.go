package bulk

import (
	"errors"

	"github.com/sluicemq/sluice/core/internal/table"
	"github.com/sluicemq/sluice/core/journal"
)

// The first release stored an unfinished change as a list of all its entries. A start turns such a list into a selection.

const listedJob table.Blob = "job"

var listedJobProgress = table.Table[string, uint64]{Name: string(listedJob), Key: table.Text, Value: table.Uint}

// finishListedJob is finishJob for such a list. It lets go of the lock.
func (r *Runner) finishListedJob() error {
	done, found, badCount := listedJobProgress.Get(r.journal, "done")
	if !found {
		return nil
	}
	in := listedJob.Load(r.journal)
	t, badName := r.readTransfer(in)
	var rest selection
	for n, id := uint64(0), uint64(0); in.Len() > 0; n++ {
		id += in.Number()
		key := journal.Key{ID: id, Priority: in.Byte()}
		if n >= done && t.From != nil {
			rest.add(t.From.ID(), key, false)
		}
	}
	if err := errors.Join(badCount, badName, in.Err); err != nil {
		return errDamagedJob(err)
	}
	r.journal.Begin()
	listedJob.Drop(r.journal)
	if rest.count > 0 {
		r.saveJob(t, &rest)
	}
	r.journal.End()
	return r.finishJob()
}
