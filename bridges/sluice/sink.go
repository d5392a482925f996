package sluice

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/sluicemq/sluice/bridges"
	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/template"
	"github.com/sluicemq/sluice/distribution"
	"github.com/sluicemq/sluice/endpoint"
)

// maxWindow keeps what a crash can repeat well within the keys that the far hub remembers.
const maxWindow = 4096

// To is the settings of the sink.
type To struct {
	endpoint.Settings `yaml:",inline"`
	Destination       string `yaml:"destination" doc:"Where messages go on the far hub; a template. By default, to the destination that each was sent to here."`
	bridges.Sending   `yaml:",inline"`
}

// Sink returns the scheme sluice: for a flow's to.
func Sink() distribution.Scheme {
	return distribution.Scheme{Names: names, Doc: "Sends each message to another hub, exactly once.", New: func() distribution.Config { return new(To) }}
}

// Validate implements distribution.Config.
func (t *To) Validate() error {
	if t.Window < 0 || t.Window > maxWindow {
		return fmt.Errorf("window: must be from 1 to %d", maxWindow)
	}
	return t.Settings.Validate()
}

// NewSink implements distribution.Config.
func (t *To) NewSink(env distribution.Env) (distribution.Sink, error) {
	if err := bridges.CheckURL(env.Target); err != nil {
		return nil, fmt.Errorf("url: %w", err)
	}
	to, err := template.Parse("destination", t.Destination, template.Options{Escape: bridges.Without("/")})
	if err != nil {
		return nil, err
	}
	if t.Destination != "" && to.Constant() {
		if _, err := message.ParseDestination(t.Destination); err != nil {
			return nil, fmt.Errorf("destination: %w", err)
		}
	}
	return &bridges.Sink{
		Target: env.Target, Settings: t.Sending,
		Look: func(ctx context.Context) error { return look(ctx, env.Target) },
		Open: func(ctx context.Context, w *bridges.Window) (bridges.Link, error) {
			c, err := dial(ctx, env.Target, "")
			if err != nil {
				return nil, err
			}
			l := &link{connection: c, env: env, window: w, written: t.Destination, far: c.Hub().Identity}
			if !to.Constant() {
				l.template = to
			}
			return l, nil
		},
	}, nil
}

type link struct {
	*connection
	env      distribution.Env
	window   *bridges.Window
	far      string
	written  string
	template *template.Template // nil unless the destination varies
}

func (l *link) destination(d *distribution.Delivery) (to message.Destination, err error) {
	text := l.written
	switch {
	case text == "":
		return d.Message.Destination, nil
	case l.template != nil:
		if text, err = l.template.Render(d.Input()); err != nil {
			return to, err
		}
	}
	return message.ParseDestination(text)
}

func (l *link) Send(ctx context.Context, n uint64, d *distribution.Delivery) error {
	to, err := l.destination(d)
	before := trailOf(d.Message)
	trail, next := before.and(stopAt(d.Hub, d.Message.Destination)), stopAt(l.far, to)
	switch err = cmp.Or(err, trail.check()); {
	case err != nil:
		return distribution.Reject(err)
	case !trail.has(next):
	case !before.has(next):
		return fmt.Errorf("the far hub is this one, or runs on a copy of its data, and %s is where the messages come from", to)
	case d.Message.Destination.IsTopic() || !l.env.From.IsQueue():
		l.window.Answer(n, nil) // It is a copy, and the far hub has had its own.
		return nil
	default:
		return distribution.Leave(fmt.Errorf("the message has come from %s on the far hub, and is not sent back", to), next.visitors())
	}
	m := forward(d.Message, trail)
	m.Destination = to
	err = l.Post(ctx, "", m, func(err error) { l.answer(n, err) }, client.Once(d.Hub+" "+l.env.Flow, d.Key))
	if errors.Is(err, client.ErrTooLarge) {
		return distribution.Reject(err)
	}
	return err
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
