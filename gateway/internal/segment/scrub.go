package segment

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/gateway/internal/disk"
	"github.com/sluicemq/sluice/internal/clock"
)

// scrubDelay leaves the disk to clients after a start.
const scrubDelay = time.Minute

// A scrubber checks, once and slowly, the files that a start from a checkpoint has not read.
type scrubber struct {
	mu      sync.Mutex
	cancel  context.CancelFunc // nil until it starts
	stopped bool
	running sync.WaitGroup
	found   []damage
}

// A damage is of no concern once the record last has been purged.
type damage struct {
	last uint64
	err  error
}

func (s *scrubber) start(l *Log) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cancel == nil && !s.stopped {
		ctx, cancel := context.WithCancel(context.Background())
		s.cancel = cancel
		s.running.Go(func() { l.scrub(ctx) })
	}
}

func (s *scrubber) stop() {
	s.mu.Lock()
	s.stopped = true
	if s.cancel != nil {
		s.cancel()
	}
	s.mu.Unlock()
	s.running.Wait()
}

// Damage implements journal.Scrubbed.
func (l *Log) Damage() error {
	floor, _, _ := l.Bounds()
	l.scrubber.mu.Lock()
	defer l.scrubber.mu.Unlock()
	for _, d := range l.scrubber.found {
		if d.last >= floor {
			return d.err
		}
	}
	return nil
}

func (l *Log) scrub(ctx context.Context) {
	var buffer []byte
	for next := uint64(0); clock.Sleep(ctx, scrubDelay); {
		for {
			p, found := l.nextUnread(next)
			if !found {
				return
			}
			loaded := l.loadInto(&load{data: buffer}, p)
			err := p.serve(loaded, func(uint64, []byte) error { return nil })
			done := l.reportDamage(p, err)
			if !done {
				break
			}
			next, buffer = p.last+1, loaded.data
			if err := disk.PaceScrub(ctx, len(buffer)); err != nil {
				return
			}
		}
	}
}

// nextUnread returns the needed records of the first file, from the record seq on, that has never been read whole.
func (l *Log) nextUnread(seq uint64) (p piece, found bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	seq = max(seq, l.floor)
	for i := max(l.filesUpTo(seq)-1, 0); i+1 < len(l.files); i++ {
		if f := l.files[i]; f.index == nil {
			return piece{file: f, first: max(seq, f.first), last: l.files[i+1].first - 1, from: place{seq: f.first}, size: f.size, fromDisk: true, uncache: true}, true
		}
	}
	return piece{}, false
}

// reportDamage logs and keeps the damage that err shows, if any. It returns false if the piece has to be read again later.
func (l *Log) reportDamage(p piece, err error) (done bool) {
	path := p.file.in(l.dir)
	switch {
	case err == nil:
		return true
	case errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.EIO):
		err = &DamageError{fmt.Sprintf("records %d to %d cannot be read: %v", p.first, p.last, err)}
	case !errors.Is(err, journal.ErrDamaged):
		l.log.Debug("cannot check a file of the journal yet", "file", path, "error", err)
		return false
	}
	l.log.Error("the journal is damaged; the hub goes on until it needs what is lost. Stop it and run sluice repair, or restore a backup", "file", path, "error", err)
	l.scrubber.note(damage{p.last, err})
	return true
}

// note keeps damage, whoever has met it, for Log.Damage.
func (s *scrubber) note(found damage) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.ContainsFunc(s.found, func(d damage) bool { return d.last == found.last }) {
		s.found = append(s.found, found)
	}
}
