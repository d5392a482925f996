package flow

import (
	"math/rand/v2"
	"time"
)

// Backoff spaces out attempts and rotates over a flow's URLs. Every URL is
// tried once, at once, before each wait. It is not safe for concurrent use.
type Backoff struct {
	// First is the first wait, which doubles up to Max. Zero means 250 ms and 15 s.
	First, Max time.Duration
	// URLs is how many there are to rotate over.
	URLs int

	current, tried int
	wait           time.Duration
}

// Current returns the index of the URL to use. It stays with one that works.
func (b *Backoff) Current() int { return b.current }

// Next moves on to the next URL and returns how long to wait before trying it.
func (b *Backoff) Next() time.Duration {
	b.current = (b.current + 1) % max(b.URLs, 1)
	b.tried++
	if b.tried < b.URLs {
		return 0
	}
	first, limit := b.First, b.Max
	if first <= 0 {
		first = 250 * time.Millisecond
	}
	if limit <= 0 {
		limit = max(first, 15*time.Second)
	}
	b.tried, b.wait = 0, min(max(2*b.wait, first), limit)
	// Jitter keeps flows that lost one server together from returning together.
	return b.wait - rand.N(b.wait/4+1)
}

// Reset starts the waits over, after any progress.
func (b *Backoff) Reset() { b.tried, b.wait = 0, 0 }
