package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/sluicemq/sluice/internal/api"
)

// Cluster prints the nodes, the virtual hosts' places, and what is wrong.
func (c *Client) Cluster(ctx context.Context) error {
	return callAndPrint(ctx, c, clusterRequest, c.printCluster)
}

var clusterRequest = request{method: http.MethodGet, path: "/cluster", wholeHub: true}

// clusterProblems returns none for a single node, or to a user who may not see the cluster.
func (c *Client) clusterProblems(ctx context.Context) ([]string, error) {
	view, err := call[api.Cluster](ctx, c, clusterRequest)
	if hasStatus(err, http.StatusNotFound) || hasStatus(err, http.StatusForbidden) {
		return nil, nil
	}
	return view.Problems, err
}

func hasStatus(err error, status int) bool {
	refusal, refused := errors.AsType[statusError](err)
	return refused && refusal.status == status
}

func printProblems(out io.Writer, problems []string) {
	for _, problem := range problems {
		fmt.Fprintln(out, printable(problem))
	}
}

func (c *Client) printCluster(view api.Cluster) error {
	err := printTable(c.out, "NODE\tSTATE\tADDRESS\tVERSION\tDIFFERS IN", view.Nodes, func(n api.ClusterNode) []string {
		return []string{n.Name + textIf(n.Name == view.Node, " (asked)"), nodeState(n), n.Address, n.Version, strings.Join(n.Differs, ", ")}
	})
	fmt.Fprintln(c.out)
	err = errors.Join(err, printTable(c.out, "VHOST\tLEADER\tFOLLOWERS", view.VHosts, func(v api.ClusterVHost) []string {
		var followers []string
		for _, r := range v.Replicas {
			if r.Node != v.Leader {
				followers = append(followers, fmt.Sprintf("%s (%slag %d)", r.Node, replicaState(r), r.Lag))
			}
		}
		return []string{v.Name, v.Leader, strings.Join(followers, ", ")}
	}))
	if len(view.Problems) > 0 {
		fmt.Fprintln(c.out)
		printProblems(c.out, view.Problems)
	}
	return err
}

func replicaState(r api.Replica) string {
	if r.Condition != "" {
		return r.Condition + ", "
	}
	return textIf(!r.Current, "behind, ")
}

func nodeState(n api.ClusterNode) string {
	switch {
	case n.Ready:
		return "ready"
	case n.Fault != "":
		return "storage fault"
	case n.Online:
		return "not ready"
	}
	return "unreachable"
}

// RemoveNode takes a node out of the cluster.
func (c *Client) RemoveNode(ctx context.Context, node string, yes bool) error {
	if err := c.confirm(yes, fmt.Sprintf("Remove node %s from the cluster?", node)); err != nil {
		return err
	}
	return c.callAndConfirm(ctx, request{method: http.MethodDelete, path: "/cluster/nodes/" + url.PathEscape(node), wholeHub: true}, "removed node %s", node)
}

// HandOver has that node serve the virtual host.
func (c *Client) HandOver(ctx context.Context, vhost, node string) error {
	if err := c.sendJSON(ctx, request{method: http.MethodPost, path: "/cluster/move", wholeHub: true}, api.Move{VHost: vhost, Node: node}); err != nil {
		return err
	}
	return c.printDone("node %s serves the virtual host %s", node, vhost)
}
