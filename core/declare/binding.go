package declare

import (
	"strings"

	"github.com/sluicemq/sluice/core/internal/topology"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/refusal"
)

// A BindingSpec is an AMQP queue.bind or exchange.bind.
type BindingSpec struct {
	Exchange string
	// To is the name of a queue, or with ToExchange of an exchange.
	To         string
	ToExchange bool
	Key        string
	Arguments  message.Properties
}

// Target returns the queue or the exchange that the binding leads to.
func (spec BindingSpec) Target() message.Destination {
	if spec.ToExchange {
		return message.Destination{Exchange: spec.To}
	}
	return message.Queue(spec.To)
}

// Bind adds a binding. It takes a right on the exchange, and one on what it leads to.
func (c *Client) Bind(spec BindingSpec) error {
	b, err := c.binding(spec)
	if err != nil {
		return err
	}
	b.Key, b.Arguments = strings.Clone(b.Key), cloneProperties(b.Arguments)
	return c.Topology.Bind(b)
}

// Unbind removes a binding, if there is one. One that the configuration names is refused.
func (c *Client) Unbind(spec BindingSpec) error {
	b, err := c.binding(spec)
	if refusal.CodeOf(err) == refusal.NotFound {
		return nil
	}
	if err != nil {
		return err
	}
	if b.IsAlsoConfigured() {
		return refusal.New(refusal.Forbidden, "the binding from exchange '%s' to '%s' is in that exchange's definition; remove it there", spec.Exchange, spec.To)
	}
	if own := b.Existing(); own != nil {
		c.Topology.Unbind(own)
	}
	return nil
}

func (c *Client) binding(spec BindingSpec) (*topology.Binding, error) {
	if spec.Exchange == "" || spec.ToExchange && spec.To == "" {
		return nil, errDefaultExchange
	}
	if !spec.ToExchange {
		var err error
		spec.To, err = c.Config.ResolveQueue(spec.To)
		if err != nil {
			return nil, err
		}
	}
	source := message.Destination{Exchange: spec.Exchange, Key: spec.Key}
	if err := c.Rights.NeedForEnds(source, spec.Target()); err != nil {
		return nil, err
	}
	b, err := c.bindingFrom(source)
	if err != nil {
		return nil, err
	}
	if c.Queues.Quota() == nil { // it binds only to topics, where arguments would just multiply its bindings
		b.Arguments = spec.Arguments
	}
	if spec.ToExchange {
		b.ToExchange = c.Topology.Exchanges[spec.To]
		if b.ToExchange == nil {
			return nil, c.Topology.NoExchange(spec.To)
		}
		return b, c.Rights.NeedToBindExchange(b.ToExchange)
	}
	if err := c.Rights.NeedToMoveTo(message.Queue(spec.To)); err != nil {
		return nil, err
	}
	q := c.Queues.Find(spec.To)
	if q == nil {
		return nil, c.NoQueue(spec.To)
	}
	b.Queue = c.Queues.Target(q)
	return b, c.Rights.NeedToBind(q)
}

// bindingFrom starts a binding to a source that the user may read. With patterns and wildcards
// any readable topic will do, since each message's own is checked.
func (c *Client) bindingFrom(source message.Destination) (*topology.Binding, error) {
	x := c.Topology.Exchanges[source.Exchange]
	if x == nil {
		return nil, c.Topology.NoExchange(source.Exchange)
	}
	return topology.NewBinding(x, source.Key, c.Rights.User, c.Flow), c.Rights.NeedSource(source)
}
