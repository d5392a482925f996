package admin

import (
	"context"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sluicemq/sluice/gateway/internal/manage"
	"github.com/sluicemq/sluice/internal/api"
	"github.com/sluicemq/sluice/internal/httpapi"
)

type nodeInput struct {
	Name string `path:"name" maxLength:"255"`
}

func registerCluster(routes huma.API) {
	registerJSON(routes, route("get-cluster", "GET /cluster", "Show the nodes, the leaders and the replicas' lag"),
		func(_ context.Context, o *manage.Operator, _ *struct{}) (api.Cluster, error) { return o.Cluster() })
	registerAction(routes, route("remove-node", "DELETE /cluster/nodes/{name}", "Take a node out of the cluster",
		"Its replicas are built again on the other nodes."),
		func(ctx context.Context, o *manage.Operator, in *nodeInput) error { return o.RemoveNode(ctx, in.Name) })
	registerAction(routes, route("move-vhost", "POST /cluster/move", "Have another node serve a virtual host",
		"The virtual host's clients have to connect again. A node that is down, or whose storage has a fault, is refused. No other virtual host is moved in its place."),
		func(ctx context.Context, o *manage.Operator, in *httpapi.Body[api.Move]) error {
			return o.MoveVHost(ctx, in.Body.VHost, in.Body.Node)
		})
}
