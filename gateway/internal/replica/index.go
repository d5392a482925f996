package replica

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"

	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/gateway/internal/disk"
	"github.com/sluicemq/sluice/gateway/internal/indexfile"
	"github.com/sluicemq/sluice/gateway/internal/store"
)

// indexesDir has a folder for each replica's index and checkpoint. They are this node's own, and are never copied to another.
const indexesDir = "index"

var (
	errIndexInUse = errors.New("this node serves the virtual host")
	errIndexTaken = errors.New("the index is needed for something else")
)

// indexUsers has the one log that has each index open, by the stream's name.
type indexUsers struct {
	mu sync.Mutex
	of map[string]*replicaLog
}

func (r *Replica) indexDir(stream string) string {
	return filepath.Join(r.Replicas(), indexesDir, stream)
}

// evict ends the log that has an index open. Nothing of that log's reaches the files afterwards.
func (u *indexUsers) evict(stream string) {
	if l := u.of[stream]; l != nil {
		l.close(errIndexTaken)
		_ = l.index.Close() // what counts has been synced
		delete(u.of, stream)
	}
}

func (u *indexUsers) isServed(stream string) bool {
	l := u.of[stream]
	return l != nil && !l.following && l.open.Err() == nil && l.member.failure() == nil
}

// IndexFiles implements journal.Log. It ends any other log that has them. One that only follows gives way to one that serves.
func (l *replicaLog) IndexFiles() journal.IndexFiles {
	u := &l.replica.indexUsers
	u.mu.Lock()
	defer u.mu.Unlock()
	switch {
	case u.of[l.stream] == l:
	case l.open.Err() != nil || l.following && u.isServed(l.stream):
		l.close(errIndexInUse)
		return nil
	default:
		u.evict(l.stream)
		l.index, u.of[l.stream] = indexfile.In(l.replica.indexDir(l.stream)), l
	}
	return l.index
}

func (l *replicaLog) releaseIndex() {
	u := &l.replica.indexUsers
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.of[l.stream] == l {
		u.evict(l.stream)
	}
}

// DropIndex deletes, durably, the index and checkpoint of a virtual host that this node does not serve.
func (r *Replica) DropIndex(vhost string) error { return r.dropIndex(store.JournalName(vhost)) }

func (r *Replica) dropIndex(stream string) error {
	u, dir := &r.indexUsers, r.indexDir(stream)
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.isServed(stream) {
		return errIndexInUse
	}
	u.evict(stream)
	if found, err := disk.Exists(dir); !found {
		return err
	}
	return errors.Join(os.RemoveAll(dir), disk.SyncDir(filepath.Dir(dir)))
}

// dropStrayIndexes deletes those whose replicas have gone to another node, been set aside or been deleted.
// It runs before JetStream can make a replica anew, so no index meets other records than it was made of.
func (r *Replica) dropStrayIndexes() error {
	streams, err := disk.List(filepath.Join(r.Replicas(), indexesDir))
	for _, stream := range streams {
		if kept, statErr := disk.Exists(streamFiles(r.Replicas(), stream).dir); !kept && statErr == nil {
			err = errors.Join(err, r.dropIndex(stream))
		}
	}
	return err
}

// A followedLog is this node's replica of a log that another node writes.
type followedLog struct{ *replicaLog }

var errFollowing = errors.New("a follower cannot change the journal")

func (followedLog) Append(uint64, []journal.Record) (int, error) { return 0, errFollowing }
func (followedLog) Purge(uint64) error                           { return errFollowing }
func (followedLog) Erase(context.Context) error                  { return errFollowing }

// FollowedLog opens, to be read and indexed, the records that this node's replica has now. JetStream
// stores one there only once Raft has committed it. The log fails once ctx ends.
func (r *Replica) FollowedLog(ctx context.Context, vhost string) (journal.Log, error) {
	l, err := r.newLog(vhost)
	if err != nil {
		return nil, err
	}
	l.following = true
	l.open, l.close = context.WithCancelCause(ctx)
	return followedLog{l}, nil
}

// Written returns a figure that rises by about the size of each record that this node's replica stores, and that no purge lowers.
func (r *Replica) Written(vhost string) (int64, error) {
	paths, err := streamFiles(r.Replicas(), store.JournalName(vhost)).blocks()
	if len(paths) == 0 {
		return 0, err
	}
	newest := paths[len(paths)-1]
	info, err := os.Stat(newest)
	if err != nil {
		return 0, err
	}
	number, _ := blockNumber(filepath.Base(newest)) // it was listed by that
	return int64(number)*blockSize + info.Size(), nil
}
