package replica

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"hash"
	"path/filepath"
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

const recordHead = 22

// blockChecksum is JetStream's, which is keyed by the stream's name and the block's number.
func blockChecksum(stream, path string) hash.Hash64 {
	key := sha256.Sum256([]byte(stream + "-" + strings.TrimSuffix(filepath.Base(path), ".blk")))
	sum, _ := highwayhash.New64(key[:]) // it fails only for a key of another size
	return sum
}

// cutRecord gives the record with which block starts, or a zero one if that is not sound.
func cutRecord(block []byte, sum hash.Hash64) (r blockRecord, rest []byte) {
	const hasHeader = 1 << 31
	if len(block) <= recordHead {
		return blockRecord{}, nil
	}
	le := binary.LittleEndian
	start, end := recordHead+int(le.Uint16(block[20:])), int(le.Uint32(block)&^hasHeader)-sum.Size()
	if end < start || end > len(block)-sum.Size() {
		return blockRecord{}, nil
	}
	data, header := block[start:end], 0
	if le.Uint32(block)&hasHeader != 0 {
		if len(data) < 4 || int64(le.Uint32(data)) > int64(len(data)-4) {
			return blockRecord{}, nil
		}
		data, header = data[4:], int(le.Uint32(data))
	}
	sum.Reset()
	sum.Write(block[4:20])
	sum.Write(block[recordHead:start])
	sum.Write(data)
	// The checksum does not cover the lengths of the subject and the header.
	framed := header == 0 || bytes.HasSuffix(data[:header], []byte("\r\n\r\n"))
	seq := le.Uint64(block[4:])
	if !framed || seq == 0 || seq>>62 != 0 || sum.Sum64() != le.Uint64(block[end:]) {
		return blockRecord{}, nil
	}
	return blockRecord{seq, data[header:len(data):len(data)]}, block[end+sum.Size():]
}
