package access

import (
	"context"
	"hash/maphash"
	"net/netip"
	"sync"
	"time"
)

const (
	freeFailures = 3
	firstDelay   = 250 * time.Millisecond
	maxDoublings = 3 // to 2 s
	// forgetAfter is how long after the last failure a record starts afresh. A
	// success does not clear it, or a busy client would cover for a guesser.
	forgetAfter = time.Minute

	maxRecords     = 1 << 14
	evictionSample = 16
)

// A throttle slows password guessing. Attempts on one name from one source take
// turns, and wait before the password is looked at, so a guesser gains nothing
// from parallel connections or from hanging up on a slow answer.
type throttle struct {
	seed    maphash.Seed
	mu      sync.Mutex
	records map[source]*record
}

type source struct {
	network netip.Prefix
	name    uint64
}

type record struct {
	turn    chan struct{}
	holders int // guarded by throttle.mu

	// These belong to whoever has the turn or, with no holders, throttle.mu.
	failures   int
	lastFailed time.Time
}

func newThrottle() *throttle {
	return &throttle{seed: maphash.MakeSeed(), records: map[source]*record{}}
}

// attempt runs check when it is due, and counts any error from it as a failure.
func (t *throttle) attempt(ctx context.Context, from netip.Addr, name string, check func() error) error {
	// One IPv6 host commonly has a whole /64 to send from.
	network, _ := from.Prefix(min(from.BitLen(), 64))
	key := source{network, maphash.String(t.seed, name)}
	r := t.hold(key)
	defer t.release(key, r)
	select {
	case r.turn <- struct{}{}:
		defer func() { <-r.turn }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	r.failures = r.recentFailures()
	if r.failures >= freeFailures {
		delay := firstDelay << min(r.failures-freeFailures, maxDoublings)
		select {
		case <-time.After(delay - time.Since(r.lastFailed)):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	err := check()
	if err != nil {
		r.failures++
		r.lastFailed = time.Now()
	}
	return err
}

func (r *record) recentFailures() int {
	if time.Since(r.lastFailed) > forgetAfter {
		return 0
	}
	return r.failures
}

func (t *throttle) hold(key source) *record {
	t.mu.Lock()
	defer t.mu.Unlock()
	r := t.records[key]
	if r == nil {
		r = &record{turn: make(chan struct{}, 1)}
		t.records[key] = r
	}
	r.holders++
	return r
}

// release keeps the table within maxRecords, plus one for each login in progress.
func (t *throttle) release(key source, r *record) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if r.holders--; r.holders > 0 {
		return
	}
	if r.failures == 0 {
		delete(t.records, key)
	} else if len(t.records) > maxRecords {
		delete(t.records, t.mildest(key))
	}
}

// mildest picks, among an idle record and a random few others, the one with the
// fewest failures, so that a spray of new names does not wash out a guesser's.
func (t *throttle) mildest(idle source) source {
	seen := 0
	for key, r := range t.records {
		if r.holders == 0 && r.recentFailures() <= t.records[idle].recentFailures() {
			idle = key
		}
		if seen++; seen == evictionSample {
			break
		}
	}
	return idle
}
