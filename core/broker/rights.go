package broker

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/community"
	"github.com/sluicemq/sluice/core/message"
)

func (c *Conn) can(right access.Right, d message.Destination) bool {
	return c.options.User.Can(right, c.host.name, d)
}

func (c *Conn) need(right access.Right, d message.Destination) error {
	if c.can(right, d) {
		return nil
	}
	if c.byPermissions(d) {
		return cmp.Or[error](c.permit(access.Resource(right, d), right), c.keyNotPermitted(right, d))
	}
	if !d.IsQueue() && !d.IsTopic() {
		d.Key = ""
	}
	return refuse(Forbidden, "user %q has no %s right on %s in vhost '%s'", c.options.User.Name(), right, d, c.host.name)
}

// reach refuses another connection's exclusive queue.
func (c *Conn) reach(q *line) error {
	if q.owner != nil && q.owner != c && !c.options.Internal {
		return lockedQueue(q)
	}
	return nil
}

func lockedQueue(q *line) *Error {
	return refuse(Locked, "cannot obtain exclusive access to locked queue '%s': it is another connection's, or was declared with a different exclusive flag", q.name)
}

// needOn checks a right on a queue, and that no other connection has it to itself.
func (c *Conn) needOn(right access.Right, q *line) error {
	if q.composite != nil {
		return nil // its members are checked
	}
	if err := c.needFeeders(q); err != nil && right == access.Read {
		return err
	}
	if c.byPermissions(cmp.Or(q.source, q.destination())) {
		return cmp.Or(c.permitOn(right, q), c.reach(q))
	}
	return cmp.Or(c.reach(q), c.needPatternOn(right, q))
}

// needFeeders checks the topics that fill a queue and are not its source. Permissions know all
// subscriptions by one name, so another user's takes the right to each of its topics.
func (c *Conn) needFeeders(q *line) error {
	if q.source.IsTopic() && c.byPermissions(q.source) && q.user != c.options.User.Name() {
		for _, source := range q.furtherSources() {
			if err := c.needSource(source); err != nil {
				return err
			}
		}
	}
	return c.needVirtualTopic(q.name)
}

// needPatternOn takes a queue that the hub named for a user to be that user's, and
// a subscription to stay so while the user may read what it is to.
func (c *Conn) needPatternOn(right access.Right, q *line) error {
	switch mine := q.user == c.options.User.Name(); {
	case community.Governs(q.source) && mine:
		return c.needSource(q.source)
	case community.Governs(q.source) && !c.options.User.Admin():
		return refuse(Forbidden, "%s is another member's subscription to a channel", q.destination())
	case mine && q.source != (message.Destination{}) && !c.can(right, q.destination()):
		return c.needSource(q.source)
	case mine && q.generated:
		return nil
	}
	return c.need(right, q.destination())
}

// needSource checks the right to subscribe to a topic or an exchange.
func (c *Conn) needSource(source message.Destination) error {
	source = c.host.own.Resolve(source) // a binding may keep an alias as its key
	switch {
	case source.IsTopic() && strings.HasPrefix(source.Key, c.privatePrefix()):
		return nil
	case source.IsTopic() && strings.HasPrefix(source.Key, temporaryPrefix):
		return refuse(Forbidden, "%s is another connection's temporary topic", source)
	case c.byPermissions(source):
		return c.permitRoute(access.Read, source)
	case source.IsTopic() && strings.ContainsAny(source.Key, "*#") && c.options.User.CanReadSomeTopic(c.host.name):
		return nil
	}
	return c.need(access.Read, source)
}

// needSomeQueue refuses a queue wildcard that could never give the user a message.
func (c *Conn) needSomeQueue() error {
	if user := c.options.User; !user.CanReadSomeQueue(c.host.name) {
		return refuse(Forbidden, "user %q may read no queue in vhost '%s'", user.Name(), c.host.name)
	}
	return nil
}

// maySend checks the right to send. A name that the hub made up needs no pattern, so
// that a reply can go wherever the request says.
func (c *Conn) maySend(d message.Destination) error {
	switch {
	case c.byPermissions(d):
		return c.permitSend(d)
	case c.can(access.Write, d):
	case (d.IsQueue() || d.IsTopic()) && strings.HasPrefix(d.Key, temporaryPrefix):
	case d.IsQueue() && strings.HasPrefix(d.Key, amqpPrefix):
	default:
		return c.need(access.Write, d)
	}
	return nil
}

// needToName checks a declare or a delete before it is known to change anything. Patterns
// are asked only when it does, and permissions always.
func (c *Conn) needToName(d message.Destination) error {
	if c.byPermissions(d) {
		return c.permit(d, access.Create)
	}
	return nil
}

