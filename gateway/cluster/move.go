package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sluicemq/sluice/core/refusal"
	"github.com/sluicemq/sluice/gateway/internal/peer"
	"github.com/sluicemq/sluice/gateway/internal/replica"
)

const moveMethod peer.Method[moveRequest, moveReply] = "hub.move"

const (
	moveTime = time.Minute
	// acceptTimeout is how long a node has to say whether it can take a virtual host.
	acceptTimeout = checkTime + time.Second
)

// A moveRequest goes first to the node that it names, and then to the one that serves the virtual host.
type moveRequest struct {
	VHost string `json:"vhost"`
	To    string `json:"to"`
	// From is the node that had it before any operator moved it.
	From string `json:"from,omitempty"`
}

type moveReply struct {
	// Checking says that the node has yet to read its replica to the end.
	Checking bool `json:"checking,omitempty"`
}

// A pendingMove tells a node that an operator has asked for the lead that it is about to get.
type pendingMove struct {
	from  string
	until time.Time
}

// Move hands a virtual host over to a node, and returns once that serves it. Its clients have
// to connect again. It stays while that node can serve it, and no other is moved to make up for it.
func (n *Node) Move(ctx context.Context, vhost, node string) error {
	ctx, cancel := context.WithTimeout(ctx, moveTime)
	defer cancel()
	for {
		n.mu.Lock()
		err := n.mayMove(vhost, node)
		n.mu.Unlock()
		if err != nil {
			return err
		}
		server, err := n.Await(ctx, vhost)
		if err != nil || server == node {
			return err
		}
		err = n.moveOnce(ctx, vhost, server, node)
		if ctx.Err() != nil {
			return fmt.Errorf("node %s has not caught up with virtual host %q, or checked its replica, yet; try again later", node, vhost)
		} else if err != nil {
			return err
		}
	}
}

// mayMove returns why a node cannot take a virtual host, judging by reports that can be some seconds old.
func (n *Node) mayMove(vhost, node string) error {
	pin, named := n.plannedVHosts()[vhost]
	target, up := n.view.nodes[node]
	switch {
	case !named:
		return fmt.Errorf("there is no virtual host %q", vhost)
	case !up:
		return fmt.Errorf("node %s is down, or node %s cannot reach it", node, n.Name())
	case target.outdated:
		return fmt.Errorf("node %s lacks the cluster's definitions; sluice cluster has the cause", node)
	case target.draining:
		return fmt.Errorf("node %s cannot take a virtual host: %s", node, cmp.Or(n.reports[node].Problem, "it is being removed"))
	case pin != "" && pin != node:
		return fmt.Errorf("a flow ties virtual host %q to node %s", vhost, pin)
	}
	switch n.reports[node].Copies[vhost].Condition {
	case replica.Rebuilding, replica.Copying:
		return fmt.Errorf("node %s is still copying virtual host %q from the others; try again later", node, vhost)
	}
	return nil
}

// moveOnce asks the node itself whether it is fit, before any client is disturbed.
func (n *Node) moveOnce(ctx context.Context, vhost, server, node string) error {
	n.mu.Lock()
	move := moveRequest{vhost, node, cmp.Or(n.reports[server].Serves[vhost].MovedFrom, server)}
	n.mu.Unlock()
	asking, cancel := context.WithTimeout(ctx, acceptTimeout)
	defer cancel()
	reply, err := moveMethod.Call(asking, n.network, node, move)
	if refusal.CodeOf(err) == refusal.Unavailable {
		return fmt.Errorf("node %s is down, or node %s cannot reach it", node, n.Name())
	} else if err != nil || reply.Checking {
		return err
	}
	_, err = moveMethod.Call(ctx, n.network, server, move)
	if err != nil {
		return err
	}
	wait, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	n.until(wait, func() bool { return n.view.servers[vhost] != server })
	return nil
}

// serveMove takes the next step of a move.
func (n *Node) serveMove(move moveRequest) (moveReply, error) {
	if move.To == n.Name() {
		return n.acceptMove(move)
	}
	n.mu.Lock()
	t := n.leaderships[move.VHost]
	needsReplica := t != nil && t.serving && !n.hasReplica(move.To, move.VHost) && !n.state.Journals[move.VHost].Changing
	if t != nil && slices.Contains(n.candidates(move.VHost), move.To) {
		t.requestHandOver(move.To)
	}
	n.mu.Unlock()
	if needsReplica {
		return moveReply{}, n.moveReplicaTo(n.running, move.VHost, move.To)
	}
	return moveReply{}, nil
}

func (n *Node) acceptMove(move moveRequest) (moveReply, error) {
	checked := n.checkReplicas()
	if !checked {
		return moveReply{Checking: true}, nil
	}
	_, faultCause := n.replica.Fault()
	if err := faultCause(); err != nil {
		return moveReply{}, errors.New("node " + n.Name() + " cannot take a virtual host: " + (&fault{cause: err}).detail())
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.pendingMoves[move.VHost] = pendingMove{move.From, time.Now().Add(settleTime)}
	return moveReply{}, n.mayMove(move.VHost, n.Name())
}

// takePendingMove returns the node from which an operator has just moved a virtual host here, or nothing.
func (n *Node) takePendingMove(vhost string) string {
	pendingMoves := n.pendingMoves[vhost]
	delete(n.pendingMoves, vhost)
	if time.Now().After(pendingMoves.until) {
		return ""
	}
	return pendingMoves.from
}

// loadWithoutMoves counts a virtual host that an operator has moved for the node that it came from.
func (n *Node) loadWithoutMoves() map[string]int {
	load := n.load()
	for vhost, server := range n.view.servers {
		if from := n.reports[server].Serves[vhost].MovedFrom; from != "" {
			load[server]--
			load[from]++
		}
	}
	return load
}
