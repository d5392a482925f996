package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sluicemq/sluice/gateway/internal/peer"
	"github.com/sluicemq/sluice/gateway/internal/replica"
	"github.com/sluicemq/sluice/internal/clock"
)

// Remove takes a node out of the cluster. What it serves moves first, and its
// replicas are rebuilt on nodes that have none, now or when such a node joins.
func (n *Node) Remove(ctx context.Context, node string) error {
	n.mu.Lock()
	members, staying := n.memberNames(), 0
	for _, name := range members {
		if n.votes(name) && name != node {
			staying++
		}
	}
	up := n.votes(node)
	n.mu.Unlock()
	switch left := len(members) - 1; {
	case !slices.Contains(members, node) && !slices.Contains(members, replica.PeerID(node)):
		return fmt.Errorf("%w called %q", errNoSuchNode, node)
	case node == n.Name():
		return fmt.Errorf("node %s cannot remove itself; ask another node", node)
	case left < 2 || up && left < 3:
		return fmt.Errorf("that would leave %d nodes, which cannot outlast the loss of one; add a node first", left)
	case staying <= left/2:
		return fmt.Errorf("only %d of the other %d nodes are up, which is no majority; start them first", staying, left)
	}
	if up {
		if _, err := leaveMethod.Call(ctx, n.network, node, struct{}{}); err != nil {
			return fmt.Errorf("node %s has not handed its virtual hosts over: %w", node, err)
		}
	}
	if err := n.replica.Remove(ctx, node); err != nil {
		return fmt.Errorf("remove node %s: %w", node, err)
	}
	n.log.Info("removed a node from the cluster", "node", node)
	ctx, cancel := context.WithTimeout(ctx, reportLife)
	defer cancel()
	for listed := true; listed && clock.Sleep(ctx, pollInterval); {
		n.mu.Lock()
		listed = slices.Contains(n.memberNames(), node)
		n.mu.Unlock()
	}
	return nil
}

// errNoSuchNode is what Remove gives for a name that is not a member's.
var errNoSuchNode = errors.New("the cluster has no node")

const leaveMethod peer.Method[struct{}, struct{}] = "hub.leave"

// serveLeave hands everything over. If the removal that should follow does not, the node serves again.
func (n *Node) serveLeave(struct{}) (struct{}, error) {
	n.update(func() { n.leaving = time.Now().Add(settleTime) })
	n.handOverAll(n.running)
	return struct{}{}, nil
}
