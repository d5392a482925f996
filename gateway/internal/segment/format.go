package segment

import (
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

// A record's header is little-endian: the stamp (8 bytes), a CRC-32C of all that follows
// it (4), the content's length (4), the record's number (8) and the time in milliseconds (8).
const (
	headerSize = 32
	checkedAt  = 12

	// opensWrite, in the length, marks the first record under one sync. It shows
	// that all before it had been synced.
	opensWrite = 1 << 31
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	le         = binary.LittleEndian
)

type record struct {
	seq     uint64
	millis  int64
	opens   bool
	at      int // where it starts in what was read
	content []byte
}

func (r record) end() int { return r.at + headerSize + len(r.content) }

func appendHeader(b []byte, stamp, seq uint64, millis int64, opens bool, r journal.Record) []byte {
	length := uint32(r.Size())
	if opens {
		length |= opensWrite
	}
	b = le.AppendUint32(le.AppendUint32(le.AppendUint64(b, stamp), 0), length)
	b = le.AppendUint64(le.AppendUint64(b, seq), uint64(millis))
	header := b[len(b)-headerSize:]
	sum := crc32.Update(crc32.Checksum(header[checkedAt:], castagnoli), castagnoli, r.Head)
	le.PutUint32(header[8:], crc32.Update(sum, castagnoli, r.Body))
	return b
}

// recordAt reports whether a sound record starts there.
func recordAt(data []byte, at int, stamp uint64) (record, bool) {
	b := data[at:]
	if len(b) < headerSize || le.Uint64(b) != stamp {
		return record{}, false
	}
	length := le.Uint32(b[checkedAt:])
	size := int64(length &^ opensWrite)
	if size > int64(len(b)-headerSize) {
		return record{}, false
	}
	b = b[: headerSize+size : headerSize+size]
	r := record{seq: le.Uint64(b[16:]), millis: int64(le.Uint64(b[24:])), opens: length&opensWrite != 0, at: at, content: b[headerSize:]}
	return r, crc32.Checksum(b[checkedAt:], castagnoli) == le.Uint32(b[8:])
}

// appendRun adds the sound records with which data begins, as long as they count up from first.
func appendRun(records []record, data []byte, stamp, first uint64) []record {
	for at := 0; ; first++ {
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
	for len(needed) > 1 && needed[1].first <= floor {
		needed, dead = needed[1:], append(dead, needed[0])
	}
	return needed, dead, err
}
