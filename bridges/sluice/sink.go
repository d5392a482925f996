package sluice

import (
	"cmp"
	"context"
	"errors"

	"github.com/sluicemq/sluice/bridges"
	"github.com/sluicemq/sluice/bridges/internal/hop"
	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/distribution"
	"github.com/sluicemq/sluice/endpoint"
)

// To is the settings of the sink.
type To struct {
	endpoint.Settings `yaml:",inline"`
	Destination       string `yaml:"destination" doc:"Where messages go on the far hub; a template. By default, to the destination that each was sent to here."`
	bridges.Sending   `yaml:",inline"`
}

// Sink returns the scheme sluice: for a flow's to.
func Sink() distribution.Scheme {
	return distribution.Scheme{Names: names, ClearLinks: []string{"sluice"}, Doc: "Sends each message to another hub, exactly once.", New: func() distribution.Config { return new(To) }}
}

// Validate implements distribution.Config.
func (t *To) Validate() error { return cmp.Or(hop.CheckWindow(t.Sending), t.Settings.Validate()) }

// NewSink implements distribution.Config.
func (t *To) NewSink(env distribution.Env) (distribution.Sink, error) {
	route, err := hop.NewRoute(env, t.Destination)
	if err != nil {
		return nil, err
	}
	return &bridges.Sink{
		Target: env.Target, Settings: t.Sending,
		Look: func(ctx context.Context) error { return look(ctx, env.Target) },
		Open: func(ctx context.Context, w *bridges.Window) (bridges.Link, error) {
			c, err := dial(ctx, env.Target, "")
			if err != nil {
				return nil, err
			}
			return &link{connection: c, route: route, window: w, far: c.Hub().Identity}, nil
		},
	}, nil
}

type link struct {
	*connection
	route  *hop.Route
	window *bridges.Window
	far    string
}

func (l *link) Send(ctx context.Context, n uint64, d *distribution.Delivery) error {
	m, err := l.route.Forward(d, l.far)
	if err != nil {
		return err
	}
	if m == nil {
		l.window.Answer(n, nil)
		return nil
	}
	err = l.Post(ctx, "", m, func(err error) { l.answer(n, explain(err)) }, client.Once(l.route.Link(d), d.Key))
	if errors.Is(err, client.ErrTooLarge) {
		return distribution.Reject(explain(err))
	}
	return explain(err)
}

// answer counts on client.Options.Ordered: a refusal that may pass, such as that
// of a full queue, has ended the connection, so nothing has overtaken the message.
func (l *link) answer(n uint64, err error) {
	switch {
	case err == nil:
		l.window.Answer(n, nil)
	case errors.Is(err, client.ErrConnectionLost), errors.Is(err, client.ErrClosed):
		l.window.Fail(err)
	default:
		l.window.Answer(n, distribution.Reject(err))
	}
}
