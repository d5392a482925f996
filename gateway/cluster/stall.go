package cluster

import (
	"slices"
	"time"
)

// A leader whose disk hangs while it applies a record writes nothing more to Raft's log, so it goes on
// sending heartbeats and nobody replaces it. It cannot step down or stop either, since both wait for
// the same write. So it is cut off: every node closes the routes that it has accepted from a stalled
// node, which closes those that it has accepted itself and makes no new ones until its disk answers.

const stallCheckInterval = 100 * time.Millisecond

func (n *Node) cutOffStalled() {
	if n.replica.Stalled() {
		n.port.CloseRoutes(func(string) bool { return true })
		return
	}
	var stalled []string
	n.mu.Lock()
	for name, r := range n.reports {
		if r.Stalled && r.live() {
			stalled = append(stalled, name)
		}
	}
	n.mu.Unlock()
	if len(stalled) > 0 {
		routes := n.replica.RoutesFrom(stalled)
		n.port.CloseRoutes(func(from string) bool { return slices.Contains(routes, from) })
	}
}
