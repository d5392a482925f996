package inflow

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sluicemq/sluice/acquisition"
	"github.com/sluicemq/sluice/core/broker"
)

const (
	// batchSize is how many items are fetched, then finished, together.
	batchSize = 256
	// maxBacklogWait is how long Take waits for the backlog to fall before it gives up the listing, and with it
	// the source's connection.
	maxBacklogWait = 5 * time.Second
)

// A setAsideItem is an item that was left at the far end because of an error.
type setAsideItem struct {
	poll      uint64 // when it was last reported
	permanent bool   // another try would end the same way
}

func (in *intake) Take(ctx context.Context, l acquisition.Listing) error {
	in.listing, in.settled = &l, false
	defer func() { in.listing = nil }()

	listed := make(map[string]bool, len(l.Keys)+len(l.Ignored))
	var known, fresh []int
	for i, key := range l.Keys {
		switch a := in.setAside[key]; {
		case listed[key]:
		case a.permanent:
			in.setAside[key] = setAsideItem{poll: in.poll.number, permanent: true}
		case in.Known(key):
			known = append(known, i)
		default:
			fresh = append(fresh, i)
		}
		listed[key] = true
	}
	for _, key := range l.Ignored {
		listed[key] = true
	}
	gone := func(key string) bool {
		return !l.Partial && !in.poll.keepKeys && !listed[key] && (l.Unseen == nil || !l.Unseen(key))
	}
	// A partial listing forgets no key, so a pass over all of them has little to do.
	if !l.Partial || in.pruned.url != in.poll.url || time.Since(in.pruned.at) > partialPruneInterval {
		if err := in.pruneKeys(ctx, listed, gone); err != nil {
			return err
		}
	}
	for batch := range slices.Chunk(known, batchSize) {
		if err := in.finish(ctx, l, batch); err != nil {
			return err
		}
	}
	offered := len(fresh)
	fresh = in.loop.heldItems.selectToFetch(l.Keys, fresh)
	in.poll.skippedHeld = offered - len(fresh)
	for len(fresh) > 0 {
		// Some servers give an item only once, so it is not even fetched.
		if l.Finish != nil && in.store.audience() == (broker.Audience{}) {
			in.poll.unfinished, in.poll.noSubscriber = true, true
			return nil
		}
		room, err := in.awaitRoom(ctx, time.After(maxBacklogWait))
		if room == 0 {
			in.poll.unfinished = true
			return err
		}
		batch := fresh[:min(len(fresh), room, batchSize)]
		fresh = fresh[len(batch):]
		if err := l.Fetch(ctx, slices.Clone(batch)); err != nil {
			return err
		}
		if err := in.finish(ctx, l, batch); err != nil {
			return err
		}
	}

	in.settled = true
	for key, a := range in.setAside {
		if a.poll != in.poll.number {
			delete(in.setAside, key)
		} else if !a.permanent {
			in.settled = false
		}
	}
	return nil
}

func (in *intake) finish(ctx context.Context, l acquisition.Listing, batch []int) error {
	if l.Finish == nil {
		return ctx.Err()
	}
	if err := in.Sync(ctx); err != nil {
		return err
	}
	batch = slices.DeleteFunc(batch, func(i int) bool { return !in.Known(l.Keys[i]) })
	if len(batch) == 0 {
		return nil
	}
	return l.Finish(ctx, batch)
}

func (in *intake) Settled() bool { return in.settled }

func (in *intake) Requested() bool { return in.requested }

func (in *intake) SetAside(key, name string, why error) {
	permanent := errors.Is(why, acquisition.ErrTooLarge) || errors.Is(why, acquisition.ErrPermanent)
	in.setAside[key] = setAsideItem{poll: in.poll.number, permanent: permanent && key != ""}
	text := in.loop.redact(why).Error()
	if name != "" {
		text = in.loop.secrets.Redact(name) + ": " + text
	}
	in.loop.flow.SetAside(key, text)
}

// pruneSetAside takes what is no longer set aside out of the status.
func (in *intake) pruneSetAside() {
	if in.setAside[""].poll != in.poll.number {
		delete(in.setAside, "")
	}
	in.loop.flow.PruneSetAside(func(key string) bool {
		_, still := in.setAside[key]
		return still
	})
}
