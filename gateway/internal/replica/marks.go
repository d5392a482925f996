package replica

import (
	"bytes"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"

	"github.com/sluicemq/sluice/gateway/internal/disk"
)

// marksFile has what the replicas must hold at least. Nothing in JetStream's own files could
// show that the end of one, or all of it, has been lost. It trails them by watchInterval.
const marksFile = "marks"

// A Position is a place in a Raft log.
type Position struct {
	Term  uint64 `json:"term"`
	Index uint64 `json:"index"`
}

// Covers is Raft's rule: a log that ends at p has all that was committed of one that ends at other.
func (p Position) Covers(other Position) bool {
	return p.Term > other.Term || p.Term == other.Term && p.Index >= other.Index
}

// A mark is how far one replica had come.
type mark struct {
	VHost string `json:"vhost,omitempty"`
	Group string `json:"group"`
	Vote  vote   `json:"vote"`
	// End is the last entry of Raft's log. The leader of a later term may remove those after Commit.
	End    Position `json:"end"`
	Commit uint64   `json:"commit"`
	// Start is the record with which the stream was made, and Last its newest, which may not have been synced.
	Start uint64 `json:"start,omitempty"`
	Last  uint64 `json:"last"`
	// Rebuilding lasts from when files were set aside until the new ones have been checked.
	Rebuilding bool `json:"rebuilding,omitempty"`
}

type marks struct {
	// Stopped says that storage was stopped in good order, and has not run since.
	Stopped bool `json:"stopped,omitempty"`
	// Of is by the stream's name, or metaGroup.
	Of map[string]mark `json:"replicas"`
}

// memberMarks stands in for the lost marks of a node that has joined. Its meta group is never empty.
func memberMarks() marks {
	return marks{Of: map[string]mark{metaGroup: {Group: metaGroup, Commit: 1}}}
}

func withChecksum(text []byte) []byte {
	return fmt.Appendf(nil, "%s\ncheck %08x\n", text, crc32.ChecksumIEEE(text))
}

func (m marks) save(storeDir string) error {
	text, _ := json.Marshal(m) // text and numbers cannot fail
	return disk.WriteDurably(filepath.Join(storeDir, marksFile), withChecksum(text))
}

// loadMarks reads marksFile. With any error it returns empty marks.
func loadMarks(storeDir string) (marks, error) {
	content, err := os.ReadFile(filepath.Join(storeDir, marksFile))
	if err != nil {
		return marks{Of: map[string]mark{}}, err
	}
	text, _, _ := bytes.Cut(content, []byte("\n"))
	var m marks
	err = json.Unmarshal(text, &m)
	if err != nil || m.Of == nil || !bytes.Equal(content, withChecksum(text)) {
		return marks{Of: map[string]mark{}}, errCorrupt
	}
	return m, nil
}
