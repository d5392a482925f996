package journal

// A Peek reads messages past the cache, which a long scan would otherwise take
// from the consumers. It holds one page.
type Peek struct {
	page *page
	data []byte
}

// Peek returns a message's encoding if that is in the cache or in p, or else nil.
func (j *Journal) Peek(p *Peek, ref Ref) []byte {
	page := j.page(ref.Page)
	data := page.data
	if data == nil && page == p.page {
		data = p.data
	}
	if data == nil {
		return nil
	}
	return data[ref.at : ref.at+ref.size : ref.at+ref.size]
}

// LoadPeek lets go of the lock to read the page of ref into p. It is no error if the
// message has gone meanwhile.
func (j *Journal) LoadPeek(p *Peek, ref Ref) error {
	if page := j.page(ref.Page); page != nil && page.data == nil {
		p.page, p.data = page, j.readPageUnlocking(page)
	}
	return j.readError()
}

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
