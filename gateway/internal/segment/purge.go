package segment

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"time"
)

// Writing over a file that is dead is about twice as fast as making a new one and
// deleting the old: the file system finds no blocks and no memory, frees none, and has
// no new size to sync. So a busy log keeps a few dead files for a moment.
const (
	maxSpares = 16
	spareLife = 5 * time.Second
)

// A spare keeps its old name, so after a crash it is just a file below the floor.
type spare struct {
	name
	size  int64
	since time.Time
}

// Purge stops serving the records below before, and gives up the files that hold no other.
func (l *Log) Purge(before uint64) error {
	l.tidying.Lock()
	defer l.tidying.Unlock()
	if _, last, err := l.Bounds(); err != nil {
		return err
	} else if before > last+1 {
		return fmt.Errorf("the last record is %d", last)
	}
	keep := 0
	if l.roomy() {
		keep = maxSpares
	}
	l.reading.Lock()
	l.mu.Lock()
	l.floor = max(l.floor, before)
	for len(l.files) > 1 && l.files[1].first <= before {
		l.spares = append(l.spares, spare{l.files[0].name, l.files[0].size, time.Now()})
		l.files[0], l.files = nil, l.files[1:]
	}
	l.measure()
	excess := l.cutSpares(max(l.excessSpares(), len(l.spares)-keep))
	l.scheduleTidy()
	l.mu.Unlock()
	l.reading.Unlock()
	return l.remove(excess)
}

// cutSpares takes the oldest, so that the files left in the folder never have a gap.
func (l *Log) cutSpares(n int) []spare {
	cut := l.spares[:n:n]
	l.spares = l.spares[n:]
	return cut
}

func (l *Log) takeSpare() (name, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.spares) == 0 {
		return name{}, false
	}
	return l.cutSpares(1)[0].name, true
}

func (l *Log) remove(spares []spare) error {
	for _, s := range spares {
		if err := os.Remove(s.in(l.dir)); err != nil {
			return err
		}
	}
	return nil
}

// noteOverlong needs mu.
func (l *Log) noteOverlong(f *file) {
	f.overlong = time.Now()
	l.scheduleTidy()
}

// scheduleTidy needs mu.
func (l *Log) scheduleTidy() {
	overlong := func(f *file) bool { return !f.overlong.IsZero() }
	if l.timer == nil && !l.closed.Load() && (len(l.spares) > 0 || slices.ContainsFunc(l.files, overlong)) {
		l.timer = time.AfterFunc(spareLife/5, func() { l.tidy(spareLife) })
	}
}

// tidy deletes the spares, and trims the overlong files, that are of some age.
func (l *Log) tidy(age time.Duration) {
	l.tidying.Lock()
	defer l.tidying.Unlock()
	if err := l.giveBack(age); err != nil {
		l.log.Warn("cannot give back unused space of the journal", "error", err)
	}
}

// giveBack is tidy's work, and needs tidying.
func (l *Log) giveBack(age time.Duration) error {
	// Between two appends, no spare is halfway to being a file.
	l.writing.Lock()
	l.mu.Lock()
	if l.timer != nil {
		l.timer.Stop()
		l.timer = nil
	}
	stale := l.excessSpares()
	for stale < len(l.spares) && time.Since(l.spares[stale].since) >= age {
		stale++
	}
	unused := l.cutSpares(stale)
	var overlong []*file
	for _, f := range l.files {
		if !f.overlong.IsZero() && time.Since(f.overlong) >= age {
			f.overlong, overlong = time.Time{}, append(overlong, f)
		}
	}
	l.scheduleTidy()
	l.mu.Unlock()
	var err error
	if n := len(overlong); n > 0 && overlong[n-1] == l.newest() {
		l.length = overlong[n-1].size
		err, overlong = l.trim(overlong[n-1]), overlong[:n-1]
	}
	l.writing.Unlock()
	for _, f := range overlong {
		err = errors.Join(err, l.trim(f))
	}
	return errors.Join(err, l.remove(unused))
}

func (l *Log) trim(f *file) error { return os.Truncate(f.in(l.dir), f.size) }
