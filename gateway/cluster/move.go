package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/gateway/internal/peer"
	"github.com/sluicemq/sluice/gateway/internal/replica"
)

const moveMethod peer.Method[moveRequest, moveReply] = "hub.move"

const (
	moveTime = time.Minute
	// fitTime is how long a node has to say whether it can take a virtual host.
	fitTime = checkTime + time.Second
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

// An invitation tells a node that the lead which it is about to get is an operator's wish.
type invitation struct {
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
		if err = n.moveOnce(ctx, vhost, server, node); ctx.Err() != nil {
			return fmt.Errorf("node %s has not caught up with virtual host %q, or checked its replica, yet; try again later", node, vhost)
		} else if err != nil {
			return err
		}
	}
}

// mayMove goes by the reports, which can be some seconds old.
func (n *Node) mayMove(vhost, node string) error {
	pin, named := n.wanted()[vhost]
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
	asking, cancel := context.WithTimeout(ctx, fitTime)
	defer cancel()
	reply, err := moveMethod.Call(asking, n.network, node, move)
	if broker.CodeOf(err) == broker.Unavailable {
		return fmt.Errorf("node %s is down, or node %s cannot reach it", node, n.Name())
	} else if err != nil || reply.Checking {
		return err
	}
	if _, err = moveMethod.Call(ctx, n.network, server, move); err != nil {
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
	t := n.tenures[move.VHost]
	needsReplica := t != nil && t.serving && !n.keeps(move.To, move.VHost) && !n.survey.Journals[move.VHost].Changing
	if t != nil && slices.Contains(n.candidates(move.VHost), move.To) {
		t.ask(move.To)
	}
	n.mu.Unlock()
	if needsReplica {
		return moveReply{}, n.bringReplica(n.running, move.VHost, move.To)
	}
	return moveReply{}, nil
}

func (n *Node) acceptMove(move moveRequest) (moveReply, error) {
	if !n.checkReplicas() {
		return moveReply{Checking: true}, nil
	}
	_, trouble := n.replica.Trouble()
	if err := trouble(); err != nil {
		return moveReply{}, errors.New("node " + n.Name() + " cannot take a virtual host: " + (&fault{cause: err}).detail())
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.invited[move.VHost] = invitation{move.From, time.Now().Add(steadyTime)}
	return moveReply{}, n.mayMove(move.VHost, n.Name())
}

// takeInvitation returns the node from which an operator has just moved a virtual host here, or nothing.
func (n *Node) takeInvitation(vhost string) string {
	invited := n.invited[vhost]
	delete(n.invited, vhost)
	if time.Now().After(invited.until) {
		return ""
	}
	return invited.from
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
