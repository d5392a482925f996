package journal

import "fmt"

// Version is the newest record format that this release reads.
const Version = version

// Fence shuts out every earlier writer of a log that several processes can reach,
// by taking the number that such a writer would use next. Call it before Open.
func Fence(log Log) error {
	_, last, err := log.Bounds()
	if err == nil {
		err = AppendOne(log, last+1, []byte{version, startsRun})
	}
	if err != nil {
		return fmt.Errorf("fencing the journal: %w", err)
	}
	return nil
}

// Touch writes a batch, though it may be empty, and lets go of the lock until that is
// synced. A writer that has been shut out fails on it.
func (j *Journal) Touch() error {
	j.reserve(0)
	return j.Wait(j.Tail())
}
