// Package blocks keeps byte strings in one file and reuses the space of those that are freed. A block
// is never changed, and carries a checksum. It knows nothing of what a block holds. It is not API.
//
// A Store needs its owner's lock, except for Writes.Do.
package blocks

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"slices"
)

// unit is the size in which the file is given out.
const unit = 1 << 10

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// A File holds blocks.
type File interface {
	io.ReaderAt
	io.WriterAt
	Truncate(size int64) error
}

// A Block says where some bytes are, and what they must sum to.
type Block struct{ At, Size, Sum uint32 }

func (b Block) units() (from, to int) { return int(b.At), int(b.At) + (int(b.Size)+unit-1)/unit }

// A Store gives out the space of a file.
type Store struct {
	file File // if nil, blocks stay in memory
	// kept are the units that the checkpoint on disk names, and keeping those of one that is being written.
	used, kept, keeping bitmap

	unwritten      map[Block][]byte
	unwrittenBytes int
	next           int   // the unit at which the search for room goes on
	freed          int   // units, since that search began at the start
	length         int64 // of the file, or -1 while that is not known
}

// New returns an empty store. What the file holds will be written over, unless it is claimed.
func New(file File) *Store { return &Store{file: file, unwritten: map[Block][]byte{}, length: -1} }

// Put takes over data, which is not empty. It stays in memory until it has been written.
func (s *Store) Put(data []byte) Block {
	b := Block{Size: uint32(len(data)), Sum: crc32.Checksum(data, castagnoli)}
	_, units := b.units()
	if s.freed > len(s.used)*wordBits/8 {
		s.next, s.freed = 0, 0
	}
	b.At = uint32(s.findRoom(s.next, units))
	s.next = int(b.At) + units
	s.used.set(b.units())
	s.unwritten[b], s.unwrittenBytes = data, s.unwrittenBytes+len(data)
	return b
}

// findRoom returns the first unit, from that one on, with which so many free ones begin.
func (s *Store) findRoom(from, units int) int {
	for at := from; at-from < units; {
		taken := s.used.word(at) | s.kept.word(at) | s.keeping.word(at)
		switch {
		case taken == math.MaxUint64:
			at += wordBits - at%wordBits
			from = at
		case taken>>(at%wordBits)&1 != 0:
			at++
			from = at
		default:
			at++
		}
	}
	return from
}

// Claim is Put for a block that the file holds from an earlier run.
func (s *Store) Claim(b Block) {
	s.used.set(b.units())
	s.kept.set(b.units())
}

// Get returns a block's bytes, in buffer if they have to be read.
func (s *Store) Get(b Block, buffer *[]byte) ([]byte, error) {
	if data, found := s.unwritten[b]; found {
		return data, nil
	}
	*buffer = slices.Grow((*buffer)[:0], int(b.Size))[:b.Size]
	if _, err := s.file.ReadAt(*buffer, int64(b.At)*unit); err != nil {
		return nil, fmt.Errorf("the block at byte %d cannot be read: %w", int64(b.At)*unit, err)
	}
	if crc32.Checksum(*buffer, castagnoli) != b.Sum {
		return nil, fmt.Errorf("the block at byte %d fails its checksum", int64(b.At)*unit)
	}
	return *buffer, nil
}

// Free gives up a block. Its space is used again once no checkpoint names it.
func (s *Store) Free(b Block) {
	from, to := b.units()
	s.used.clear(from, to)
	s.freed += to - from
	s.forget(b)
}

func (s *Store) forget(b Block) {
	s.unwrittenBytes -= len(s.unwritten[b])
	delete(s.unwritten, b)
}

// Memory returns the size of the blocks that are not in the file yet.
func (s *Store) Memory() int { return s.unwrittenBytes }

// Size returns the length of the file.
func (s *Store) Size() int64 { return max(s.length, 0) }

// Keep protects all present blocks, for a checkpoint that is about to be written. Kept must follow.
func (s *Store) Keep() { s.keeping = slices.Clone(s.used) }

// Kept ends a Keep. If the checkpoint may not have replaced the last one, the blocks of both stay protected.
func (s *Store) Kept(replaced bool) {
	if replaced {
		s.kept, s.next = nil, 0
	}
	s.kept.add(s.keeping)
	s.keeping = nil
}

// Release ends the protection of all blocks, once there is no checkpoint on disk.
func (s *Store) Release() { s.kept, s.next = nil, 0 }

// Writes are changes to the file. One set is done and reported before the next is taken.
type Writes struct {
	file   File
	blocks []Block
	data   map[Block][]byte
	blank  []int // units to fill with zeros
	length int64
	cut    bool
}

// Pending returns what has to be done to the file, or nil. With wipe, that includes overwriting all free space.
func (s *Store) Pending(wipe bool) *Writes {
	if s.file == nil {
		return nil
	}
	end := max(s.used.end(), s.kept.end(), s.keeping.end())
	w := &Writes{file: s.file, data: make(map[Block][]byte, len(s.unwritten)), length: int64(end) * unit}
	w.cut = s.length < 0 || w.length < s.length-s.length/8 || wipe
	if !w.cut && len(s.unwritten) == 0 {
		return nil
	}
	if !w.cut {
		w.length = max(w.length, s.length)
	}
	for b, data := range s.unwritten {
		w.blocks, w.data[b] = append(w.blocks, b), data
	}
	if wipe {
		for at := s.findRoom(0, 1); at < end; at = s.findRoom(at+1, 1) {
			w.blank = append(w.blank, at)
		}
	}
	return w
}

// Do changes the file. It needs no lock.
func (w *Writes) Do() (err error) {
	slices.SortFunc(w.blocks, func(a, b Block) int { return cmp.Compare(a.At, b.At) })
	if w.cut {
		err = w.file.Truncate(w.length)
	}
	for i := 0; i < len(w.blocks) && err == nil; i++ {
		_, err = w.file.WriteAt(w.data[w.blocks[i]], int64(w.blocks[i].At)*unit)
	}
	var zeros [unit]byte
	for i := 0; i < len(w.blank) && err == nil; i++ {
		_, err = w.file.WriteAt(zeros[:], int64(w.blank[i])*unit)
	}
	return err
}

// Done notes that w has succeeded. After a failure the blocks stay in memory, and are pending again.
func (s *Store) Done(w *Writes) {
	s.length = w.length
	for _, b := range w.blocks {
		s.forget(b)
	}
}
