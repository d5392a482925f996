package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"time"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/gateway/internal/replica"
	"github.com/sluicemq/sluice/internal/clock"
)

const (
	// steadyTime is how long a node must have been up, and a virtual host in place,
	// before clients are disturbed for the sake of balance.
	steadyTime = 15 * time.Second

	moveService = "hub.move"
)

// replicaCount returns how many replicas a journal can have now, or 0 if it is too early to make one.
func (n *Node) replicaCount() int {
	up := len(n.view.nodes)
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
		if _, up := n.view.nodes[a.Node]; !up {
			return false
		}
	}
	return len(n.view.nodes) >= max(n.survey.Size, len(n.members))
}

// makeJournals creates those that the plan needs and the cluster lacks.
func (n *Node) makeJournals() {
	n.mu.Lock()
	replicas, up, seeding := n.replicaCount(), len(n.view.nodes), n.seeding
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
	homes, load, nodes := map[string]string{}, n.load(), slices.Sorted(maps.Keys(n.view.nodes))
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
	replicas := min(n.settings.replicas(), len(n.view.nodes))
	for vhost, j := range n.survey.Journals {
		pin, named := n.wanted()[vhost]
		_, pinIsUp := n.view.nodes[pin]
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
		case t == nil || !t.serving || pin == n.Name() || !pinIsUp:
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
func (n *Node) balance() func() error {
	load := n.load()
	for node := range n.view.nodes {
		if (load[node] > load[n.Name()] || load[node] == load[n.Name()] && node < n.Name()) && n.hasSpare(node) {
			return nil
		}
	}
	if n.problem() != nil {
		return nil
	}
	for _, node := range slices.Sorted(maps.Keys(n.view.nodes)) {
		if load[node]+2 > load[n.Name()] || !n.view.nodes[node].ready || n.reports[node].Uptime < steadyTime {
			continue
		}
		// The default virtual host sorts first, and is moved last.
		for _, vhost := range slices.Backward(slices.Sorted(maps.Keys(n.tenures))) {
			switch t := n.tenures[vhost]; {
			case !t.serving || n.wanted()[vhost] != "" || time.Since(t.since) < steadyTime:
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
	for vhost := range n.reports[node].Serves {
		if n.wanted()[vhost] == "" {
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

type moveRequest struct {
	VHost string `json:"vhost"`
	To    string `json:"to"`
}

// Move hands a virtual host over to a node, and returns once that serves it. Its clients
// have to connect again. It may move on later, if that leaves the nodes out of balance.
func (n *Node) Move(ctx context.Context, vhost, node string) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	n.mu.Lock()
	pin, named := n.wanted()[vhost]
	target, up := n.view.nodes[node]
	n.mu.Unlock()
	switch {
	case !named:
		return fmt.Errorf("there is no virtual host %q", vhost)
	case target.outdated:
		return fmt.Errorf("node %s lacks the cluster's definitions; sluice cluster has the cause", node)
	case !up || target.draining:
		return fmt.Errorf("no node called %q is up", node)
	case pin != "" && pin != node:
		return fmt.Errorf("a flow ties virtual host %q to node %s", vhost, pin)
	}
	for {
		server, err := n.Await(ctx, vhost)
		if err != nil || server == node {
			return err
		}
		if _, err = Call[struct{}](ctx, n, server, moveService, moveRequest{vhost, node}); err != nil {
			return err
		}
		wait, cancel := context.WithTimeout(ctx, time.Second)
		n.until(wait, func() bool { return n.view.servers[vhost] != server })
		if cancel(); ctx.Err() != nil {
			return fmt.Errorf("node %s has not caught up with virtual host %q yet; try again later", node, vhost)
		}
	}
}

// serveMove takes the next step of a move.
func (n *Node) serveMove(conn net.Conn) {
	Answer(conn, func(move moveRequest) (struct{}, error) {
		n.mu.Lock()
		t := n.tenures[move.VHost]
		needsReplica := t != nil && t.serving && !n.keeps(move.To, move.VHost) && !n.survey.Journals[move.VHost].Changing
		if t != nil && slices.Contains(n.candidates(move.VHost), move.To) {
			t.ask(move.To)
		}
		n.mu.Unlock()
		if needsReplica {
			return struct{}{}, n.bringReplica(n.running, move.VHost, move.To)
		}
		return struct{}{}, nil
	})
}

// Remove takes a node out of the cluster. What it serves moves first, and its
// replicas are rebuilt on nodes that have none, now or when such a node joins.
func (n *Node) Remove(ctx context.Context, node string) error {
	n.mu.Lock()
	members, staying := n.memberNames(), 0
	for _, name := range members {
		if _, up := n.view.nodes[name]; up && name != node {
			staying++
		}
	}
	_, up := n.view.nodes[node]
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
		if _, err := Call[struct{}](ctx, n, node, leaveService, struct{}{}); err != nil {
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

const leaveService = "hub.leave"

// serveLeave hands everything over. If the removal that should follow does not, the node serves again.
func (n *Node) serveLeave(conn net.Conn) {
	Answer(conn, func(struct{}) (struct{}, error) {
		n.update(func() { n.leaving = time.Now().Add(steadyTime) })
		n.passAll(n.running)
		return struct{}{}, nil
	})
}