// MayDeclare checks what a declare takes even of a queue that exists, for a protocol in
// which RabbitMQ declares a queue whenever a client names it.
func (s *Session) MayDeclare(queue string) error {
	if !s.conn.options.User.HasPermissions() {
		return nil
	}
	if d := s.Resolve(message.Queue(queue)); d.IsQueue() {
		return s.conn.needToName(d)
	}
	return nil
}

// needToRedeclare checks a declare of a queue that exists.
func (c *Conn) needToRedeclare(q *line, passive bool) error {
	switch d := q.destination(); {
	case c.byPermissions(d) && passive:
		return nil
	case c.byPermissions(d):
		return c.permit(d, access.Create)
	case q.generated || c.can(access.Read, d) || c.can(access.Write, d):
		return nil
	default:
		return c.need(access.Create, d)
	}
}

// needForTemporary checks the making of a queue that the hub names, and that ends with its client.
func (c *Conn) needForTemporary(name string) error {
	if strings.HasPrefix(name, directReplyPrefix) {
		return nil
	}
	return c.needToName(message.Queue(name))
}

// needForSubscription checks the use of the queue behind a subscription, which for RabbitMQ is a
// declare, a bind and a consume.
func (c *Conn) needForSubscription(q *line) error {
	if c.byPermissions(q.source) {
		return c.permit(q.destination(), access.Create, access.Write, access.Read)
	}
	return nil
}

// needForEnds checks a bind or an unbind before its ends are known to exist.
func (c *Conn) needForEnds(source, to message.Destination) error {
	if c.byPermissions(to) {
		return cmp.Or(c.permit(to, access.Write), c.needSource(source))
	}
	return nil
}

// needToBind checks the queue that a binding leads to.
func (c *Conn) needToBind(q *line) error {
	if !c.byPermissions(q.destination()) && c.needOn(access.Create, q) == nil {
		return nil
	}
	return c.needOn(access.Write, q)
}

// needToBindExchange checks the exchange that a binding leads to.
func (c *Conn) needToBindExchange(x *exchange) error {
	if c.byPermissions(x.destination()) {
		return c.permit(x.destination(), access.Write)
	}
	return c.need(access.Write, x.destination())
}

// needForAlternate checks the alternate exchange of a new exchange.
func (c *Conn) needForAlternate(x *exchange, alternate string) error {
	if c.byPermissions(x.destination()) {
		return c.permitOverflow(x.destination(), alternate)
	}
	return c.need(access.Write, message.Destination{Exchange: alternate})
}

// needForDeadLetters sees to it that a queue's dead letters are no way round the right to send.
func (c *Conn) needForDeadLetters(q *line, x *deadExchange) error {
	switch to := c.host.own.Resolve(message.Destination{Exchange: x.name, Key: x.key}); {
	case c.byPermissions(q.destination()):
		return c.permitOverflow(q.destination(), x.name)
	case x.hasKey || !to.IsQueue() && !to.IsTopic():
		return c.need(access.Write, to)
	}
	return nil // without a key of its own, each dead letter is checked as it leaves
}

// makerMayRead reports whether the rights of whoever made a binding let a topic's message through it.
func (h *host) makerMayRead(b *binding, topic string) bool {
	switch d := message.Topic(topic); {
	case b.permitted && !community.Governs(d):
		return true
	case b.user == nil || b.user.Deleted():
		return b.trusted
	default:
		return b.user.Can(access.Read, h.name, d) || h.sharesWith(topic, b.key) && b.user.Can(access.Read, h.name, message.Topic(b.key))
	}
}

// sharesWith reports whether a topic lets the readers of an ancestor have its messages.
func (h *host) sharesWith(topic, ancestor string) bool {
	for range maxAncestors {
		parent, shared := h.parentage(topic)
		if !shared {
			return false
		}
		topic = parent.Key
		if topic == ancestor {
			return true
		}
	}
	return false
}

// recheckRights applies a change of users to those who are connected.
func (h *host) recheckRights() {
	for c := range h.conns {
		if user := c.options.User; user.Deleted() {
			c.end(refuse(Forbidden, "user %q has been deleted", user.Name()))
		} else if !user.CanEnter(h.name) {
			c.end(refuse(Forbidden, "user %q no longer has rights in vhost '%s'", user.Name(), h.name))
		}
	}
	for _, q := range h.history.lines {
		h.reviewReaders(q)
	}
	for _, q := range h.queues {
		if q.barred {
			q.barred = false
			q.Rewind()
			h.markDirty(q)
		}
		for _, consumer := range slices.Concat(q.consumers, q.browsers) {
			if err := consumer.session.conn.needOn(access.Read, q); err != nil {
				consumer.revoke(err)
			}
		}
	}
}
