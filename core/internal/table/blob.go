package table

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"io"
	"slices"
	"strconv"

	"github.com/sluicemq/sluice/core/journal"
)

// A Blob is data that can be too long for one row. It has the table of that name to itself, in parts that are numbered from 0.
type Blob string

const partSize = 256 << 10

// Save writes the data. Call it inside a journal group.
func (b Blob) Save(j *journal.Journal, data []byte) {
	n := 0
	for part := range slices.Chunk(data, partSize) {
		j.Set(string(b), strconv.Itoa(n), string(part))
		n++
	}
}

// Drop removes every row of the table.
func (b Blob) Drop(j *journal.Journal) {
	for key := range j.All(string(b)) {
		j.Unset(string(b), key)
	}
}

// Load returns the data.
func (b Blob) Load(j *journal.Journal) *Reader {
	in := new(Reader)
	for n := 0; ; n++ {
		part, found := j.Get(string(b), strconv.Itoa(n))
		if !found {
			return in
		}
		in.WriteString(part)
	}
}

// A Reader takes binary data apart. After a fault it gives zeros, and Err says why.
type Reader struct {
	bytes.Buffer
	Err error
}

// Number reads an unsigned varint.
func (in *Reader) Number() uint64 {
	n, err := binary.ReadUvarint(in)
	in.Err = cmp.Or(in.Err, err)
	return n
}

// Byte reads one byte.
func (in *Reader) Byte() byte {
	b, err := in.ReadByte()
	in.Err = cmp.Or(in.Err, err)
	return b
}

// Text reads that many bytes.
func (in *Reader) Text(size uint64) string {
	if size > uint64(in.Len()) {
		in.Err = cmp.Or(in.Err, io.ErrUnexpectedEOF)
		return ""
	}
	return string(in.Next(int(size)))
}
