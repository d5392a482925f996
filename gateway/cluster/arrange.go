package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/gateway/internal/peer"
	"github.com/sluicemq/sluice/gateway/internal/replica"
	"github.com/sluicemq/sluice/internal/clock"
)

// steadyTime is how long a node must have been up, and a virtual host in place,
// before clients are disturbed for the sake of balance.
const steadyTime = 15 * time.Second

// replicaCount returns how many replicas a journal can have now, or 0 if it is too early to make one.
func (n *Node) replicaCount() int {
	up := len(n.voters())
	// Any node of a new cluster may hold a backup, so all must have been heard.
	if up < 2 || n.survey.Coordinator == "" || n.plan.VHosts == nil && !n.hearsAll() {
		return 0
	}
	// JetStream can count on a member that is down, if it has ever known it.
	return min(n.settings.replicas(), max(up, len(n.members)))
}

// hearsAll cannot go by Raft alone, whose size falls to two while a new cluster's first leader adds the others.
func (n *Node) hearsAll() bool {
	for _, a := range n.admitters {
		if !n.votes(a.Node) {
			return false
		}
	}
	return len(n.voters()) >= max(n.survey.Size, len(n.members))
}

// makeJournals creates those that the plan needs and the cluster lacks.
func (n *Node) makeJournals() {
	n.mu.Lock()
	replicas, up, seeding := n.replicaCount(), len(n.voters()), n.seeding
	homes := n.homes()
	n.mu.Unlock()
	if replicas == 0 {
		return
	}
	if seeding {
		n.seed(min(replicas, up))
		return
	}
	for _, vhost := range slices.Sorted(maps.Keys(homes)) {
		exists, err := n.replica.Exists(n.running, vhost)
		if err == nil && !exists {
			if err = n.replica.Create(n.running, vhost, replicas, homes[vhost]); err != nil && up < replicas {
				err = n.replica.Create(n.running, vhost, up, homes[vhost])
			}
		}
		if err != nil {
			n.log.Debug("cannot make a journal yet", "vhost", vhost, "error", err)
			return
		}
	}
}

// homes returns the virtual hosts that may have no journal, each with the node that has least to do.
func (n *Node) homes() map[string]string {
	for _, r := range n.reports {
		if r.Seeding && r.live() || n.draining {
			return nil
		}
	}
	homes, load, nodes := map[string]string{}, n.load(), n.voters()
	for _, vhost := range n.unserved() {
		if len(nodes) == 0 {
			break
		}
		home := slices.MinFunc(nodes, func(a, b string) int { return load[a] - load[b] })
		load[home]++
		if _, exists := n.survey.Journals[vhost]; !exists {
			homes[vhost] = cmp.Or(n.wanted()[vhost], home)
		}
	}
	return homes
}

func (n *Node) seed(replicas int) {
	switch err := n.replica.Seed(n.running, broker.DefaultHost, replicas); {
	case err == nil:
		n.log.Info("the cluster holds the restored backup")
		n.update(func() { n.seeding = false })
	case errors.Is(err, replica.ErrClusterInUse):
		n.stop(err)
	case n.running.Err() == nil:
		n.log.Warn("the restored backup is not in the cluster yet", "cause", err)
		clock.Sleep(n.running, time.Second)
	}
}

// arrange takes the journals that this node leads one step towards where they should be.
func (n *Node) arrange() {
	n.mu.Lock()
	step := n.nextStep()
	n.mu.Unlock()
	if step == nil {
		return
	}
	if err := step(); err != nil {
		n.log.Debug("cannot rearrange a journal yet", "error", err)
	}
}

func (n *Node) nextStep() func() error {
	if n.declines() {
		return nil
	}
	replicas := min(n.settings.replicas(), len(n.voters()))
	for vhost, j := range n.survey.Journals {
		pin, named := n.wanted()[vhost]
		switch t := n.tenures[vhost]; {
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
		case !n.keeps(pin, vhost):
			return func() error { return n.bringReplica(n.running, vhost, pin) }
		case slices.Contains(n.candidates(vhost), pin) && time.Since(n.passed[vhost]) > steadyTime:
			n.passed[vhost] = time.Now() // in case it cannot serve, and hands the virtual host back
			t.ask(pin)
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
		if (excess(node) > excess(n.Name()) || excess(node) == excess(n.Name()) && node < n.Name()) && n.hasSpare(node) {
			return nil
		}
	}
	if n.problem() != nil {
		return nil
	}
	for _, node := range slices.Sorted(maps.Keys(n.view.nodes)) {
		if load[node]+2 > load[n.Name()] || unmoved[node]+2 > unmoved[n.Name()] || !n.view.nodes[node].ready || n.reports[node].Uptime < steadyTime {
			continue
		}
		// The default virtual host sorts first, and is moved last.
		for _, vhost := range slices.Backward(slices.Sorted(maps.Keys(n.tenures))) {
			switch t := n.tenures[vhost]; {
			case !t.serving || n.wanted()[vhost] != "" || t.movedFrom != "" || time.Since(t.since) < steadyTime:
			case n.survey.Journals[vhost].Changing:
				return nil
			case !n.keeps(node, vhost):
				return func() error { return n.bringReplica(n.running, vhost, node) }
			case slices.Contains(n.candidates(vhost), node):
				t.ask(node)
				return nil
			}
		}
	}
	return nil
}

// hasSpare reports whether a node serves a virtual host that is free to move.
func (n *Node) hasSpare(node string) bool {
	for vhost, c := range n.reports[node].Serves {
		if n.wanted()[vhost] == "" && c.MovedFrom == "" {
			return true
		}
	}
	return false
}

// bringReplica gives a node the replica of the follower that is furthest behind.
func (n *Node) bringReplica(ctx context.Context, vhost, node string) error {
	n.mu.Lock()
	followers := n.survey.Journals[vhost].Followers
	n.mu.Unlock()
	if len(followers) == 0 {
		return errDeposed
	}
	from := slices.MaxFunc(followers, func(a, b replica.Follower) int { return cmp.Compare(a.Silent, b.Silent) })
	n.log.Info("moving a replica", "vhost", vhost, "from", from.Node, "to", node)
	return n.replica.MoveReplica(ctx, vhost, from.Node, node)
}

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
	for listed := true; listed && clock.Sleep(ctx, surveyInterval); {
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
	n.update(func() { n.leaving = time.Now().Add(steadyTime) })
	n.passAll(n.running)
	return struct{}{}, nil
}
