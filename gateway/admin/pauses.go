package admin

import (
	"cmp"
	"errors"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/message"
)

type pauseInput struct {
	VHost       string   `query:"vhost" maxLength:"255" doc:"By default / for a destination, and else all virtual hosts."`
	Destination string   `query:"destination" example:"/queue/orders" doc:"A name or an alias; by default, all destinations."`
	What        []string `query:"what" required:"true" minItems:"1" doc:"Any of production, insertion and consumption, with commas between."`
}

type pauseAction func(*broker.Session, message.Destination, broker.Activities) error

func (s *Server) registerPauses(routes huma.API) {
	manage(routes, huma.Operation{
		OperationID: "pause", Method: http.MethodPost, Path: "/pause", Summary: "Pause a destination, a virtual host or the hub, through restarts too",
	}, func(c *call, in *pauseInput) (*struct{}, error) {
		return nil, s.pause(c, in, "pause", (*broker.Session).Pause)
	})
	manage(routes, huma.Operation{
		OperationID: "resume", Method: http.MethodPost, Path: "/resume", Summary: "Undo a pause",
	}, func(c *call, in *pauseInput) (*struct{}, error) {
		return nil, s.pause(c, in, "resume", (*broker.Session).Resume)
	})
}

func (s *Server) pause(c *call, in *pauseInput, action string, do pauseAction) error {
	what, err := broker.ParseActivities(in.What...)
	if err != nil {
		return err
	}
	var d message.Destination
	target, vhosts := "all", c.vhosts()
	if in.VHost != "" || in.Destination != "" {
		vhosts = []string{cmp.Or(in.VHost, broker.DefaultHost)}
	}
	// An empty name, as from a script's unset variable, must not pause everything.
	query := c.request.URL.Query()
	if query.Has("vhost") && in.VHost == "" {
		return invalid("vhost", errors.New("the name is empty"))
	}
	if query.Has("destination") {
		if d, err = c.hub.Resolve(vhosts[0], in.Destination); err != nil {
			return invalid("destination", err)
		}
		target = d.String()
	}
	for _, vhost := range vhosts {
		if err := c.durablyAs(c.unbound(), vhost, func(session *broker.Session) error { return do(session, d, what) }); err != nil {
			return err
		}
		s.record(c, action, vhost, target, strings.Join(what.Names(), ", "))
	}
	return nil
}
