package inflow

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// otherURLKeyTTL is how long keys are kept after the last poll of a URL that is not the flow's own: one that a
// trigger named, or that was configured earlier.
const otherURLKeyTTL = 90 * 24 * time.Hour

// partialPruneInterval is how often a flow goes through its keys while its listings are partial.
const partialPruneInterval = time.Hour

// A lastPrune says when pruneKeys last ran, and for which URL.
type lastPrune struct {
	at  time.Time
	url string
}

// pruneKeys forgets the keys of items that the polled URL no longer lists, and those of other URLs that have not
// been polled for otherURLKeyTTL.
func (in *intake) pruneKeys(ctx context.Context, listed map[string]bool, gone func(key string) bool) error {
	in.pruned = lastPrune{time.Now(), in.poll.url}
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
	here, now := in.poll.url, time.Now()
	changes, otherURLs := map[string][]byte{}, map[string]bool{here: !in.ownURLs[here]}
	visited := func(url string) (ago time.Duration, known bool) {
		seconds, err := strconv.ParseInt(in.keys[visitPrefix+url], 10, 64)
		return now.Sub(time.Unix(seconds, 0)), err == nil
	}
	for stored, url := range in.keys {
		key, isItem := strings.CutPrefix(stored, itemPrefix)
		switch {
		case !isItem:
		case url == here:
			if gone(key) {
				changes[stored] = nil
			}
		case in.ownURLs[url]: // this listing says nothing about another of the flow's URLs
		case listed[key]:
			changes[stored] = []byte(here)
		default:
			if ago, known := visited(url); known && ago > otherURLKeyTTL {
				changes[stored] = nil
			} else {
				otherURLs[url] = true
			}
		}
	}
	for stored := range in.keys {
		if url, isVisit := strings.CutPrefix(stored, visitPrefix); isVisit && !otherURLs[url] {
			changes[stored] = nil
		}
	}
	for url, isOther := range otherURLs {
		if ago, known := visited(url); isOther && (!known || url == here && ago > time.Hour) {
			changes[visitPrefix+url] = strconv.AppendInt(nil, now.Unix(), 10)
		}
	}
	return changes
}
