package broker

import (
	"strings"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/naming"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/core/refusal"
	"github.com/sluicemq/sluice/core/route"
)

// delayedExchange is the type of an exchange that holds a message back for its
// x-delay. The argument x-delayed-type says how it routes.
const delayedExchange = "x-delayed-message"

// An ExchangeSpec is an AMQP exchange.declare.
type ExchangeSpec struct {
	Name, Type                             string
	Passive, Durable, AutoDelete, Internal bool
	Arguments                              message.Properties
}

var errDefaultExchange = refusal.New(refusal.Forbidden, "operation not permitted on the default exchange")

func (h *host) noExchange(name string) *refusal.Error {
	return refusal.New(refusal.NotFound, "no exchange '%s' in vhost '%s'", name, h.name)
}

// DeclareExchange makes an exchange, or checks that the one of that name is like spec.
func (s *Session) DeclareExchange(spec ExchangeSpec) error {
	c, h := s.conn, s.enter()
	defer s.leave()
	c.await(h.definedAt)
	x := h.exchanges[spec.Name]
	_, configured := h.config.Exchanges[spec.Name]
	switch err := s.ended(); {
	case err != nil:
		return err
	case spec.Name == "":
		return errDefaultExchange
	case x == nil && spec.Passive:
		return h.noExchange(spec.Name)
	case spec.Passive:
		return nil
	}
	if err := c.needToName(message.Destination{Exchange: spec.Name}); err != nil || configured {
		return err
	}
	wanted, err := newExchange(spec)
	if err != nil {
		return err
	}
	if x != nil {
		return sameExchange(x, wanted)
	}
	if err := checkNewName("exchange", spec.Name); err != nil {
		return err
	}
	if err := c.needRight(access.Create, wanted.destination()); err != nil {
		return err
	}
	if alternate, found := spec.Arguments.Get(alternateArgument); found {
		if err := c.needForAlternate(wanted, alternate.String()); err != nil {
			return err
		}
	}
	wanted.name, wanted.arguments = strings.Clone(spec.Name), detach(spec.Arguments)
	h.addExchange(wanted)
	return nil
}

func newExchange(spec ExchangeSpec) (*exchange, error) {
	x := &exchange{
		name: spec.Name, arguments: spec.Arguments, delayed: spec.Type == delayedExchange,
		transient: !spec.Durable, autoDelete: spec.AutoDelete, internal: spec.Internal,
	}
	r := policy.ArgumentReader{Given: spec.Arguments}
	if r.Text(alternateArgument); r.Fault != nil {
		return nil, r.Fault
	}
	var known bool
	if !x.delayed {
		if x.kind, known = route.ParseKind(strings.Clone(spec.Type)); !known {
			return nil, refusal.New(refusal.Invalid, "unknown exchange type '%s'", spec.Type)
		}
		return x, nil
	}
	kind, _ := r.Text("x-delayed-type")
	if x.kind, known = route.ParseKind(strings.Clone(kind)); !known {
		return nil, refusal.New(refusal.Invalid, "invalid arg 'x-delayed-type': it must be direct, fanout, topic or headers")
	}
	return x, nil
}

func (x *exchange) typeName() string {
	if x.delayed {
		return delayedExchange
	}
	return string(x.kind)
}

func sameExchange(x, wanted *exchange) error {
	switch {
	case x.kind != wanted.kind || x.delayed != wanted.delayed:
		return policy.Inequivalent("type", "exchange", x.name, wanted.typeName(), x.typeName())
	case x.transient != wanted.transient:
		return policy.Inequivalent("durable", "exchange", x.name, !wanted.transient, !x.transient)
	case x.autoDelete != wanted.autoDelete:
		return policy.Inequivalent("auto_delete", "exchange", x.name, wanted.autoDelete, x.autoDelete)
	case x.internal != wanted.internal:
		return policy.Inequivalent("internal", "exchange", x.name, wanted.internal, x.internal)
	}
	if err := policy.SameArguments([]string{alternateArgument}, x.arguments, wanted.arguments, "exchange", x.name); err != nil {
		return err
	}
	return nil
}

// DeleteExchange removes an exchange and its bindings, if there is one. One that
// the configuration names comes back as configured.
func (s *Session) DeleteExchange(name string, ifUnused bool) error {
	h := s.enter()
	defer s.leave()
	s.conn.await(h.definedAt)
	x := h.exchanges[name]
	switch err := s.ended(); {
	case err != nil:
		return err
	case name == "":
		return errDefaultExchange
	case strings.HasPrefix(name, naming.AMQPPrefix):
		return refusal.New(refusal.Forbidden, "deletion of system exchange '%s' in vhost '%s' not allowed", name, h.name)
	case x == nil:
		return s.conn.needToName(message.Destination{Exchange: name})
	}
	if err := s.conn.needRight(access.Create, x.destination()); err != nil {
		return err
	}
	if ifUnused && len(x.bindings) > 0 {
		return refusal.New(refusal.Invalid, "exchange '%s' in vhost '%s' in use", name, h.name)
	}
	h.deleteExchange(x)
	if _, configured := h.config.Exchanges[name]; configured {
		h.recreateExchange(name)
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
	b.key, b.arguments = strings.Clone(b.key), detach(b.arguments)
	return h.bind(b)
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
	own := b.source.bindings[b.identify()]
	b.configured = true
	if b.source.bindings[b.identify()] != nil {
		return refusal.New(refusal.Forbidden, "the binding from exchange '%s' to '%s' is in that exchange's definition; remove it there", spec.Exchange, spec.To)
	}
	if own != nil {
		h.unbind(own)
	}
	return nil
}

func (s *Session) binding(spec BindingSpec) (*binding, error) {
	c, h := s.conn, s.conn.host
	c.await(h.definedAt)
	if err := s.ended(); err != nil {
		return nil, err
	}
	if spec.Exchange == "" || spec.ToExchange && spec.To == "" {
		return nil, errDefaultExchange
	}
	if !spec.ToExchange {
		var err error
		if spec.To, err = h.config.ResolveQueue(spec.To); err != nil {
			return nil, err
		}
	}
	source := message.Destination{Exchange: spec.Exchange, Key: spec.Key}
	if err := c.needForEnds(source, spec.target()); err != nil {
		return nil, err
	}
	b, err := c.bindingFrom(source)
	if err != nil {
		return nil, err
	}
	if !c.isStranger() { // it binds only to topics, where arguments would just multiply its bindings
		b.arguments = spec.Arguments
	}
	if spec.ToExchange {
		if b.exchange = h.exchanges[spec.To]; b.exchange == nil {
			return nil, h.noExchange(spec.To)
		}
		return b, c.needToBindExchange(b.exchange)
	}
	if err := c.mayMoveTo(message.Queue(spec.To)); err != nil {
		return nil, err
	}
	if b.queue = h.queues[spec.To]; b.queue == nil {
		return nil, h.noQueue(spec.To)
	}
	return b, c.needToBind(b.queue)
}

// bindingFrom starts a binding to a source that the user may read. With patterns and wildcards
// any readable topic will do, since each message's own is checked.
func (c *Conn) bindingFrom(source message.Destination) (*binding, error) {
	h, user := c.host, c.options.User
	b := &binding{source: h.exchanges[source.Exchange], key: source.Key, trusted: user.HasEveryRight(), permitted: user.HasPermissions()}
	if !c.options.Internal || !b.trusted {
		b.userName, b.user = user.Name(), user
	}
	if b.source == nil {
		return nil, h.noExchange(source.Exchange)
	}
	return b, c.needSource(source)
}
