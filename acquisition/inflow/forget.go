package inflow

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// strayLife is how long keys outlast the last visit to a URL that is not the
// flow's own: one that a request named, or that the configuration once did.
const strayLife = 90 * 24 * time.Hour

// tidyKeys forgets the keys that are gone from their own URL, and those of a
// stray URL that has long had no visit.
func (in *intake) tidyKeys(ctx context.Context, listed map[string]bool, gone func(key string) bool) error {
	changes := in.keyChanges(listed, gone)
	for keys := range slices.Chunk(slices.Collect(maps.Keys(changes)), batchSize) {
		e := entry{keys: make(map[string][]byte, len(keys))}
		for _, key := range keys {
			e.keys[key] = changes[key]
		}
		if err := in.enqueue(e); err != nil {
			return err
		}
		if err := in.awaitUnstored(ctx); err != nil {
			return err
		}
	}
	return nil
}

// keyChanges returns new values by stored key; nil deletes.
func (in *intake) keyChanges(listed map[string]bool, gone func(key string) bool) map[string][]byte {
	in.mu.Lock()
	defer in.mu.Unlock()
	here, now := in.round.place, time.Now()
	changes, strays := map[string][]byte{}, map[string]bool{here: !in.home[here]}
	visited := func(place string) (ago time.Duration, known bool) {
		seconds, err := strconv.ParseInt(in.keys[visitPrefix+place], 10, 64)
		return now.Sub(time.Unix(seconds, 0)), err == nil
	}
	for stored, place := range in.keys {
		key, isItem := strings.CutPrefix(stored, itemPrefix)
		switch {
		case !isItem:
		case place == here:
			if gone(key) {
				changes[stored] = nil
			}
		case in.home[place]: // this listing says nothing about another of the flow's URLs
		case listed[key]:
			changes[stored] = []byte(here)
		default:
			if ago, known := visited(place); known && ago > strayLife {
				changes[stored] = nil
			} else {
				strays[place] = true
			}
		}
	}
	for stored := range in.keys {
		if place, isVisit := strings.CutPrefix(stored, visitPrefix); isVisit && !strays[place] {
			changes[stored] = nil
		}
	}
	for place, stray := range strays {
		if ago, known := visited(place); stray && (!known || place == here && ago > time.Hour) {
			changes[visitPrefix+place] = strconv.AppendInt(nil, now.Unix(), 10)
		}
	}
	return changes
}
