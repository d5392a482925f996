package gateway

import (
	"cmp"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"slices"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/step"
	"github.com/sluicemq/sluice/distribution/outflow"
)

// Preview writes what a flow would send for m. It runs the flow's steps, and connects to
// nothing. An empty vhost is the default one.
func (c *Config) Preview(w io.Writer, vhost, name string, m *message.Message) error {
	vhost = cmp.Or(vhost, broker.DefaultHost)
	switch f := c.flow(vhost, name); {
	case f == nil:
		return fmt.Errorf("there is no flow %q in the virtual host %q, which has %q", name, vhost, slices.Sorted(maps.Keys(c.vhosts()[vhost].Flows)))
	case f.distribution == nil:
		return fmt.Errorf("flow %q brings messages in; only one that sends them out has a preview", name)
	default:
		return c.preview(w, f, m)
	}
}

func (c *Config) preview(w io.Writer, f *flowSettings, m *message.Message) error {
	env := step.Env{Log: slog.Default(), MaxSize: c.settings.Limits.MaxMessageSize}
	var chain broker.Chain
	for _, s := range cmp.Or(f.steps, new(stepList)).steps {
		opened, err := s.own.Open(env)
		if err != nil {
			return fmt.Errorf("step %s: %w", s.Name, err)
		}
		if closer, ok := opened.(io.Closer); ok {
			defer closer.Close()
		}
		chain = append(chain, s.link(opened))
	}
	return outflow.Preview(w, *f.distribution, m, chain, env.MaxSize)
}
