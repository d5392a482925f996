package replica

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/sluicemq/sluice/internal/clock"
)

// A record lies on each node twice: in a block of the stream, and in one of Raft's log. JetStream
// deletes only whole blocks, and cuts Raft's log when that has grown beyond raftLogSize.
const (
	raftLogSize = 8 << 20
	// raftSlack is for what Raft adds to the records, and for those that come while the log is cut.
	raftSlack = 1 << 20

	// eraseTimeout is how long a replica may take to catch up and drop its blocks.
	eraseTimeout = 30 * time.Second
	// erasedPrefix and a node's PeerID make the subject on which it answers an eraseQuery.
	erasedPrefix = "sluice.erased."
)

// Margin implements journal.Log. Once Raft's log is short again, it starts over a block after the record.
func (l *replicaLog) Margin() int { return raftLogSize + raftSlack + blockSize }

// An eraseQuery asks whether a node has purged a stream up to Floor, and cut its Raft log.
type eraseQuery struct {
	Stream string `json:"stream"`
	Floor  uint64 `json:"floor"`
}

// Erase implements journal.Log. It waits for every replica, and names those that it has waited for in vain.
func (l *replicaLog) Erase(ctx context.Context) error {
	found, err := l.member.stream(l.stream)
	if err != nil {
		return err
	}
	query, waiting := eraseQuery{l.stream, l.first.Load()}, []string{l.replica.membership.Node}
	if found.Cluster != nil {
		for _, peer := range found.Cluster.Replicas {
			waiting = append(waiting, peerName(peer))
		}
	}
	for limit := time.Now().Add(eraseTimeout); time.Now().Before(limit); {
		l.requestPurge() // each is an entry of Raft's log, after which JetStream looks at the log's size
		if !clock.Sleep(ctx, retryPause) {
			return ctx.Err()
		}
		if err := context.Cause(l.open); err != nil {
			return err
		}
		absent := 0
		waiting = slices.DeleteFunc(waiting, func(node string) bool {
			erased, err := l.hasErased(ctx, node, query)
			if errors.Is(err, nats.ErrNoResponders) {
				absent++
			}
			return erased
		})
		if len(waiting) == 0 {
			return nil
		}
		if absent == len(waiting) {
			break
		}
	}
	return fmt.Errorf("these nodes are down or behind, and may still have old records: %s", strings.Join(waiting, ", "))
}

func (l *replicaLog) hasErased(ctx context.Context, node string, query eraseQuery) (bool, error) {
	if node == l.replica.membership.Node {
		return l.replica.finishErase(l.member, query), nil
	}
	answer, err := ask(ctx, l.member.client, erasedPrefix+PeerID(node), query)
	return answer.Erased, err
}

func (r *Replica) answerEraseQuery(m *member, request *nats.Msg) {
	var query eraseQuery
	erased := false
	if err := json.Unmarshal(request.Data, &query); err == nil {
		erased = r.finishErase(m, query)
	}
	if erased {
		// A follower's index has the purged messages' checksums. The leader's journal wipes its own.
		erased = r.dropIndex(query.Stream) == nil
	}
	_ = request.Respond(fmt.Appendf(nil, `{"erased":%t}`, erased)) // the leader asks again
}

// finishErase deletes what was set aside of a stream, once the copy that replaces it is whole and purged.
// It reports whether the purged records are gone from this node.
func (r *Replica) finishErase(m *member, query eraseQuery) bool {
	if c := r.health.conditionOf(query.Stream); c == Rebuilding || c == Damaged || !m.hasPurged(query) {
		return false
	}
	return r.DropSetAside(func(stream string) bool { return stream == query.Stream }) == nil
}

func (m *member) hasPurged(query eraseQuery) bool {
	found, err := m.stream(query.Stream)
	if err != nil || found.State.FirstSeq < query.Floor {
		return false
	}
	if found.Cluster == nil || found.Cluster.RaftGroup == "" || found.Config.Replicas == 1 {
		return true
	}
	groups := m.server.Raftz(&server.RaftzOptions{AccountFilter: account, GroupFilter: found.Cluster.RaftGroup})
	group, running := (*groups)[account][found.Cluster.RaftGroup]
	return running && group.WAL.Bytes <= raftLogSize+raftSlack
}
