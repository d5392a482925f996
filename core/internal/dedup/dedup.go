// Package dedup remembers which sends have been accepted, so that a repeat has no effect. A sender names
// a send in one of three ways: by a key on the message, which is kept for a window of time; by a key
// on a link between hubs; or by its number in a series. All of it needs the virtual host's lock, and what
// is noted belongs in the same journal group as its message.
package dedup

import (
	"cmp"
	"container/list"
	"time"

	"github.com/sluicemq/sluice/core/journal"
)

// A Store is all that one virtual host remembers of what it has accepted.
type Store struct {
	journal *journal.Journal

	window []windowKey // oldest first
	links  map[linkID]*link

	series  map[string]*Series
	idle    list.List // of *Series, the longest idle first
	scratch []byte
}

// Load reads what the journal has. Time-outs go by uptime, and what is stored by the time of day.
func (s *Store) Load(j *journal.Journal, now time.Time, uptime time.Duration) error {
	s.journal = j
	return cmp.Or(s.loadWindow(now, uptime), s.loadLinks(), s.loadSeries())
}

// Expire forgets up to limit things of each kind that are too old, and reports whether keys are left to forget.
func (s *Store) Expire(now time.Time, uptime, window time.Duration, limit int) (more bool) {
	s.expireSeries(now, limit)
	s.expireLinks(now, limit)
	return s.expireWindow(uptime-window, limit)
}
