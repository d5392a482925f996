package admin

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sluicemq/sluice/gateway/cluster"
	"github.com/sluicemq/sluice/internal/api"
)

const clusterChangeTimeout = time.Minute

type nodeInput struct {
	Name string `path:"name" maxLength:"255"`
}

func (s *Server) registerCluster(routes huma.API) {
	show(routes, "get-cluster", "/cluster", "Show the nodes, the leaders and the replicas' lag", func(c *call, _ *struct{}) (api.Cluster, error) {
		return c.cluster()
	})
	manage(routes, huma.Operation{
		OperationID: "remove-node", Method: http.MethodDelete, Path: "/cluster/nodes/{name}", Summary: "Take a node out of the cluster",
		Description: "Its replicas are built again on the other nodes.",
	}, func(c *call, in *nodeInput) (*struct{}, error) {
		err := c.changeCluster(in.Name, func(ctx context.Context) error { return c.hub.Cluster.Remove(ctx, in.Name) })
		if err == nil {
			s.record(c, "remove", "", "node "+in.Name, "")
		}
		return nil, err
	})
	manage(routes, huma.Operation{
		OperationID: "move-vhost", Method: http.MethodPost, Path: "/cluster/move", Summary: "Have another node serve a virtual host",
		Description: "The virtual host's clients have to connect again. A node that is down, or whose storage has a fault, is refused. No other virtual host is moved in its place.",
	}, func(c *call, in *answer[api.Move]) (*struct{}, error) {
		vhost, node := in.Body.VHost, in.Body.Node
		if err := c.needHost(vhost); err != nil {
			return nil, err
		}
		err := c.changeCluster(node, func(ctx context.Context) error { return c.hub.Cluster.Move(ctx, vhost, node) })
		if err == nil {
			s.record(c, "move", vhost, "node "+node, "")
		}
		return nil, err
	})
}

func (c *call) cluster() (api.Cluster, error) {
	if c.hub.Cluster == nil {
		return api.Cluster{}, Refuse(http.StatusNotFound, "this hub is a single node: its configuration has no cluster section")
	}
	return c.hub.clusterView(), nil
}

// changeCluster runs a change that concerns the named node.
func (c *call) changeCluster(node string, change func(context.Context) error) error {
	view, err := c.cluster()
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(view.Nodes, func(n api.ClusterNode) bool { return n.Name == node }) {
		return Refuse(http.StatusNotFound, "the cluster has no node %q", node)
	}
	ctx, cancel := context.WithTimeout(c.request.Context(), clusterChangeTimeout)
	defer cancel()
	switch err := change(ctx); {
	case err == nil:
		return nil
	case ctx.Err() != nil || c.hub.Cluster.Ready() != nil:
		return Refuse(http.StatusServiceUnavailable, "%v", err)
	default:
		return Refuse(http.StatusConflict, "%v", err)
	}
}

// clusterView asks no other node. It is empty on a single one.
func (h *Hub) clusterView() api.Cluster {
	if h.Cluster == nil {
		return api.Cluster{}
	}
	return shownCluster(h.Cluster.Status(context.Background()))
}

func shownCluster(status cluster.Status) api.Cluster {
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

func (s series) addCluster(view api.Cluster) {
	for _, n := range view.Nodes {
		node := s.with("node", n.Name)
		node.add("cluster_node_online", "1 if this node hears from that one.", truth(n.Online))
		node.add("cluster_node_ready", "1 if that node can serve clients.", truth(n.Ready))
		node.add("cluster_node_configuration_differs", "1 if that node's configuration differs from this one's.", truth(len(n.Differs) > 0))
		node.add("cluster_node_storage_failed", "1 while that node's disk fails, is full or has damaged files.", truth(n.Fault != ""))
		node.add("cluster_node_storage_faults_total", "How often that has happened since the node started.", float64(n.Faults))
	}
	for _, v := range view.VHosts {
		s.with("vhost", v.Name).add("cluster_vhost_served", "1 if some node serves the virtual host.", truth(v.Leader != ""))
		for _, r := range v.Replicas {
			replica := s.with("vhost", v.Name, "node", r.Node)
			replica.add("cluster_replica_leader", "1 if that node serves the virtual host.", truth(r.Node == v.Leader))
			replica.add("cluster_replica_current", "1 if the replica keeps up with the leader.", truth(r.Current))
			replica.add("cluster_replica_lag_batches", "How far the replica is behind the leader.", float64(r.Lag))
			replica.add("cluster_replica_damaged", "1 from when the replica is found damaged until it has been rebuilt.", truth(r.Condition == api.Damaged || r.Condition == api.Rebuilding))
		}
	}
}
