package journal

import (
	"context"
	"crypto/rand"
	"runtime"
)

// Erase takes every byte that is dead now off the disk: it copies all that lives forward, a
// part at a time, and purges what was there. It lets go of the lock, and waits for backups.
func (j *Journal) Erase(ctx context.Context) error {
	if err := j.emptyTransientPagesUnlocking(ctx); err != nil {
		return err
	}
	j.padUnlocking(j.log.Margin())
	if err := j.Wait(j.Tail()); err != nil {
		return err
	}
	j.closePage()
	end := j.last
	if err := j.Touch(); err != nil {
		return err
	}
	j.eraseUpTo = max(j.eraseUpTo, end)
	j.requestReclaim()
	defer context.AfterFunc(ctx, func() {
		j.mu.Lock()
		defer j.mu.Unlock()
		j.progress.Broadcast()
	})()
	for j.extents[0].first <= end {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err := j.awaitProgressUnlocking(); err != nil {
			return err
		}
	}
	if err := j.wipeIndexUnlocking(ctx); err != nil {
		return err
	}
	var err error
	j.withoutLock(func() { err = j.log.Erase(ctx) })
	return err
}

// wipeIndexUnlocking waits until the index's files hold nothing of the purged records. They had those
// messages' checksums, by which a guess at a short one could be confirmed.
func (j *Journal) wipeIndexUnlocking(ctx context.Context) error {
	c := &j.checkpoints
	c.wiping = true
	j.requestUpkeep()
	for c.wiping {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err := j.awaitProgressUnlocking(); err != nil {
			return err
		}
	}
	return c.wipeErr
}

// EraseRoom returns how much Erase writes before any space comes back, beside a part of what lives.
func (j *Journal) EraseRoom() int { return j.log.Margin() }

// emptyTransientPagesUnlocking copies the messages of the pages that are only in memory to new
// ones. Otherwise a page could be spilled later, with the dead messages that it holds.
func (j *Journal) emptyTransientPagesUnlocking(ctx context.Context) error {
	j.closeTransientPage()
	for newest := j.lastPage; ctx.Err() == nil; j.withoutLock(runtime.Gosched) {
		pages := map[uint64]bool{}
		for id, p := range j.pages {
			// A larger page has one message, and so nothing dead.
			if id <= newest && len(p.records) == 0 && p.size <= j.sizes.Inline && p.all.refs > 0 {
				pages[id] = true
			}
		}
		if len(pages) == 0 {
			return nil
		}
		if err := j.copyMessagesUnlocking(pages); err != nil {
			return err
		}
		if err := j.readError(); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// padUnlocking ends the active page, and writes that many bytes as chunks that no operation names.
// They are random, since a cluster compresses what it replicates.
func (j *Journal) padUnlocking(size int) {
	padding := make([]byte, size)
	j.withoutLock(func() { _, _ = rand.Read(padding) }) // it never fails
	j.closePage()
	p := j.newBlob(padding)
	j.spill(p)
	j.removePage(p)
}
