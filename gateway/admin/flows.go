package admin

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sluicemq/sluice/internal/api"
)

func (f Flow) shown() api.Flow { return api.Flow{Status: f.Status(), From: f.From, To: f.To} }

type flowInput struct {
	InVHost
	Name string `path:"name"`
}

func (s *Server) registerFlows(routes huma.API) {
	show(routes, "list-flows", "/flows", "List a virtual host's flows", func(c *call, in *InVHost) ([]api.Flow, error) {
		flows := []api.Flow{}
		for _, f := range c.hub.Flows {
			if f.VHost == in.VHost {
				flows = append(flows, f.shown())
			}
		}
		return flows, c.needHost(in.VHost)
	})
	for _, action := range []struct {
		name, summary string
		do            func(Flow) error
	}{
		{"start", "Start a stopped flow", func(f Flow) error { return f.SetStopped(false) }},
		{"stop", "Stop a flow until it is started", func(f Flow) error { return f.SetStopped(true) }},
		{"run", "Make a flow poll or retry now, without waiting for the outcome", Flow.RunNow},
		{"dead-letter", "Dead-letter the messages that a flow holds because they fail alike", Flow.DeadLetterHeld},
	} {
		huma.Register(routes, huma.Operation{
			OperationID: action.name + "-flow", Method: http.MethodPost, Path: "/flows/{name}/" + action.name, Summary: action.summary,
		}, func(ctx context.Context, in *flowInput) (*answer[api.Flow], error) {
			return s.steer(callOf(ctx), in, action.name, action.do)
		})
	}
}

func (s *Server) steer(c *call, in *flowInput, action string, do func(Flow) error) (*answer[api.Flow], error) {
	if !c.user.Admin() {
		return nil, huma.Error403Forbidden(fmt.Sprintf("only an administrator may give a flow the command %s", action))
	}
	s.reloading.Lock()
	defer s.reloading.Unlock()
	hub, err := s.published()
	if err != nil {
		return nil, huma.Error503ServiceUnavailable(err.Error())
	}
	i := slices.IndexFunc(hub.Flows, func(f Flow) bool { return f.VHost == in.VHost && f.Name == in.Name })
	if i < 0 {
		return nil, huma.Error404NotFound(fmt.Sprintf("there is no flow %q in the virtual host %q", in.Name, in.VHost))
	}
	if err := do(hub.Flows[i]); err != nil {
		return nil, huma.Error409Conflict(err.Error())
	}
	s.record(c, action, in.VHost, "flow "+in.Name, "")
	return &answer[api.Flow]{hub.Flows[i].shown()}, nil
}
