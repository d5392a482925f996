package admin

import (
	"context"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sluicemq/sluice/gateway/internal/manage"
	"github.com/sluicemq/sluice/internal/api"
	"github.com/sluicemq/sluice/internal/httpapi"
)

// OfDestination is embedded in the input of the routes of one destination.
type OfDestination struct {
	httpapi.InVHost
	Name string `query:"name" required:"true" example:"/queue/orders" doc:"A name or an alias."`
}

type samplesInput struct {
	InHub
	Destination string `query:"destination" doc:"A name or an alias; by default, the sum of all."`
}

func registerStatistics(routes huma.API) {
	registerJSON(routes, route("get-status", "GET /status", "Show a virtual host's destinations and flows",
		"A user who is neither administrator nor monitor sees no flows, and only the destinations that it may read or write."),
		func(_ context.Context, o *manage.Operator, in *httpapi.InVHost) (api.Status, error) {
			return o.Status(in.VHost)
		})
	registerJSON(routes, placed(onAnyNode, route("get-overview", "GET /overview", "Show the whole hub's sums and health")),
		func(ctx context.Context, o *manage.Operator, _ *InHub) (api.Overview, error) { return o.Overview(ctx) })
	registerJSON(routes, route("list-destinations", "GET /destinations", "List a virtual host's queues, subscriptions and topics"),
		func(_ context.Context, o *manage.Operator, in *httpapi.InVHost) ([]api.Statistics, error) {
			return o.Destinations(in.VHost)
		})
	registerJSON(routes, route("get-destination", "GET /destination", "Look a destination up by name or alias",
		"A user who may read or write it gets its name and figures; a monitor also gets its definition, consumers, producers and bindings."),
		func(_ context.Context, o *manage.Operator, in *OfDestination) (api.Detail, error) {
			return o.Destination(in.VHost, in.Name)
		})
	registerJSON(routes, route("get-samples", "GET /samples", "Show the last 15 minutes of backlog and rates"),
		func(ctx context.Context, o *manage.Operator, in *samplesInput) (api.Samples, error) {
			return o.Samples(ctx, in.VHost, in.Destination)
		})
}
