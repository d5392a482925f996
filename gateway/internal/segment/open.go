package segment

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"os"

	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/gateway/internal/disk"
	"github.com/sluicemq/sluice/gateway/internal/indexfile"
)

// Known is what a folder must hold, by evidence kept outside it. The zero value
// takes the folder as it is, and gives up whatever follows damage in its newest file.
type Known struct {
	Floor     uint64 // the oldest record that is needed
	Confirmed uint64 // the newest is this or a later one
}

// A DamageError says which records cannot be read.
type DamageError struct{ What string }

func (e *DamageError) Error() string { return e.What }
func (e *DamageError) Unwrap() error { return journal.ErrDamaged }

// A ShortError says that the newest records have been lost.
type ShortError struct{ Last, Confirmed uint64 }

func (e *ShortError) Error() string {
	return fmt.Sprintf("it ends at record %d, but %d were confirmed", e.Last, e.Confirmed)
}

// Open drops what a crash left of a write that was never synced. If more than that is
// missing from either end, it fails and changes nothing. Damage in between shows when it is
// read. roomy says whether the volume can spare some megabytes for speed.
func Open(dir string, known Known, roomy func() bool, log *slog.Logger) (*Log, error) {
	needed, dead, err := list(dir, known.Floor)
	if err != nil {
		return nil, err
	}
	l := &Log{dir: dir, index: indexfile.In(dir), roomy: roomy, log: log, out: bufio.NewWriterSize(nil, bufferSize), floor: max(known.Floor, 1)}
	l.last = l.floor - 1
	for _, n := range needed {
		info, err := os.Stat(n.in(dir))
		if err != nil {
			return nil, err
		}
		l.files = append(l.files, &file{name: n, size: info.Size()})
	}
	var end ending
	if f := l.newest(); f != nil {
		end, err = examine(dir, f.name, known.Floor)
		if err != nil {
			return nil, err
		}
		f.learn(end.records)
		l.last = f.first - 1
		if len(end.records) > 0 {
			l.last = end.records[len(end.records)-1].seq
		}
	}
	switch confirmed := max(known.Confirmed, end.synced); {
	case known == Known{} && len(needed) > 0:
		l.floor = needed[0].first
	case len(needed) > 0 && needed[0].first > l.floor:
		return nil, &DamageError{fmt.Sprintf("records %d to %d, its oldest, are missing", l.floor, needed[0].first-1)}
	case l.last < confirmed:
		return nil, &ShortError{l.last, confirmed}
	}
	l.measure()
	l.folder, err = os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := l.recover(end, known, dead); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

// An ending is the content of the newest file.
type ending struct {
	data    []byte
	records []record // up to the first that is needed and not sound
	synced  uint64   // the newest record that a later write vouches for
}

func examine(dir string, n name, floor uint64) (ending, error) {
	data, err := os.ReadFile(n.in(dir))
	e := ending{data: data, records: readRun(nil, data, n.stamp, n.first, floor), synced: n.first - 1}
	for _, r := range salvage(data, n.stamp) {
		if r.opens {
			e.synced = max(e.synced, r.seq-1)
		}
	}
	return e, err
}

func (l *Log) recover(end ending, known Known, dead []name) (err error) {
	for _, n := range dead {
		if err := os.Remove(n.in(l.dir)); err != nil {
			l.log.Warn("cannot give back unused space of the journal", "error", err) // on Windows, any reader prevents it
		}
	}
	f := l.newest()
	if f == nil {
		return nil
	}
	l.file, err = os.OpenFile(f.in(l.dir), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	l.length = f.size
	rest := end.data[f.size:]
	if len(rest) == 0 && len(end.records) > 0 && l.last == known.Confirmed {
		return l.file.Sync() // the cut that left it so clean may not be on the disk
	}
	if bytes.Contains(rest, le.AppendUint64(nil, f.stamp)) {
		l.log.Warn("recovery dropped the unreadable end of a journal", "file", f.in(l.dir), "last", l.last)
	}
	// The last write may never have been synced, and is about to be served. After a failed
	// sync the kernel counts the pages as clean, so only writing them again gets them to the disk.
	var from int64
	for i, r := range end.records {
		if r.opens || i == 0 {
			from = int64(r.at)
		}
	}
	if err := l.file.Truncate(f.size); err != nil {
		return err
	}
	if _, err := l.file.WriteAt(end.data[from:f.size], from); err != nil {
		return err
	}
	return errors.Join(l.file.Sync(), disk.SyncOpenDir(l.folder))
}
