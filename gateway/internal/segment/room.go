package segment

import "github.com/sluicemq/sluice/core/journal"

// Confine implements journal.Confinable.
func (l *Log) Confine(room journal.Room) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.room = room
	// Appends take the spares one by one as the room shrinks, so a few too many are left to them.
	if l.timer != nil && l.excessSpares() > len(l.spares)/2 {
		l.timer.Reset(0)
	}
}

// Footprint implements journal.Confinable.
func (l *Log) Footprint() (files, framing int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.size, overhead * int64(l.last+1-l.floor)
}

func (l *Log) confinement() journal.Room {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.room
}

// within returns size, or bound if that is set and less.
func within(size int, bound int64) int {
	if bound > 0 {
		return int(min(int64(size), bound))
	}
	return size
}

// measure needs mu.
func (l *Log) measure() {
	l.size = 0
	for _, f := range l.files {
		l.size += f.size
	}
}

// excessSpares counts the oldest spares, for which there is no room. It needs mu.
func (l *Log) excessSpares() int {
	left := l.room.Spare
	for i := len(l.spares) - 1; i >= 0 && l.room.Limited; i-- {
		left -= l.spares[i].size
		if left < 0 {
			return i + 1
		}
	}
	return 0
}
