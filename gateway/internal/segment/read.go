package segment

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sort"
	"sync"

	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/gateway/internal/disk"
)

const (
	// filesAhead is how many files a long read has on their way, which keeps a disk busy.
	filesAhead = 3
	// cachedBytes is how much of its beginning, which consumers will want first, a long read leaves
	// in the page cache. Finding fresh memory for all of a long journal is slower than reading it.
	cachedBytes = 1 << 30
)

// A piece is the part of one file that a read needs.
type piece struct {
	file        *file
	first, last uint64 // the records wanted
	from        place
	size        int64
	unlearnt    bool
	// The page cache's copy is dropped before the read with fromDisk, and after it with uncache.
	fromDisk, uncache bool
}

// A load is a piece in memory.
type load struct {
	data    []byte
	records []record
	err     error
}

var loads = sync.Pool{New: func() any { return new(load) }}

// Read passes on every record from first to last, or fails. A record is valid only during the call.
func (l *Log) Read(first, last uint64, each func(seq uint64, record []byte) error) error {
	if first > last {
		return nil
	}
	pieces, err := l.plan(first, last)
	if err != nil {
		return err
	}
	var loading sync.WaitGroup
	defer loading.Wait()
	var underWay []chan *load
	for i, p := range pieces {
		for len(underWay) < min(filesAhead, len(pieces)-i) {
			next, done := pieces[i+len(underWay)], make(chan *load, 1)
			underWay = append(underWay, done)
			loading.Go(func() { done <- l.load(next) })
		}
		loaded := <-underWay[0]
		underWay = underWay[1:]
		err := p.serve(loaded, each)
		loads.Put(loaded)
		if damaged, found := errors.AsType[*DamageError](err); found {
			l.scrubber.note(damage{p.last, damaged}) // a backup's read does not end the journal
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (p piece) serve(loaded *load, each func(seq uint64, record []byte) error) error {
	if loaded.err != nil {
		return loaded.err
	}
	from := p.from.seq
	if len(loaded.records) > 0 {
		from = loaded.records[0].seq
	}
	for seq := p.first; seq <= p.last; seq++ {
		i := seq - from
		if sound := uint64(len(loaded.records)); i >= sound {
			return &DamageError{fmt.Sprintf("record %d is missing or fails its checksum", max(seq, from+sound))}
		}
		if err := each(seq, loaded.records[i].content); err != nil {
			return err
		}
	}
	return nil
}

// holds needs mu.
func (l *Log) holds(first, last uint64) error {
	if l.closed.Load() {
		return journal.ErrClosed
	}
	if first < l.floor || last > l.last {
		return fmt.Errorf("the journal holds records %d to %d, not %d to %d", l.floor, l.last, first, last)
	}
	return nil
}

func (l *Log) plan(first, last uint64) (pieces []piece, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.holds(first, last); err != nil {
		return nil, err
	}
	var total int64
	for i := l.filesUpTo(first) - 1; first <= last; i++ {
		f := l.files[i]
		p := piece{file: f, first: first, last: last, from: place{seq: f.first}, unlearnt: f.index == nil, uncache: total > cachedBytes}
		if i+1 < len(l.files) {
			p.last = min(last, l.files[i+1].first-1)
		}
		if at := f.after(first); at > 0 {
			p.from = f.index[at-1]
		}
		p.size = f.size - p.from.at
		if f.after(p.last) < len(f.index) {
			p.size = f.index[f.after(p.last)].at - p.from.at
		}
		pieces, first, total = append(pieces, p), p.last+1, total+p.size
	}
	return pieces, nil
}

// filesUpTo counts the files that begin with a record or an earlier one. It needs mu.
func (l *Log) filesUpTo(seq uint64) int {
	return sort.Search(len(l.files), func(i int) bool { return l.files[i].first > seq })
}

// after counts the index's places up to a record's.
func (f *file) after(seq uint64) int {
	return sort.Search(len(f.index), func(i int) bool { return f.index[i].seq > seq })
}

func (l *Log) load(p piece) *load { return l.loadInto(loads.Get().(*load), p) }

func (l *Log) loadInto(into *load, p piece) *load {
	into.data = slices.Grow(into.data[:0], int(p.size))[:p.size]
	into.data, into.err = l.readFile(p, into.data)
	if into.err != nil {
		return into
	}
	into.records = readRun(into.records, into.data, p.file.stamp, p.from.seq, p.first)
	if p.unlearnt {
		l.mu.Lock()
		defer l.mu.Unlock()
		// Only a whole file is learnt, or a read that went wrong once would hide its end for good.
		next := l.filesUpTo(p.file.first)
		if p.file.index == nil && next < len(l.files) && l.files[next].first == p.file.first+uint64(len(into.records)) {
			p.file.learn(into.records)
		}
	}
	return into
}

// readFile keeps a purge waiting, after which the file could be written over.
func (l *Log) readFile(p piece, into []byte) ([]byte, error) {
	l.reading.RLock()
	defer l.reading.RUnlock()
	l.mu.Lock()
	err := l.holds(p.first, p.last)
	l.mu.Unlock()
	if err != nil {
		return into, err
	}
	file, err := os.Open(p.file.in(l.dir))
	if err != nil {
		return into, err
	}
	defer file.Close()
	if p.fromDisk {
		disk.Uncache(file)
	}
	if p.uncache {
		defer disk.Uncache(file)
	}
	n, err := file.ReadAt(into, p.from.at)
	if errors.Is(err, io.EOF) {
		err = nil // it shows as a missing record
	}
	return into[:n], err
}
