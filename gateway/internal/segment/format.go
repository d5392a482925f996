package segment

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"path/filepath"
	"slices"

	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/gateway/internal/disk"
)

// A file is named by its first record's number and by its stamp, a random number with
// which each of its records begins. So what is left in a reused file from its last life
// is no record, and no sender can put one inside a message for a salvage to find.
const nameFormat = "%020d-%016x.log"

// A record is little-endian: the stamp (8 bytes), the content's length (4), the record's
// number (8), the time in milliseconds (8), the content, and a CRC-32 of all that (4).
const (
	headerSize = 28
	overhead   = headerSize + crc32.Size

	// opensWrite, in the length, marks the first record under one sync. It shows
	// that all before it had been synced.
	opensWrite = 1 << 31
)

var le = binary.LittleEndian

// A header is what is stored with a record's content.
type header struct {
	stamp, seq uint64
	millis     int64
	opens      bool
}

// A record has been read.
type record struct {
	header
	at      int // where it starts in what was read
	content []byte
}

func (r record) end() int { return r.at + overhead + len(r.content) }

// writeRecord calls progress after each part of a large body, which it sums and copies while
// that is in the processor's cache. It leaves its errors to out, which keeps the first.
func writeRecord(out *bufio.Writer, h header, r journal.Record, progress func()) {
	length, body := uint32(r.Size()), r.Body
	if h.opens {
		length |= opensWrite
	}
	var sum uint32
	write := func(part []byte) {
		sum = crc32.Update(sum, crc32.IEEETable, part)
		out.Write(part)
	}
	write(le.AppendUint64(le.AppendUint64(le.AppendUint32(le.AppendUint64(out.AvailableBuffer(), h.stamp), length), h.seq), uint64(h.millis)))
	write(r.Head)
	for ; len(body) > partSize; body = body[partSize:] {
		write(body[:partSize])
		progress()
	}
	write(body)
	out.Write(le.AppendUint32(out.AvailableBuffer(), sum))
}

// recordAt reports whether a sound record starts there.
func recordAt(data []byte, at int, stamp uint64) (record, bool) {
	b := data[at:]
	if len(b) < overhead || le.Uint64(b) != stamp {
		return record{}, false
	}
	length := le.Uint32(b[8:])
	end := headerSize + int64(length&^opensWrite)
	if end > int64(len(b)-crc32.Size) {
		return record{}, false
	}
	h := header{stamp, le.Uint64(b[12:]), int64(le.Uint64(b[20:])), length&opensWrite != 0}
	return record{h, at, b[headerSize:end:end]}, crc32.ChecksumIEEE(b[:end]) == le.Uint32(b[end:])
}

// readRun gives the sound records with which data begins, as long as they count up from first.
// If they break off before the first that is needed, it gives those from that one on.
func readRun(reused []record, data []byte, stamp, first, needed uint64) []record {
	records := appendRun(reused[:0], data, 0, stamp, first)
	if first+uint64(len(records)) < needed {
		for _, r := range salvage(data, stamp) {
			if r.seq == needed {
				return appendRun(records[:0], data, r.at, stamp, needed)
			}
		}
	}
	return records
}

func appendRun(records []record, data []byte, at int, stamp, first uint64) []record {
	for ; ; first++ {
		r, sound := recordAt(data, at, stamp)
		if !sound || r.seq != first {
			return records
		}
		records, at = append(records, r), r.end()
	}
}

// salvage finds every sound record, whatever lies between them.
func salvage(data []byte, stamp uint64) (records []record) {
	marker := le.AppendUint64(nil, stamp)
	for at := 0; ; {
		skip := bytes.Index(data[at:], marker)
		if skip < 0 {
			return records
		}
		if r, sound := recordAt(data, at+skip, stamp); sound {
			records, at = append(records, r), r.end()
		} else {
			at += skip + 1
		}
	}
}

// A name identifies a file.
type name struct{ first, stamp uint64 }

func (n name) in(dir string) string {
	return filepath.Join(dir, fmt.Sprintf(nameFormat, n.first, n.stamp))
}

// list names the files from the one that would hold floor, oldest first, and those before it.
func list(dir string, floor uint64) (needed, dead []name, err error) {
	entries, err := disk.List(dir)
	for _, entry := range entries {
		var n name
		if _, err := fmt.Sscanf(entry, nameFormat, &n.first, &n.stamp); err == nil && filepath.Base(n.in(dir)) == entry {
			needed = append(needed, n)
		}
	}
	slices.SortStableFunc(needed, func(a, b name) int { return cmp.Compare(a.first, b.first) })
	for i := 1; i < len(needed); i++ {
		if a, b := needed[i-1], needed[i]; a.first == b.first {
			return nil, nil, fmt.Errorf("%s and %s begin with the same record, as when one data folder is copied over another; move the one that does not belong out of the data folder", a.in(dir), b.in(dir))
		}
	}
	for len(needed) > 1 && needed[1].first <= floor {
		needed, dead = needed[1:], append(dead, needed[0])
	}
	return needed, dead, err
}
