package journal

import "encoding/binary"

// Filler returns a record to stand in for a lost one, in a log that starts at first.
// It does nothing but say that no earlier record is needed.
func Filler(first uint64) []byte {
	return binary.AppendUvarint([]byte{version, 0, opFloor}, first)
}

// SkipIDs keeps every id up to used, and those reserved with it, from being given
// out again. The record that reserved them may have been lost.
func (j *Journal) SkipIDs(used uint64) {
	j.idLimit = max(j.idLimit, used+idBlock)
	j.lastID = j.idLimit
	j.reserveIDs()
}
