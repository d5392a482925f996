package segment

import (
	"fmt"
	"os"
	"slices"
	"sort"

	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/gateway/internal/disk"
)

// Every record has the same overhead. So once it is known where a run of records lies in a file, a byte's
// place follows from its offset in the run and its record's number, and nothing need be remembered for each record.

// A run is the records from first on, as one file has them. A byte of theirs is at origin, plus its
// offset in their contents, plus the overhead of each record from first up to its own.
type run struct {
	first  uint64
	origin int64
}

// ReadParts implements journal.Log.
func (l *Log) ReadParts(first uint64, parts []journal.Part) error {
	l.reading.RLock()
	defer l.reading.RUnlock()
	for len(parts) > 0 {
		f, last, err := l.fileWith(first, parts[0].Seq)
		if err != nil {
			return err
		}
		n := sort.Search(len(parts), func(i int) bool { return parts[i].Seq > last })
		if err := l.readPartsOf(f, first, parts[:n]); err != nil {
			return err
		}
		parts = parts[n:]
	}
	return nil
}

// fileWith returns the file that has the record seq, and that file's last record, if the log has all from first to seq.
func (l *Log) fileWith(first, seq uint64) (f *file, last uint64, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.holds(first, seq); err != nil {
		return nil, 0, err
	}
	next := l.filesUpTo(seq)
	if next == len(l.files) {
		return l.files[next-1], l.last, nil
	}
	return l.files[next-1], l.files[next].first - 1, nil
}

func (l *Log) readPartsOf(f *file, first uint64, parts []journal.Part) error {
	origin, err := l.originOf(f, first)
	if err != nil {
		return err
	}
	stretches := make([]disk.Stretch, len(parts))
	for i, p := range parts {
		stretches[i] = disk.Stretch{At: origin + int64(p.Offset) + overhead*int64(p.Seq-first), Into: p.Into}
	}
	file, err := os.Open(f.in(l.dir))
	if err != nil {
		return err
	}
	defer file.Close()
	return disk.ReadScattered(file, stretches)
}

// originOf returns the origin in f of the run from first on. The first time, it reads records' headers for that.
func (l *Log) originOf(f *file, first uint64) (origin int64, err error) {
	l.mu.Lock()
	i := slices.IndexFunc(f.runs, func(r run) bool { return r.first == first })
	if i >= 0 {
		origin = f.runs[i].origin
	}
	l.mu.Unlock()
	if i >= 0 {
		return origin, nil
	}
	for seq := first; ; {
		in, last, err := l.fileWith(seq, seq)
		if err != nil {
			return 0, err
		}
		start, err := l.startOf(in, seq)
		if err != nil {
			return 0, err
		}
		if in == f {
			origin += start + headerSize
			break
		}
		end, err := l.startOf(in, last+1)
		if err != nil {
			return 0, err
		}
		origin, seq = origin-(end-start), last+1
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	f.runs = append(f.runs, run{first, origin})
	return origin, nil
}

// startOf returns where in a file a record starts, or would if it followed the last. It steps from header to header.
func (l *Log) startOf(f *file, seq uint64) (int64, error) {
	from := place{seq: f.first}
	l.mu.Lock()
	if at := f.after(seq); at > 0 {
		from = f.index[at-1]
	}
	l.mu.Unlock()
	if from.seq == seq {
		return from.at, nil
	}
	file, err := os.Open(f.in(l.dir))
	if err != nil {
		return 0, err
	}
	defer file.Close()
	var header [headerSize]byte
	for ; from.seq < seq; from.seq++ {
		if _, err := file.ReadAt(header[:], from.at); err != nil {
			return 0, err
		}
		if le.Uint64(header[:]) != f.stamp || le.Uint64(header[12:]) != from.seq {
			return 0, &DamageError{fmt.Sprintf("record %d is missing", from.seq)}
		}
		from.at += overhead + int64(le.Uint32(header[8:])&^opensWrite)
	}
	return from.at, nil
}
