package replica

import (
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"sort"
)

const (
	// frameBytes holds a record's head, the longest subject and the length of a header.
	frameBytes = 96
	// After a record below smallRecord, a walk reads walkAhead bytes at once, which saves calls and costs the disk nothing.
	smallRecord, walkAhead = 512, 16 << 10

	checksumSize = 8
)

// A frame says where a blockRecord is in its file. Nothing in it has been checked.
type frame struct {
	seq  uint64
	at   int64
	size int
	lead int // the bytes before the content
}

func (f frame) end() int64 { return f.at + int64(f.size) }

// A walk steps from head to head through a block file, and leaves the contents unread.
type walk struct {
	file   *os.File
	last   frame
	window []byte // what has been read, from the end of last on
	buffer []byte
}

func walkFrom(file *os.File, at int64) *walk { return &walk{file: file, last: frame{at: at}} }

// next passes over notes of deletion. It returns io.EOF at the end of the file, and at anything that is no head.
func (w *walk) next() (frame, error) {
	for {
		if err := w.fill(); err != nil {
			return frame{}, err
		}
		f, whole := parseFrame(w.window, w.last.end())
		if !whole {
			return frame{}, io.EOF
		}
		w.last, w.window = f, w.window[min(f.size, len(w.window)):]
		if f.seq>>62 == 0 {
			return f, nil
		}
	}
}

func (w *walk) fill() error {
	if len(w.window) >= frameBytes {
		return nil
	}
	size := frameBytes
	if w.last.size > 0 && w.last.size < smallRecord {
		size = walkAhead
	}
	if len(w.buffer) < size {
		w.buffer = make([]byte, size)
	}
	n, err := w.file.ReadAt(w.buffer[:size], w.last.end())
	w.window = w.buffer[:n]
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func parseFrame(head []byte, at int64) (f frame, whole bool) {
	if len(head) < recordHead {
		return frame{}, false
	}
	le := binary.LittleEndian
	f = frame{seq: le.Uint64(head[4:]), at: at, size: int(le.Uint32(head) &^ hasHeader), lead: recordHead + int(le.Uint16(head[20:]))}
	if le.Uint32(head)&hasHeader != 0 {
		if len(head) < f.lead+4 {
			return frame{}, false
		}
		f.lead += 4 + int(min(le.Uint32(head[f.lead:]), blockSize))
	}
	return f, f.size >= f.lead+checksumSize
}

// searchBlocks returns which of the block files has a record, if any does, or -1 if all begin after it. It reads the first heads of a few.
func searchBlocks(paths []string, seq uint64) int {
	return sort.Search(len(paths), func(i int) bool { return firstRecord(paths[i:]) > seq }) - 1
}

// firstRecord gives 0 if the first of the files has been purged, and passes over those that have no record.
func firstRecord(paths []string) uint64 {
	for _, path := range paths {
		file, err := os.Open(path)
		if errors.Is(err, fs.ErrNotExist) {
			return 0
		} else if err != nil {
			continue
		}
		f, err := walkFrom(file, 0).next()
		file.Close()
		if err == nil {
			return f.seq
		}
	}
	return math.MaxUint64
}
