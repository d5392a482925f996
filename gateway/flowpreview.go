package gateway

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/distribution/outflow"
)

// Preview writes what a flow would send for m, and connects to nothing. An empty
// vhost is the default one.
func (c *Config) Preview(w io.Writer, vhost, name string, m *message.Message) error {
	vhost = cmp.Or(vhost, broker.DefaultHost)
	switch f := c.flow(vhost, name); {
	case f == nil:
		return fmt.Errorf("there is no flow %q in the virtual host %q, which has %q", name, vhost, slices.Sorted(maps.Keys(c.vhosts()[vhost].Flows)))
	case f.distribution == nil:
		return fmt.Errorf("flow %q brings messages in; only one that sends them out has a preview", name)
	default:
		return outflow.Preview(w, *f.distribution, m)
	}
}
