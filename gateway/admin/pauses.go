package admin

import (
	"context"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sluicemq/sluice/gateway/internal/manage"
)

type pauseInput struct {
	VHost       string   `query:"vhost" maxLength:"255" doc:"By default / for a destination, and else all virtual hosts."`
	Destination string   `query:"destination" example:"/queue/orders" doc:"A name or an alias; by default, all destinations."`
	What        []string `query:"what" required:"true" minItems:"1" doc:"Any of production, insertion and consumption, with commas between."`
}

// pause tells a parameter that is empty from one that is absent.
func (in *pauseInput) pause(ctx context.Context) manage.Pause {
	p, query := manage.Pause{Activities: in.What}, callOf(ctx).Request.URL.Query()
	if query.Has("vhost") {
		p.VHost = &in.VHost
	}
	if query.Has("destination") {
		p.Destination = &in.Destination
	}
	return p
}

func registerPauses(routes huma.API) {
	registerAction(routes, route("pause", "POST /pause", "Pause a destination, a virtual host or the hub, through restarts too"),
		func(ctx context.Context, o *manage.Operator, in *pauseInput) error {
			return o.Pause(ctx, in.pause(ctx))
		})
	registerAction(routes, route("resume", "POST /resume", "Undo a pause"),
		func(ctx context.Context, o *manage.Operator, in *pauseInput) error {
			return o.Resume(ctx, in.pause(ctx))
		})
}
