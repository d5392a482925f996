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

var errNoCoordinator = errors.New("the other nodes have yet to elect a coordinator")

// Remove takes a node out of the cluster. JetStream rebuilds its replicas on nodes
// that have none, now or when they join.
func (r *Replica) Remove(ctx context.Context, node string) error {
	ctx, cancel := context.WithTimeout(ctx, removeTime)
	defer cancel()
	for asked := false; ; {
		err := r.depose(ctx, node)
		if err == nil {
			// An earlier request may have been carried out without an answer.
			if err = r.askRemoval(ctx, node); asked && isCode(err, server.JSClusterServerNotMemberErr) {
				return nil
			}
			asked = true
		}
		if !passes(err) || !clock.Sleep(ctx, retryPause) {
			return err
		}
	}
}

// passes reports whether an error is one that an election, or a little time, cures.
func passes(err error) bool {
	return errors.Is(err, errNoCoordinator) || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, nats.ErrNoResponders) ||
		isCode(err, server.JSClusterServerMemberChangeInflightErr)
}

// depose returns nil once some other node is the coordinator. One that removes itself
// may stop its Raft before it has applied the removal, and then runs on unaware.
func (r *Replica) depose(ctx context.Context, node string) error {
	s, err := r.Survey()
	switch {
	case err != nil:
		return err
	case s.Coordinator == "":
		return errNoCoordinator
	case s.Coordinator == node:
		_, err = ask(ctx, r.current.Load().system, server.JSApiLeaderStepDown, server.JSApiLeaderStepdownRequest{})
		if err == nil {
			r.awaitSuccessor(ctx, node)
		}
		return cmp.Or(err, errNoCoordinator)
	}
	return nil
}

// awaitSuccessor keeps a second request, made on old news, from deposing the successor.
func (r *Replica) awaitSuccessor(ctx context.Context, node string) {
	ctx, cancel := context.WithTimeout(ctx, askTime)
	defer cancel()
	for clock.Sleep(ctx, retryPause) {
		if s, err := r.Survey(); err != nil || s.Coordinator != node {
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
