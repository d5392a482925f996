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
	// patience is how long Take keeps a listing, and the source its connection,
	// waiting for the backlog to fall.
	patience = 5 * time.Second
)

// An aside is an item left at the far end.
type aside struct {
	round uint64 // when it was last reported
	final bool   // another try would end the same way
}

func (in *intake) Take(ctx context.Context, l acquisition.Listing) error {
	in.listing, in.settled = &l, false
	defer func() { in.listing = nil }()

	listed := make(map[string]bool, len(l.Keys)+len(l.Ignored))
	var known, fresh []int
	for i, key := range l.Keys {
		switch a := in.aside[key]; {
		case listed[key]:
		case a.final:
			in.aside[key] = aside{round: in.round.number, final: true}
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
		return !l.Partial && !in.round.keepKeys && !listed[key] && (l.Unseen == nil || !l.Unseen(key))
	}
	if err := in.tidyKeys(ctx, listed, gone); err != nil {
		return err
	}
	for batch := range slices.Chunk(known, batchSize) {
		if err := in.finish(ctx, l, batch); err != nil {
			return err
		}
	}
	offered := len(fresh)
	fresh = in.loop.streak.pick(l.Keys, fresh)
	in.round.passedOver = offered - len(fresh)
	for len(fresh) > 0 {
		// Some servers give an item only once, so it is not even fetched.
		if l.Finish != nil && in.store.audience() == (broker.Audience{}) {
			in.round.unfinished, in.round.unheard = true, true
			return nil
		}
		room, err := in.awaitRoom(ctx, time.After(patience))
		if room == 0 {
			in.round.unfinished = true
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
	for key, a := range in.aside {
		if a.round != in.round.number {
			delete(in.aside, key)
		} else if !a.final {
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

func (in *intake) SetAside(key, name string, why error) {
	final := errors.Is(why, acquisition.ErrTooLarge) || errors.Is(why, acquisition.ErrPermanent)
	in.aside[key] = aside{round: in.round.number, final: final && key != ""}
	text := in.loop.shown(why).Error()
	if name != "" {
		text = in.loop.secrets.Hide(name) + ": " + text
	}
	in.loop.flow.SetAside(key, text)
}

// reportAside takes what is no longer set aside out of the status.
func (in *intake) reportAside() {
	if in.aside[""].round != in.round.number {
		delete(in.aside, "")
	}
	in.loop.flow.KeepAside(func(key string) bool {
		_, still := in.aside[key]
		return still
	})
}
