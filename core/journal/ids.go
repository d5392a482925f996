package journal

import (
	"fmt"
	"strconv"
)

// Ids are reserved on disk a block at a time, and well ahead, so that even those
// of transient messages are not given out again after a crash.
const (
	ownTable   = "journal"
	idLimitKey = "id-limit"
	idBlock    = 1 << 30
	// maxID is far above any id that a hub reaches, and leaves room to count on without overflow.
	maxID = 1 << 62
)

// loadIDLimit follows replay, which has left the highest id of any entry in lastID. That is
// above the stored limit only if the record that raised the limit has been lost.
func (j *Journal) loadIDLimit() error {
	stored, found := j.Get(ownTable, idLimitKey)
	limit, err := strconv.ParseUint(stored, 10, 64)
	if found && (err != nil || limit > maxID) {
		return fmt.Errorf("the journal's id counter is damaged: it reads %.40q; %s", stored, recoveryAdvice)
	}
	j.idLimit = max(limit, j.lastID)
	j.lastID = j.idLimit
	return nil
}

func (j *Journal) reserveIDs() {
	j.idLimit += idBlock
	j.Set(ownTable, idLimitKey, strconv.FormatUint(j.idLimit, 10))
}

// NextID returns a number higher than any that this journal has ever given out.
func (j *Journal) NextID() uint64 {
	j.lastID++
	if j.idLimit-j.lastID < idBlock/2 {
		j.reserveIDs()
	}
	return j.lastID
}

// LastID returns the highest id given out.
func (j *Journal) LastID() uint64 { return j.lastID }

// SkipIDs keeps every id up to used, and those reserved with it, from being given
// out again. The record that reserved them may have been lost.
func (j *Journal) SkipIDs(used uint64) {
	j.idLimit = max(j.idLimit, used+idBlock)
	j.lastID = j.idLimit
	j.reserveIDs()
}
