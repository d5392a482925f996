package journal

// Copy passes on every record that is synced, in order, after telling start their
// range. Replaying them gives the state of this moment. It lets go of the lock,
// and nothing is purged until it returns.
func (j *Journal) Copy(start func(first, last uint64) error, each func(seq uint64, record []byte) error) error {
	j.backups++
	defer func() { j.backups-- }()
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
	j.withoutLock(func() {
		err = start(first, last)
		if err == nil {
			err = j.log.Read(first, last, each)
		}
	})
	return err
}
