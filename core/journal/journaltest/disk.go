// Package journaltest has a log in memory, whose writes a test can hold back,
// fail or lose. It is not API.
package journaltest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sluicemq/sluice/core/journal"
)

// A Disk is a journal.Log that outlives the journals opened on it.
type Disk struct {
	mu      sync.Mutex
	purged  uint64
	records [][]byte
	gate    chan struct{}
	failure error
	keepAll bool
	index   Index
	read    atomic.Int64
}

// StartingAt returns an empty disk whose next record has the number first.
func StartingAt(first uint64) *Disk { return &Disk{purged: first - 1} }

// KeepAll makes purges do nothing, as if the power always failed just before one.
func (d *Disk) KeepAll() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.keepAll = true
}

// Hold keeps appends waiting until Release, which it returns.
func (d *Disk) Hold() (release func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.gate == nil {
		d.gate = make(chan struct{})
	}
	return d.Release
}

// Release ends a Hold, if there is one.
func (d *Disk) Release() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.gate != nil {
		close(d.gate)
		d.gate = nil
	}
}

// Fail makes appends return err; nil ends that.
func (d *Disk) Fail(err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.failure = err
}

// Snapshot returns what a power cut would leave now.
func (d *Disk) Snapshot() *Disk {
	d.mu.Lock()
	defer d.mu.Unlock()
	after := &Disk{purged: d.purged, records: slices.Clone(d.records)}
	d.index.copyTo(&after.index)
	return after
}

// Rewrite changes the stored records, as damage would.
func (d *Disk) Rewrite(change func(records [][]byte) [][]byte) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.records = change(d.records)
}

// Size returns the bytes stored.
func (d *Disk) Size() (size int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, record := range d.records {
		size += len(record)
	}
	return size
}

// Bounds implements journal.Log.
func (d *Disk) Bounds() (first, last uint64, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.purged + 1, d.purged + uint64(len(d.records)), nil
}

// Append implements journal.Log. It takes one, two or three records, by turns.
func (d *Disk) Append(seq uint64, records []journal.Record) (int, error) {
	records = records[:min(len(records), int(seq%3)+1)]
	d.mu.Lock()
	gate := d.gate
	d.mu.Unlock()
	if gate != nil {
		<-gate
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	switch next := d.purged + uint64(len(d.records)) + 1; {
	case d.failure != nil:
		return 0, d.failure
	case seq != next:
		return 0, fmt.Errorf("record %d offered where %d is next", seq, next)
	case slices.ContainsFunc(records, func(r journal.Record) bool { return r.Size() > journal.MaxRecord }):
		return 0, errors.New("a record is over 4 MiB")
	}
	for _, r := range records {
		d.records = append(d.records, slices.Concat(r.Head, r.Body))
	}
	return len(records), nil
}

// Read implements journal.Log.
func (d *Disk) Read(first, last uint64, each func(seq uint64, record []byte) error) error {
	d.mu.Lock()
	purged, records := d.purged, d.records
	d.mu.Unlock()
	if first <= purged || last > purged+uint64(len(records)) {
		return fmt.Errorf("records %d to %d are not all there", first, last)
	}
	for seq := first; seq <= last; seq++ {
		d.read.Add(int64(len(records[seq-purged-1])))
		if err := each(seq, records[seq-purged-1]); err != nil {
			return err
		}
	}
	return nil
}

// ReadParts implements journal.Log.
func (d *Disk) ReadParts(first uint64, parts []journal.Part) error {
	d.mu.Lock()
	purged, records := d.purged, d.records
	d.mu.Unlock()
	seq, start := first, 0
	for _, p := range parts {
		if first <= purged || p.Seq > purged+uint64(len(records)) {
			return fmt.Errorf("records %d to %d are not all there", first, p.Seq)
		}
		for ; seq < p.Seq; seq++ {
			start += len(records[seq-purged-1])
		}
		record := records[seq-purged-1]
		if p.Offset < start || p.Offset+len(p.Into) > start+len(record) {
			return fmt.Errorf("record %d has no bytes %d to %d", seq, p.Offset-start, p.Offset-start+len(p.Into))
		}
		d.read.Add(int64(copy(p.Into, record[p.Offset-start:])))
	}
	return nil
}

// BytesRead returns how much has been read, from the records and the index.
func (d *Disk) BytesRead() int { return int(d.read.Load() + d.index.read.Load()) }

// IndexFiles implements journal.Log.
func (d *Disk) IndexFiles() journal.IndexFiles { return &d.index }

// Index returns the disk's index and checkpoint.
func (d *Disk) Index() *Index { return &d.index }

// Purge implements journal.Log.
func (d *Disk) Purge(before uint64) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.keepAll {
		d.records, d.purged = slices.Clone(d.records[before-1-d.purged:]), before-1
	}
	return nil
}

// Margin implements journal.Log. A Disk has no files, so a purge is exact.
func (d *Disk) Margin() int { return 0 }

// Erase implements journal.Log.
func (d *Disk) Erase(context.Context) error { return nil }

// Close implements journal.Log. The records stay.
func (d *Disk) Close() error { return nil }
