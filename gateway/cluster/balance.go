package cluster

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/sluicemq/sluice/gateway/internal/replica"
)

// settleTime is how long a node must have been up, and a virtual host in place,
// before clients are disturbed for the sake of balance.
const settleTime = 15 * time.Second

// rebalance takes the journals that this node leads one step towards where they should be.
func (n *Node) rebalance() {
	n.mu.Lock()
	step := n.nextRebalanceStep()
	n.mu.Unlock()
	if step == nil {
		return
	}
	if err := step(); err != nil {
		n.log.Debug("cannot rearrange a journal yet", "error", err)
	}
}

func (n *Node) nextRebalanceStep() func() error {
	if n.refusesAllLeads() {
		return nil
	}
	replicas := min(n.settings.replicas(), len(n.voters()))
	for vhost, j := range n.state.Journals {
		pin, named := n.plannedVHosts()[vhost]
		switch t := n.leaderships[vhost]; {
		case j.Leader != n.Name() || j.Loading || j.Changing:
		case j.Replicas < replicas:
			return func() error { return n.replica.Resize(n.running, vhost, replicas) }
		case !named:
			// The files disagree, and only another node can serve it.
			for _, node := range n.candidates(vhost) {
				if n.plan.VHosts != nil && n.plan.Revision >= n.reports[node].Revision && slices.Contains(n.reports[node].Lacks, vhost) {
					return func() error { return n.replica.PassLead(n.running, vhost, node) }
				}
			}
		case t == nil || !t.serving || pin == n.Name() || !n.votes(pin):
		case !n.hasReplica(pin, vhost):
			return func() error { return n.moveReplicaTo(n.running, vhost, pin) }
		case slices.Contains(n.candidates(vhost), pin) && time.Since(n.lastTransfer[vhost]) > settleTime:
			n.lastTransfer[vhost] = time.Now() // in case it cannot serve, and hands the virtual host back
			t.requestHandOver(pin)
		}
	}
	return n.balance()
}

// balance hands one virtual host on, if this node has the most and another has two fewer.
// An imbalance that an operator has made is left alone.
func (n *Node) balance() func() error {
	load, unmoved := n.load(), n.loadWithoutMoves()
	excess := func(node string) int { return min(load[node], unmoved[node]) }
	for node := range n.view.nodes {
		if (excess(node) > excess(n.Name()) || excess(node) == excess(n.Name()) && node < n.Name()) && n.hasMovableVHost(node) {
			return nil
		}
	}
	if n.problem() != nil {
		return nil
	}
	for _, node := range slices.Sorted(maps.Keys(n.view.nodes)) {
		if load[node]+2 > load[n.Name()] || unmoved[node]+2 > unmoved[n.Name()] || !n.view.nodes[node].ready || n.reports[node].Uptime < settleTime {
			continue
		}
		// The default virtual host sorts first, and is moved last.
		for _, vhost := range slices.Backward(slices.Sorted(maps.Keys(n.leaderships))) {
			switch t := n.leaderships[vhost]; {
			case !t.serving || n.plannedVHosts()[vhost] != "" || t.movedFrom != "" || time.Since(t.since) < settleTime:
			case n.state.Journals[vhost].Changing:
				return nil
			case !n.hasReplica(node, vhost):
				return func() error { return n.moveReplicaTo(n.running, vhost, node) }
			case slices.Contains(n.candidates(vhost), node):
				t.requestHandOver(node)
				return nil
			}
		}
	}
	return nil
}

// hasMovableVHost reports whether a node serves a virtual host that is free to move.
func (n *Node) hasMovableVHost(node string) bool {
	for vhost, c := range n.reports[node].Serves {
		if n.plannedVHosts()[vhost] == "" && c.MovedFrom == "" {
			return true
		}
	}
	return false
}

// moveReplicaTo gives a node the replica of the follower that is furthest behind.
func (n *Node) moveReplicaTo(ctx context.Context, vhost, node string) error {
	n.mu.Lock()
	followers := n.state.Journals[vhost].Followers
	n.mu.Unlock()
	if len(followers) == 0 {
		return errDeposed
	}
	from := slices.MaxFunc(followers, func(a, b replica.Follower) int { return cmp.Compare(a.Silent, b.Silent) })
	n.log.Info("moving a replica", "vhost", vhost, "from", from.Node, "to", node)
	return n.replica.MoveReplica(ctx, vhost, from.Node, node)
}
