package journal

import "encoding/binary"

// Filler returns a record to stand in for a lost one, in a log that starts at first.
// It does nothing but say that no earlier record is needed.
func Filler(first uint64) []byte {
	return binary.AppendUvarint([]byte{version, 0, opFloor}, first)
}
