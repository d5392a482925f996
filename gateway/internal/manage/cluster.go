package manage

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sluicemq/sluice/gateway/cluster"
	"github.com/sluicemq/sluice/internal/api"
)

const clusterChangeTimeout = time.Minute

var errSingleNode = errorf(NotFound, "this hub is a single node: its configuration has no cluster section")

// Cluster returns the nodes, the leaders and the replicas' lag, as this node sees them.
func (o *Operator) Cluster() (api.Cluster, error) {
	if err := o.needMonitor(); err != nil {
		return api.Cluster{}, err
	}
	if o.hub.Cluster == nil {
		return api.Cluster{}, errSingleNode
	}
	return o.hub.ClusterView(), nil
}

// RemoveNode takes a node out of the cluster.
func (o *Operator) RemoveNode(ctx context.Context, node string) error {
	err := o.changeCluster(ctx, "", node, func(ctx context.Context) error { return o.hub.Cluster.Remove(ctx, node) })
	if err == nil {
		o.recordChange("remove", "", "node "+node, "")
	}
	return err
}

// MoveVHost has another node serve a virtual host. It may be called on any node.
func (o *Operator) MoveVHost(ctx context.Context, vhost, node string) error {
	err := o.changeCluster(ctx, vhost, node, func(ctx context.Context) error { return o.hub.Cluster.Move(ctx, vhost, node) })
	if err == nil {
		o.recordChange("move", vhost, "node "+node, "")
	}
	return err
}

// changeCluster runs a change that concerns a node, and a virtual host unless that is "".
func (o *Operator) changeCluster(ctx context.Context, vhost, node string, change func(context.Context) error) error {
	if err := cmp.Or(o.needAdmin(), o.hub.checkVHost(vhost)); err != nil {
		return err
	}
	view, err := o.Cluster()
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(view.Nodes, func(n api.ClusterNode) bool { return n.Name == node }) {
		return errorf(NotFound, "the cluster has no node %q", node)
	}
	ctx, cancel := context.WithTimeout(ctx, clusterChangeTimeout)
	defer cancel()
	err = change(ctx)
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil || o.hub.Cluster.Ready() != nil:
		return errorf(Unavailable, "%v", err)
	}
	return errorf(Conflict, "%v", err)
}

// ClusterView asks no other node. It is empty on a single one.
func (h *Hub) ClusterView() api.Cluster {
	if h.Cluster == nil {
		return api.Cluster{}
	}
	return describeCluster(h.Cluster.Status(context.Background()))
}

func describeCluster(status cluster.Status) api.Cluster {
	view := api.Cluster{Node: status.Node, Nodes: []api.ClusterNode{}, VHosts: []api.ClusterVHost{}, Problems: []string{}}
	note := func(format string, args ...any) {
		if len(view.Problems) < maxProblems {
			view.Problems = append(view.Problems, fmt.Sprintf(format, args...))
		}
	}
	absent := map[string]bool{}
	for _, m := range status.Members {
		node := api.ClusterNode{
			Name: m.Name, Address: m.Address, Version: m.Version, Online: m.Online, Ready: m.Online && m.Ready, Differs: append([]string{}, m.Differs...), Faults: m.Faults,
		}
		if m.Unfit {
			node.Fault = m.Problem
		}
		view.Nodes, absent[m.Name] = append(view.Nodes, node), !m.Online || m.Unfit
		switch {
		case !m.Online:
			note("node %s is down, or node %s cannot reach it", m.Name, status.Node)
		case !m.Ready:
			note("node %s is not ready: %s", m.Name, m.Problem)
		case m.Behind:
			note("node %s has yet to catch up with the list of the cluster's members and journals", m.Name)
		case m.Cramped:
			note("the volume of node %s is nearly full, so senders are refused whenever it is needed for a majority", m.Name)
		}
		if len(m.Differs) > 0 {
			note("the configurations of nodes %s and %s differ in %s", status.Node, m.Name, strings.Join(m.Differs, ", "))
		}
	}
	for _, p := range status.VHosts {
		vhost := api.ClusterVHost{Name: p.Name, Leader: p.Leader, Replicas: []api.Replica{}}
		if p.Leader == "" {
			note("no node serves the virtual host %q", p.Name)
		} else if len(p.Replicas) < cluster.SafeReplicas {
			note("the virtual host %q has only %d replicas, and would not outlast the loss of one; a third node must join or catch up", p.Name, len(p.Replicas))
		}
		for _, r := range p.Replicas {
			vhost.Replicas = append(vhost.Replicas, api.Replica{Node: r.Node, Current: r.Current, Lag: r.Lag, Condition: string(r.Condition)})
			switch {
			case p.Leader == "" || absent[r.Node]:
			case !r.Current:
				note("node %s has yet to catch up with the virtual host %q", r.Node, p.Name)
			case r.Condition != "":
				note("node %s has yet to check its replica of the virtual host %q", r.Node, p.Name)
			}
		}
		view.VHosts = append(view.VHosts, vhost)
	}
	if status.Leaderless && len(view.Problems) == 0 {
		note("the nodes are electing the one that keeps the list of members and journals")
	}
	return view
}
