package cluster

import (
	"context"
	"time"
)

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
	incomplete := n.survey.Size-len(n.reports) >= SafeReplicas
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
