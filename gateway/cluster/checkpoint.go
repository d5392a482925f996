package cluster

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/gateway/internal/replica"
)

// A follower keeps a checkpoint of each large replica, so that a takeover replays only the records after it.

const (
	checkpointInterval = time.Second
	// checkpointRest is how long a follower waits after a failure, and after a checkpoint unless the next is overdue.
	checkpointRest = 5 * time.Second
)

// A checkpointer decides when to write the next checkpoint of each replica, and writes one at a time.
type checkpointer struct {
	node     *Node
	replicas map[string]*followed
}

// A followed replica is one that this node does not lead.
type followed struct {
	last    uint64    // its newest record at the last review
	written int64     // what replica.Written gave then, or 0 if it was not asked
	covered int64     // what that gave at the last checkpoint
	tried   time.Time // when the last attempt ended
	failed  bool
	dropped bool // it has no index
}

// An indexing is the work on one replica's index.
type indexing struct {
	vhost string
	stop  context.CancelFunc
	over  chan struct{}
}

func newCheckpointer(n *Node) *checkpointer {
	return &checkpointer{node: n, replicas: map[string]*followed{}}
}

// isFollowing reports whether this node has a replica that is whole, as far as is known, and that it does not lead.
func (n *Node) isFollowing(vhost string) bool {
	j, held := n.state.Journals[vhost]
	return held && n.leaderships[vhost] == nil && n.caughtUp[vhost] && !j.Loading && (j.Condition == "" || j.Condition == replica.Unchecked)
}

func (c *checkpointer) review() {
	n := c.node
	n.mu.Lock()
	maps.DeleteFunc(c.replicas, func(vhost string, _ *followed) bool { return !n.isFollowing(vhost) })
	journals := n.state.Journals
	vhosts := slices.DeleteFunc(slices.Sorted(maps.Keys(journals)), func(vhost string) bool { return !n.isFollowing(vhost) })
	n.mu.Unlock()
	for _, vhost := range vhosts {
		if c.replicas[vhost] == nil {
			c.replicas[vhost] = &followed{}
		}
		if err := c.reviewOne(vhost, journals[vhost], c.replicas[vhost]); err != nil {
			n.log.Debug("a follower's checkpoint is put off", "vhost", vhost, "cause", err)
		}
	}
}

func (c *checkpointer) reviewOne(vhost string, j replica.Journal, f *followed) (err error) {
	n, size, quiet := c.node, int64(j.Bytes), j.Last == f.last
	if !quiet {
		f.last, f.written = j.Last, 0
	}
	if size < checkpointBytes()/8 && !f.dropped {
		err = n.whileFollowing(vhost, func(context.Context) error { return n.replica.DropIndex(vhost) })
		f.dropped, f.covered = err == nil, 0
		return err
	}
	if !isWorthACheckpoint(size, quiet) {
		return nil
	}
	if f.written == 0 {
		f.written, err = n.replica.Written(vhost)
	}
	if err != nil || !f.isDue(size, quiet, time.Now()) {
		return err
	}
	err = n.whileFollowing(vhost, func(ctx context.Context) error {
		log, err := n.replica.FollowedLog(ctx, vhost)
		if err != nil {
			return err
		}
		return n.hub.Follow(vhost, log)
	})
	f.tried, f.failed, f.dropped = time.Now(), err != nil, false
	if err == nil {
		f.covered = f.written
	}
	return err
}

// checkpointBytes is the most that a takeover should have to replay.
func checkpointBytes() int64 { return int64(journal.DefaultSizes.Checkpoint) }

// isWorthACheckpoint is false for the sizes that a journal keeps while its traffic is consumed at once.
func isWorthACheckpoint(size int64, quiet bool) bool {
	return size >= checkpointBytes()*2/3 || quiet && size >= checkpointBytes()/4
}

// isDue goes by bytes, since only a replay can count operations. A twelfth of checkpointBytes holds about a million of the smallest.
func (f *followed) isDue(size int64, quiet bool, now time.Time) bool {
	grown, rested := f.written-f.covered, now.Sub(f.tried) >= checkpointRest
	if f.covered == 0 || grown < 0 {
		grown = size
	}
	switch {
	case f.failed && !rested:
		return false
	case quiet:
		return grown >= checkpointBytes()/16
	case rested:
		return grown >= checkpointBytes()/12
	}
	return grown >= checkpointBytes()
}

// whileFollowing does work on a replica's index, unless this node leads it. If it comes to, the context ends.
func (n *Node) whileFollowing(vhost string, work func(context.Context) error) error {
	ctx, stop := context.WithCancel(n.running)
	defer stop()
	job := &indexing{vhost, stop, make(chan struct{})}
	n.mu.Lock()
	if !n.isFollowing(vhost) {
		n.mu.Unlock()
		return context.Canceled
	}
	n.indexing = job
	n.mu.Unlock()
	defer close(job.over)
	err := work(ctx)
	n.mu.Lock()
	defer n.mu.Unlock()
	n.indexing = nil
	return err
}

// interruptIndexing returns once no follower's work touches the index. None begins while the virtual host has a leadership.
func (n *Node) interruptIndexing(vhost string) {
	n.mu.Lock()
	job := n.indexing
	n.mu.Unlock()
	if job != nil && job.vhost == vhost {
		job.stop()
		<-job.over
	}
}
