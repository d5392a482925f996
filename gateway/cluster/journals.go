package cluster

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/naming"
	"github.com/sluicemq/sluice/gateway/internal/replica"
	"github.com/sluicemq/sluice/internal/clock"
)

// replicaCount returns how many replicas a journal can have now, or 0 if it is too early to make one.
func (n *Node) replicaCount() int {
	up := len(n.voters())
	// Any node of a new cluster may hold a backup, so all must have been heard.
	if up < 2 || n.state.MetaLeader == "" || n.plan.VHosts == nil && !n.allNodesUp() {
		return 0
	}
	// JetStream can count on a member that is down, if it has ever known it.
	return min(n.settings.replicas(), max(up, len(n.members)))
}

// allNodesUp reports whether every member's storage runs. Raft's size is not enough to tell: it falls to two
// while a new cluster's first leader adds the others.
func (n *Node) allNodesUp() bool {
	for _, a := range n.admitReplies {
		if !n.votes(a.Node) {
			return false
		}
	}
	return len(n.voters()) >= max(n.state.Size, len(n.members))
}

// makeJournals creates those that the plan needs and the cluster lacks.
func (n *Node) makeJournals() {
	n.mu.Lock()
	replicas, up, seeding := n.replicaCount(), len(n.voters()), n.seeding
	missingJournals := n.missingJournals()
	n.mu.Unlock()
	if replicas == 0 {
		return
	}
	if seeding {
		n.seed(min(replicas, up))
		return
	}
	for _, vhost := range slices.Sorted(maps.Keys(missingJournals)) {
		exists, err := n.replica.Exists(n.running, vhost)
		if err == nil && !exists {
			err = n.replica.Create(n.running, vhost, replicas, missingJournals[vhost])
			if err != nil && up < replicas {
				err = n.replica.Create(n.running, vhost, up, missingJournals[vhost])
			}
		}
		if err != nil {
			n.log.Debug("cannot make a journal yet", "vhost", vhost, "error", err)
			return
		}
	}
}

// missingJournals returns the virtual hosts that may have no journal, each with the node that has least to do.
func (n *Node) missingJournals() map[string]string {
	for _, r := range n.reports {
		if r.Seeding && r.live() || n.draining {
			return nil
		}
	}
	missingJournals, load, nodes := map[string]string{}, n.load(), n.voters()
	for _, vhost := range n.unserved() {
		if len(nodes) == 0 {
			break
		}
		home := slices.MinFunc(nodes, func(a, b string) int { return load[a] - load[b] })
		load[home]++
		if _, exists := n.state.Journals[vhost]; !exists {
			missingJournals[vhost] = cmp.Or(n.plannedVHosts()[vhost], home)
		}
	}
	return missingJournals
}

func (n *Node) seed(replicas int) {
	switch err := n.replica.Seed(n.running, naming.DefaultHost, replicas); {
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

// HasJournal reports whether the cluster keeps a journal for a virtual host, as it does for one that has been removed.
// The nodes' reports answer, unless they may be behind.
func (n *Node) HasJournal(ctx context.Context, vhost string) (bool, error) {
	n.mu.Lock()
	held := false
	for _, r := range n.reports {
		_, holds := r.Holds[vhost]
		held = held || holds
	}
	// The nodes that have yet to report may have all its replicas.
	incomplete := n.state.Size-len(n.reports) >= SafeReplicas
	recent := time.Since(n.planned) < reportLife
	n.mu.Unlock()
	if held || !incomplete && !recent {
		return held, nil
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	exists, err := n.replica.Exists(ctx, vhost)
	if err != nil && !incomplete {
		return false, nil // an election must not turn away the clients of the default virtual host
	}
	return exists, err
}

// ReplicaHolders returns a node for each virtual host that has a journal, whether or not anybody
// serves it: its leader if that is known here, or else one whose replica is the longest.
func (n *Node) ReplicaHolders() map[string]string {
	n.mu.Lock()
	defer n.mu.Unlock()
	holders, longest := map[string]string{}, map[string]uint64{}
	for name, r := range n.reports {
		for vhost, last := range r.Holds {
			if r.live() && (holders[vhost] == "" || last > longest[vhost]) {
				holders[vhost], longest[vhost] = name, last
			}
		}
	}
	for vhost, j := range n.state.Journals {
		if r := n.reports[j.Leader]; r != nil && r.live() {
			holders[vhost] = j.Leader
		}
	}
	return holders
}

// ReadReplica opens this node's replica of a virtual host that nobody serves. Do not write to it.
func (n *Node) ReadReplica(ctx context.Context, vhost string) (journal.Log, error) {
	return n.replica.Log(ctx, vhost, 0)
}
