package broker

import (
	"strings"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/internal/topology"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/naming"
	"github.com/sluicemq/sluice/core/refusal"
)

// An ExchangeSpec is an AMQP exchange.declare.
type ExchangeSpec struct {
	Name, Type                             string
	Passive, Durable, AutoDelete, Internal bool
	Arguments                              message.Properties
}

var errDefaultExchange = refusal.New(refusal.Forbidden, "operation not permitted on the default exchange")

// DeclareExchange makes an exchange, or checks that the one of that name is like spec.
func (s *Session) DeclareExchange(spec ExchangeSpec) error {
	c, h := s.conn, s.enter()
	defer s.leave()
	c.await(h.topology.DefinedAt)
	x := h.topology.Exchanges[spec.Name]
	_, configured := h.config.Exchanges[spec.Name]
	switch err := s.ended(); {
	case err != nil:
		return err
	case spec.Name == "":
		return errDefaultExchange
	case x == nil && spec.Passive:
		return h.topology.NoExchange(spec.Name)
	case spec.Passive:
		return nil
	}
	if err := c.rights.NeedToName(message.Destination{Exchange: spec.Name}); err != nil || configured {
		return err
	}
	wanted := &topology.Exchange{Name: spec.Name, Arguments: spec.Arguments, Transient: !spec.Durable, AutoDelete: spec.AutoDelete, Internal: spec.Internal}
	if err := wanted.SetType(spec.Type); err != nil {
		return err
	}
	if x != nil {
		return x.CheckRedeclare(wanted)
	}
	if err := checkNewName("exchange", spec.Name); err != nil {
		return err
	}
	if err := c.rights.Need(access.Create, wanted.Destination()); err != nil {
		return err
	}
	if alternate, found := spec.Arguments.Get(topology.AlternateArgument); found {
		if err := c.rights.NeedForAlternate(wanted, alternate.String()); err != nil {
			return err
		}
	}
	wanted.Name, wanted.Arguments = strings.Clone(spec.Name), cloneProperties(spec.Arguments)
	h.topology.AddExchange(wanted)
	return nil
}

// DeleteExchange removes an exchange and its bindings, if there is one. One that
// the configuration names comes back as configured.
func (s *Session) DeleteExchange(name string, ifUnused bool) error {
	h := s.enter()
	defer s.leave()
	s.conn.await(h.topology.DefinedAt)
	x := h.topology.Exchanges[name]
	switch err := s.ended(); {
	case err != nil:
		return err
	case name == "":
		return errDefaultExchange
	case strings.HasPrefix(name, naming.AMQPPrefix):
		return refusal.New(refusal.Forbidden, "deletion of system exchange '%s' in vhost '%s' not allowed", name, h.name)
	case x == nil:
		return s.conn.rights.NeedToName(message.Destination{Exchange: name})
	}
	if err := s.conn.rights.Need(access.Create, x.Destination()); err != nil {
		return err
	}
	if ifUnused && len(x.Bindings) > 0 {
		return refusal.New(refusal.Invalid, "exchange '%s' in vhost '%s' in use", name, h.name)
	}
	h.topology.DeleteExchange(x)
	if _, configured := h.config.Exchanges[name]; configured {
		h.configureRouting()
	}
	return nil
}

// A BindingSpec is an AMQP queue.bind or exchange.bind.
type BindingSpec struct {
	Exchange string
	// To is the name of a queue, or with ToExchange of an exchange.
	To         string
	ToExchange bool
	Key        string
	Arguments  message.Properties
}

func (spec BindingSpec) target() message.Destination {
	if spec.ToExchange {
		return message.Destination{Exchange: spec.To}
	}
	return message.Queue(spec.To)
}

// Bind adds a binding. It takes a right on the exchange, and one on what it leads to.
func (s *Session) Bind(spec BindingSpec) error {
	h := s.enter()
	defer s.leave()
	b, err := s.binding(spec)
	if err != nil {
		return err
	}
	b.Key, b.Arguments = strings.Clone(b.Key), cloneProperties(b.Arguments)
	return h.topology.Bind(b)
}

// Unbind removes a binding, if there is one. One that the configuration names is refused.
func (s *Session) Unbind(spec BindingSpec) error {
	h := s.enter()
	defer s.leave()
	b, err := s.binding(spec)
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
		h.topology.Unbind(own)
	}
	return nil
}

func (s *Session) binding(spec BindingSpec) (*topology.Binding, error) {
	c, h := s.conn, s.conn.host
	c.await(h.topology.DefinedAt)
	if err := s.ended(); err != nil {
		return nil, err
	}
	if spec.Exchange == "" || spec.ToExchange && spec.To == "" {
		return nil, errDefaultExchange
	}
	if !spec.ToExchange {
		var err error
		spec.To, err = h.config.ResolveQueue(spec.To)
		if err != nil {
			return nil, err
		}
	}
	source := message.Destination{Exchange: spec.Exchange, Key: spec.Key}
	if err := c.rights.NeedForEnds(source, spec.target()); err != nil {
		return nil, err
	}
	b, err := c.bindingFrom(source)
	if err != nil {
		return nil, err
	}
	if c.quota() == nil { // it binds only to topics, where arguments would just multiply its bindings
		b.Arguments = spec.Arguments
	}
	if spec.ToExchange {
		b.ToExchange = h.topology.Exchanges[spec.To]
		if b.ToExchange == nil {
			return nil, h.topology.NoExchange(spec.To)
		}
		return b, c.rights.NeedToBindExchange(b.ToExchange)
	}
	if err := c.rights.NeedToMoveTo(message.Queue(spec.To)); err != nil {
		return nil, err
	}
	q := h.queues[spec.To]
	if q == nil {
		return nil, h.noQueue(spec.To)
	}
	b.Queue = q
	return b, c.rights.NeedToBind(&q.Node)
}

// bindingFrom starts a binding to a source that the user may read. With patterns and wildcards
// any readable topic will do, since each message's own is checked.
func (c *Conn) bindingFrom(source message.Destination) (*topology.Binding, error) {
	x := c.host.topology.Exchanges[source.Exchange]
	if x == nil {
		return nil, c.host.topology.NoExchange(source.Exchange)
	}
	return topology.NewBinding(x, source.Key, c.options.User, c.options.Internal), c.rights.NeedSource(source)
}
