package replica

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/sluicemq/sluice/gateway/internal/disk"
)

// A Raft group's folder has its log as block files, a snapshot of what came before the log, and its vote.
// JetStream writes the other files there again from these, so damage to them does no harm.
const (
	snapshotsDir = "snapshots"
	voteFile     = "tav.idx"

	// metaGroup is the Raft group that keeps the lists of members and streams.
	metaGroup = "_meta_"
)

var errCorrupt = errors.New("it is cut short, or fails its checksum")

// A vote is a Raft node's term, and whom it has voted for in that.
type vote struct {
	Term uint64 `json:"term"`
	For  string `json:"for,omitempty"`
}

// readVote reads a group's vote file, which has no checksum. A missing file gives a zero vote.
func readVote(group fileStore) (vote, error) {
	const termSize, peerSize = 8, 8
	content, err := os.ReadFile(group.path(voteFile))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return vote{}, nil
	case err != nil:
		return vote{}, err
	case len(content) != termSize && len(content) != termSize+peerSize:
		return vote{}, errCorrupt
	}
	return vote{binary.LittleEndian.Uint64(content), string(content[termSize:])}, nil
}

// NoteExisting records that other nodes already have these Raft groups. Storage must be stopped.
//
// In term 0 JetStream takes a group for a new one, and lets its preferred leader count the votes of empty
// logs. Two empty nodes would then outvote the only copy. So each group without a vote gets one of term 1.
func (r *Replica) NoteExisting(groups ...string) error {
	for _, group := range groups {
		if !filepath.IsLocal(group) {
			return fmt.Errorf("%q is not the name of a Raft group", group)
		}
		files := groupFiles(r.Replicas(), group)
		exists, err := disk.Exists(files.path(voteFile))
		if err == nil && !exists {
			err = errors.Join(disk.MakeDurably(files.dir), disk.WriteDurably(files.path(voteFile), binary.LittleEndian.AppendUint64(nil, 1)))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// mayFollow reports whether a node that had the earlier vote can have come to this one.
func (v vote) mayFollow(earlier vote) bool {
	// A node that is cut off begins a term every four seconds at most, so this is two years' worth.
	const maxLeap = 1 << 24
	if v.Term == earlier.Term {
		return earlier.For == "" || v.For == earlier.For
	}
	return v.Term > earlier.Term && v.Term-earlier.Term < maxLeap
}

// A snapshot stands for a Raft log up to an entry.
type snapshot struct {
	Position
	path  string
	state []byte
}

// readSnapshot gives the newest, or a zero one if there is none. Its file has a term (8 bytes),
// an index (8), the length of the list of peers (4), that list, the state, and a checksum (8).
func readSnapshot(group fileStore) (newest snapshot, err error) {
	const head, nameForm = 20, "snap.%d.%d"
	names, err := disk.List(group.path(snapshotsDir))
	for _, name := range names {
		var at Position
		_, _ = fmt.Sscanf(name, nameForm, &at.Term, &at.Index) // the next line judges it
		if name == fmt.Sprintf(nameForm, at.Term, at.Index) && at.Covers(newest.Position) {
			newest = snapshot{Position: at, path: filepath.Join(group.path(snapshotsDir), name)}
		}
	}
	if err != nil || newest.path == "" {
		return newest, err
	}
	content, err := os.ReadFile(newest.path)
	if err != nil {
		return newest, err
	}
	le, sum := binary.LittleEndian, checksumFor(group.name)
	end := len(content) - sum.Size()
	if end < head {
		return newest, errCorrupt
	}
	sum.Write(content[:end])
	peers := int64(le.Uint32(content[16:]))
	if sum.Sum64() != le.Uint64(content[end:]) || peers > int64(end-head) {
		return newest, errCorrupt
	}
	newest.state = content[head+peers : end]
	return newest, nil
}

// An effect is what an entry of a stream's Raft log does to the stream.
type effect struct {
	index   uint64
	appends uint64 // how many records, at most
	purges  uint64 // the records below this one
}

// effectOf reads an entry, which has a head that ends with a count (2 bytes), and then for each
// part its length (4), its kind (1) and its content. That begins with an operation (1).
func effectOf(entry blockRecord) effect {
	const head, purgeOp = 42, 5
	e := effect{index: entry.seq}
	if len(entry.data) < head {
		return e
	}
	le, parts := binary.LittleEndian, entry.data[head:]
	for range le.Uint16(entry.data[head-2:]) {
		if len(parts) < 4 || int64(le.Uint32(parts)) > int64(len(parts)-4) {
			break
		}
		part := parts[4 : 4+le.Uint32(parts)]
		parts = parts[4+len(part):]
		var purge struct {
			Request server.JSApiStreamPurgeRequest `json:"request"`
		}
		switch {
		case len(part) < 2:
		case server.EntryType(part[0]) == server.EntrySnapshot:
			// The stream is then copied from the leader, up to where this says.
			if state, err := server.DecodeStreamState(part[1:]); err == nil {
				e.appends, e.purges = e.appends+state.LastSeq, max(e.purges, state.FirstSeq)
			}
		case server.EntryType(part[0]) != server.EntryNormal:
		case part[1] != purgeOp:
			e.appends++
		default:
			if err := json.Unmarshal(part[2:], &purge); err == nil {
				e.purges = max(e.purges, purge.Request.Sequence)
			}
		}
	}
	return e
}
