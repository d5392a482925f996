package journal

import (
	"context"
	"crypto/rand"
	"runtime"
)

// Erase takes every byte that is dead now off the disk: it copies all that lives forward, a
// part at a time, and purges what was there. It lets go of the lock, and waits for backups.
func (j *Journal) Erase(ctx context.Context) error {
	if err := j.emptyTransientPages(ctx); err != nil {
		return err
	}
	j.pad(j.log.Margin())
	if err := j.Wait(j.Tail()); err != nil {
		return err
	}
	j.seal()
	end := j.last
	if err := j.Touch(); err != nil {
		return err
	}
	j.doomed = max(j.doomed, end)
	j.tidy()
	defer context.AfterFunc(ctx, func() {
		j.mu.Lock()
		defer j.mu.Unlock()
		j.progress.Broadcast()
	})()
	for j.extents[0].first <= end {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err := j.await(); err != nil {
			return err
		}
	}
	var err error
	j.unlocked(func() { err = j.log.Erase(ctx) })
	return err
}

// EraseRoom returns how much Erase writes before any space comes back, beside a part of what lives.
func (j *Journal) EraseRoom() int { return j.log.Margin() }

// emptyTransientPages copies the messages of the pages that are only in memory to new
// ones. Otherwise a page could be spilled later, with the dead messages that it holds.
func (j *Journal) emptyTransientPages(ctx context.Context) error {
	j.closeTransientPage()
	for newest := j.lastPage; ctx.Err() == nil; j.unlocked(runtime.Gosched) {
		pages := map[uint32]bool{}
		for id, p := range j.pages {
			// A larger page has one message, and so nothing dead.
			if id <= newest && len(p.records) == 0 && p.size <= j.sizes.Inline && p.refs > 0 {
				pages[id] = true
			}
		}
		if len(pages) == 0 {
			return nil
		}
		if err := j.copyMessages(pages); err != nil {
			return err
		}
		if err := j.readError(); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// pad ends the active page, and writes that many bytes as chunks that no operation names.
// They are random, since a cluster compresses what it replicates.
func (j *Journal) pad(size int) {
	noise := make([]byte, size)
	j.unlocked(func() { _, _ = rand.Read(noise) }) // it never fails
	j.seal()
	p := j.newPage(noise)
	j.spill(p)
	j.forget(p)
}
