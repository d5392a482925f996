package replica

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"hash"
	"path/filepath"
	"slices"
	"strings"

	"github.com/minio/highwayhash"
)

// A blockRecord is a record as JetStream keeps it in a block file: a length (4 bytes,
// the top bit set if there is a header), a sequence (8), a time (8), the subject's
// length (2), the subject, perhaps a header's length (4) and the header, the content,
// and a checksum (8).
type blockRecord struct {
	seq  uint64
	data []byte
}

const (
	recordHead = 22
	hasHeader  = 1 << 31
)

// checksumFor is JetStream's checksum, which it keys by the name of what a file belongs to.
func checksumFor(name string) hash.Hash64 {
	key := sha256.Sum256([]byte(name))
	sum, _ := highwayhash.New64(key[:]) // it fails only for a key of another size
	return sum
}

func blockChecksum(store, path string) hash.Hash64 {
	return checksumFor(store + "-" + strings.TrimSuffix(filepath.Base(path), ".blk"))
}

// deletionNote returns the record which says that seq has been deleted.
func deletionNote(seq uint64, sum hash.Hash64) []byte {
	const isNote = 1 << 62
	le, note := binary.LittleEndian, make([]byte, recordHead)
	le.PutUint32(note, uint32(recordHead+sum.Size()))
	le.PutUint64(note[4:], seq|isNote)
	sum.Write(note[4:20])
	return le.AppendUint64(note, sum.Sum64())
}

// parseRecord gives the record with which block starts and its size, which is 0 if it is
// not sound. The sequence is 0 for one that only says that another has been deleted.
func parseRecord(block []byte, sum hash.Hash64, subjects []string) (r blockRecord, size int) {
	if len(block) <= recordHead {
		return blockRecord{}, 0
	}
	le := binary.LittleEndian
	start, end := recordHead+int(le.Uint16(block[20:])), int(le.Uint32(block)&^hasHeader)-sum.Size()
	if end < start || end > len(block)-sum.Size() {
		return blockRecord{}, 0
	}
	subject, data, header := block[recordHead:start], block[start:end], 0
	if le.Uint32(block)&hasHeader != 0 {
		if len(data) < 4 || int64(le.Uint32(data)) > int64(len(data)-4) {
			return blockRecord{}, 0
		}
		data, header = data[4:], int(le.Uint32(data))
		if !bytes.HasSuffix(data[:header], []byte("\r\n\r\n")) {
			return blockRecord{}, 0
		}
	}
	sum.Reset()
	sum.Write(block[4:20])
	sum.Write(subject)
	sum.Write(data)
	switch seq := le.Uint64(block[4:]); {
	case sum.Sum64() != le.Uint64(block[end:]):
		return blockRecord{}, 0
	case seq>>62 != 0:
		return blockRecord{}, end + sum.Size()
	case !slices.ContainsFunc(subjects, func(s string) bool { return s == string(subject) }):
		return blockRecord{}, 0 // the checksum covers neither the subject's length nor the header's
	default:
		return blockRecord{seq, data[header:len(data):len(data)]}, end + sum.Size()
	}
}
