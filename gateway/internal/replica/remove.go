package replica

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/sluicemq/sluice/internal/clock"
)

// removeTime bounds the removal of a node, which may take more than one election.
const removeTime = 45 * time.Second

const retryPause = 250 * time.Millisecond

var errNoMetaLeader = errors.New("the other nodes have yet to elect the one that keeps the list of members")

// Remove takes a node out of the cluster. JetStream rebuilds its replicas on nodes
// that have none, now or when they join.
func (r *Replica) Remove(ctx context.Context, node string) error {
	ctx, cancel := context.WithTimeout(ctx, removeTime)
	defer cancel()
	for asked := false; ; {
		err := r.stepDownMetaLeader(ctx, node)
		if err == nil {
			// An earlier request may have been carried out without an answer.
			err = r.askRemoval(ctx, node)
			if asked && isCode(err, server.JSClusterServerNotMemberErr) {
				return nil
			}
			asked = true
		}
		if !isTemporary(err) || !clock.Sleep(ctx, retryPause) {
			return err
		}
	}
}

// isTemporary reports whether an error is one that an election, or a little time, cures.
func isTemporary(err error) bool {
	return errors.Is(err, errNoMetaLeader) || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, nats.ErrNoResponders) ||
		isCode(err, server.JSClusterServerMemberChangeInflightErr)
}

// stepDownMetaLeader returns nil once some other node is the meta leader. One that removes itself
// may stop its Raft before it has applied the removal, and then runs on unaware.
func (r *Replica) stepDownMetaLeader(ctx context.Context, node string) error {
	s, err := r.State()
	switch {
	case err != nil:
		return err
	case s.MetaLeader == "":
		return errNoMetaLeader
	case s.MetaLeader == node:
		_, err = ask(ctx, r.current.Load().system, server.JSApiLeaderStepDown, server.JSApiLeaderStepdownRequest{})
		if err == nil {
			r.awaitSuccessor(ctx, node)
		}
		return cmp.Or(err, errNoMetaLeader)
	}
	return nil
}

// awaitSuccessor keeps a second request, based on stale state, from making the successor step down too.
func (r *Replica) awaitSuccessor(ctx context.Context, node string) {
	ctx, cancel := context.WithTimeout(ctx, askTime)
	defer cancel()
	for clock.Sleep(ctx, retryPause) {
		if s, err := r.State(); err != nil || s.MetaLeader != node {
			return
		}
	}
}

func (r *Replica) askRemoval(ctx context.Context, node string) error {
	system := r.current.Load().system
	_, err := ask(ctx, system, server.JSApiRemoveServer, server.JSApiMetaServerRemoveRequest{Peer: PeerID(node)})
	if isCode(err, server.JSClusterServerNotMemberErr) {
		_, err = ask(ctx, system, server.JSApiRemoveServer, server.JSApiMetaServerRemoveRequest{Peer: node})
	}
	return err
}
