package admin

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/internal/api"
)

func (s *Server) registerStatus(routes huma.API) {
	huma.Register(routes, huma.Operation{
		OperationID: "get-status", Method: http.MethodGet, Path: "/status",
		Summary:     "Show a virtual host's destinations and flows",
		Description: "A user who is neither administrator nor monitor sees no flows, and only the destinations that it may read or write.",
	}, s.status)
}

func (s *Server) status(ctx context.Context, in *InVHost) (*answer[api.Status], error) {
	c := callOf(ctx)
	if !c.user.Monitor() && !c.user.CanEnter(in.VHost) {
		return nil, huma.Error403Forbidden(fmt.Sprintf("user %q has no rights in the virtual host %q", c.user.Name(), in.VHost))
	}
	hosts := c.hub.Broker.Status().Hosts
	i := slices.IndexFunc(hosts, func(h broker.HostStatus) bool { return h.Name == in.VHost })
	if i < 0 {
		return nil, huma.Error404NotFound(fmt.Sprintf("there is no virtual host %q", in.VHost))
	}
	if err := hosts[i].Err; err != nil {
		return nil, problemOf(err)
	}
	status := api.Status{Version: s.version, VHost: in.VHost, Destinations: []api.Destination{}, Flows: []api.Flow{}}
	for _, d := range hosts[i].Destinations {
		if c.user.Monitor() || c.user.Can(access.Read, in.VHost, d.Destination) || c.user.Can(access.Write, in.VHost, d.Destination) {
			status.Destinations = append(status.Destinations, api.Destination{
				Name: d.Destination.String(), Ready: d.Ready, Pending: d.Pending + d.Delayed, Consumers: d.Consumers,
				Unacknowledged: d.Pending, Delayed: d.Delayed, Bytes: d.Bytes,
			})
		}
	}
	for _, f := range c.hub.Flows {
		if f.VHost == in.VHost && c.user.Monitor() {
			status.Flows = append(status.Flows, f.shown())
		}
	}
	return &answer[api.Status]{status}, nil
}
