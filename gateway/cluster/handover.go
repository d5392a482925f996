package cluster

import (
	"context"
	"maps"
	"slices"
	"time"
)

// Drain makes the node not ready, and keeps it from taking anything over.
func (n *Node) Drain() { n.update(func() { n.draining = true }) }

// HandOver drains the node, and passes its virtual hosts on to others. It returns once
// they serve them, or cannot be expected to.
func (n *Node) HandOver(ctx context.Context) {
	n.Drain()
	n.handOverAll(ctx)
}

// unfit reports whether the node's storage has a fault, or does not answer.
func (n *Node) unfit() bool { return n.fault != nil || n.stalled }

// refusesAllLeads reports whether the node passes on any lead that it is given.
func (n *Node) refusesAllLeads() bool { return n.draining || n.unfit() || time.Now().Before(n.leaving) }

func (n *Node) handOverAll(ctx context.Context) {
	n.mu.Lock()
	held := slices.Collect(maps.Values(n.leaderships))
	n.mu.Unlock()
	for _, t := range held {
		t.requestHandOver("")
	}
	for _, t := range held {
		select {
		case <-t.over:
		case <-ctx.Done():
		}
	}
	// The election may need this node's vote.
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	n.until(ctx, func() bool {
		return !n.othersCanServe() || !slices.ContainsFunc(held, func(t *leadership) bool { return n.view.servers[t.vhost] == "" })
	})
}

func (n *Node) othersCanServe() bool {
	staying := 0
	for _, node := range n.view.nodes {
		if !node.draining {
			staying++
		}
	}
	return staying > n.state.Size/2
}
