package store

import (
	"fmt"
	"hash/crc32"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluicemq/sluice/gateway/internal/disk"
	"github.com/sluicemq/sluice/gateway/internal/segment"
)

// markDelay is how far a mark trails the confirmed records.
const markDelay = 100 * time.Millisecond

// The numbers have a fixed width and come first, so an update overwrites part
// of one sector: it cannot tear, and needs no new space on a full volume.
const (
	markWritten = "confirmed %020d\nfloor %020d\ncheck %08x\nvhost %q\n"
	markScanned = "confirmed %d\nfloor %d\ncheck %x\nvhost %q\n"
)

// position is what a journal must hold at least.
type position struct {
	confirmed uint64 // the journal ends here or later
	floor     uint64 // the journal begins here or earlier
}

func (p position) encode(vhost string) []byte {
	check := crc32.ChecksumIEEE(fmt.Appendf(nil, markWritten, p.confirmed, p.floor, 0, vhost))
	return fmt.Appendf(nil, markWritten, p.confirmed, p.floor, check, vhost)
}

func (p position) known() segment.Known { return segment.Known{Floor: p.floor, Confirmed: p.confirmed} }

// mark keeps a journal's position in a file of its own. Nothing in the journal could
// show that its end, or all of it, has been lost.
type mark struct {
	path  string
	vhost string
	log   *slog.Logger

	confirmed atomic.Uint64
	due       atomic.Bool // a save is scheduled

	mu     sync.Mutex
	saved  position
	closed bool
}

func newMark(path, vhost string, at position, log *slog.Logger) *mark {
	m := &mark{path: path, vhost: vhost, log: log, saved: at}
	m.confirmed.Store(at.confirmed)
	return m
}

func createMark(path, vhost string, at position, log *slog.Logger) (*mark, error) {
	if err := disk.WriteDurably(path, at.encode(vhost)); err != nil {
		return nil, err
	}
	return newMark(path, vhost, at, log), nil
}

func loadMark(path string, log *slog.Logger) (*mark, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var (
		at    position
		check uint32
		vhost string
	)
	_, err = fmt.Sscanf(string(text), markScanned, &at.confirmed, &at.floor, &check, &vhost)
	if err != nil || string(at.encode(vhost)) != string(text) {
		return nil, fmt.Errorf("%s is damaged, so the journal cannot be checked for lost records; delete that file to accept the journal as it is", path)
	}
	return newMark(path, vhost, at, log), nil
}

func (m *mark) stray(f folder) error {
	return fmt.Errorf("%s is a stray copy of %s; move it out of the data folder", m.path, f.mark(JournalName(m.vhost)))
}

func (m *mark) position() position {
	m.mu.Lock()
	defer m.mu.Unlock()
	at := m.saved
	at.confirmed = m.confirmed.Load()
	return at
}

// confirm notes that seq is on disk. The file follows shortly, off the caller's path.
func (m *mark) confirm(seq uint64) {
	m.confirmed.Store(seq)
	wasDue := m.due.Swap(true)
	if !wasDue {
		time.AfterFunc(markDelay, m.catchUp)
	}
}

func (m *mark) catchUp() {
	m.due.Store(false)
	if err := m.save(func(*position) {}); err != nil {
		m.log.Warn("cannot note the last confirmed record", "vhost", m.vhost, "error", err)
	}
}

// save brings the file up to date, with a change.
func (m *mark) save(change func(*position)) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed {
		return nil
	}
	at := m.saved
	at.confirmed = m.confirmed.Load()
	change(&at)
	if at == m.saved {
		return nil
	}
	if err := m.write(at); err != nil {
		return err
	}
	m.saved = at
	return nil
}

func (m *mark) write(at position) error { return disk.WriteSynced(m.path, 0, at.encode(m.vhost)) }

// close saves for the last time.
func (m *mark) close() error {
	err := m.save(func(*position) {})
	m.mu.Lock()
	defer m.mu.Unlock()
	m.closed = true
	return err
}
