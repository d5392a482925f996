package cluster

import (
	"context"

	"github.com/sluicemq/sluice/core/journal"
)

// Keepers returns a node for each virtual host that has a journal, whether or not anybody
// serves it: its leader if that is known here, or else one whose replica is the longest.
func (n *Node) Keepers() map[string]string {
	n.mu.Lock()
	defer n.mu.Unlock()
	keepers, longest := map[string]string{}, map[string]uint64{}
	for name, r := range n.reports {
		for vhost, last := range r.Holds {
			if r.live() && (keepers[vhost] == "" || last > longest[vhost]) {
				keepers[vhost], longest[vhost] = name, last
			}
		}
	}
	for vhost, j := range n.survey.Journals {
		if r := n.reports[j.Leader]; r != nil && r.live() {
			keepers[vhost] = j.Leader
		}
	}
	return keepers
}

// ReadKept opens this node's replica of a virtual host that nobody serves. Do not write to it.
func (n *Node) ReadKept(ctx context.Context, vhost string) (journal.Log, error) {
	return n.replica.Log(ctx, vhost, 0)
}
