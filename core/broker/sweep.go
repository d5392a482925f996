package broker

import (
	"context"
	"maps"
	"slices"

	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/queue"
)

// A storedEntry is an entry, and where its message was when it was listed.
type storedEntry struct {
	ref   journal.Ref
	queue *Queue
	key   journal.Key
}

// maxRounds bounds a sweep while sealed messages keep moving.
const maxRounds = 8

// visitStored visits each stored message with the entries that share it, in the order of the
// journal, and lets go of the lock in between. A sealed message that dies or is moved
// meanwhile has a new entry, so a further round takes those that have come since.
func (h *host) visitStored(ctx context.Context, visit func(data []byte, sharers []storedEntry) error) error {
	var after uint64
	for range maxRounds {
		upTo, carried := h.journal.LastID(), h.keys.Carried
		if err := h.visitAll(ctx, h.storedEntries(after, upTo), visit); err != nil || h.keys.Carried == carried {
			return err
		}
		after = upTo
	}
	return nil
}

func (h *host) storedEntries(after, upTo uint64) (all []storedEntry) {
	for _, q := range slices.Collect(maps.Values(h.byID)) {
		for at, passed := queue.Start, sliceSize; passed == sliceSize; {
			passed = 0
			for e := range q.After(at) {
				if at = e.Key(); e.ID > after && e.ID <= upTo {
					all = append(all, storedEntry{e.Ref, q, at})
				}
				if passed++; passed == sliceSize {
					break
				}
			}
			h.yieldLock()
		}
	}
	h.mu.Unlock()
	defer h.lock()
	slices.SortFunc(all, func(a, b storedEntry) int { return a.ref.Compare(b.ref) })
	return all
}

func (h *host) visitAll(ctx context.Context, all []storedEntry, visit func([]byte, []storedEntry) error) error {
	var peek journal.Peek
	var sharers []storedEntry
	for left := sliceSize; len(all) > 0; {
		if ended := h.ended.Load(); ended != nil {
			return ended
		}
		ref, n := all[0].ref, 0
		for sharers = sharers[:0]; n < min(len(all), journal.MaxPlaces) && all[n].ref == ref; n++ {
			if r, e := all[n], all[n].queue.Find(all[n].key); e != nil && e.Ref == ref {
				sharers = append(sharers, r)
			} else if e != nil {
				all = append(all, storedEntry{e.Ref, r.queue, r.key}) // it has been copied forward
			}
		}
		if left -= 8; len(sharers) > 0 {
			data := h.journal.Peek(&peek, ref)
			if data == nil {
				if err := h.journal.Turn(&peek, ref); err != nil {
					return h.unavailable(err)
				}
				all = all[n-len(sharers):]
				copy(all, sharers) // to be looked up again, since the lock was let go
				continue
			}
			if err := visit(data, sharers); err != nil {
				return err
			}
			left -= len(data) >> 9
		}
		if all = all[n:]; left <= 0 {
			if left = sliceSize; h.journal.Throttle() != nil {
				return h.unavailable(h.journal.Err())
			}
			if h.yieldLock(); ctx.Err() != nil {
				return ctx.Err()
			}
		}
	}
	return nil
}
