package broker

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"
	"strconv"
)

// A list of entries can be too long for one item, so it has a table of its own,
// and is stored there in parts that are numbered from 0.
const partSize = 256 << 10

func (h *host) saveParts(table string, data []byte) {
	n := 0
	for part := range slices.Chunk(data, partSize) {
		h.journal.Set(table, strconv.Itoa(n), string(part))
		n++
	}
}

func (h *host) dropParts(table string) {
	for key := range h.journal.All(table) {
		h.journal.Unset(table, key)
	}
}

// parts reads a list back. After a fault it gives zeros.
type parts struct {
	bytes.Buffer
	err error
}

func (h *host) loadParts(table string) *parts {
	in := new(parts)
	for n := 0; ; n++ {
		part, found := h.journal.Get(table, strconv.Itoa(n))
		if !found {
			return in
		}
		in.WriteString(part)
	}
}

func (in *parts) number() uint64 {
	n, err := binary.ReadUvarint(in)
	in.err = cmp.Or(in.err, err)
	return n
}

func (in *parts) byte() byte {
	b, err := in.ReadByte()
	in.err = cmp.Or(in.err, err)
	return b
}
