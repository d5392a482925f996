package broker

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/community"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/naming"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/core/refusal"
)

func (c *Conn) can(right access.Right, d message.Destination) bool {
	return c.options.User.Can(right, c.host.name, d)
}

func (c *Conn) needRight(right access.Right, d message.Destination) error {
	if c.can(right, d) {
		return nil
	}
	if c.byPermissions(d) {
		return cmp.Or[error](c.permit(access.Resource(right, d), right), c.keyNotPermitted(right, d))
	}
	if !d.IsQueue() && !d.IsTopic() {
		d.Key = ""
	}
	return refusal.New(refusal.Forbidden, "user %q has no %s right on %s in vhost '%s'", c.options.User.Name(), right, d, c.host.name)
}

// checkExclusiveOwner refuses another connection's exclusive queue.
func (c *Conn) checkExclusiveOwner(q *Queue) error {
	if q.exclusiveTo != nil && q.exclusiveTo != c && !c.options.Internal {
		return lockedQueue(q)
	}
	return nil
}

func lockedQueue(q *Queue) *refusal.Error {
	return refusal.New(refusal.Locked, "cannot obtain exclusive access to locked queue '%s': it is another connection's, or was declared with a different exclusive flag", q.Name)
}

// needOn checks a right on a queue, and that no other connection has it to itself.
func (c *Conn) needOn(right access.Right, q *Queue) error {
	if q.composite != nil {
		return nil // its members are checked
	}
	if err := c.needFeeders(q); err != nil && right == access.Read {
		return err
	}
	if c.byPermissions(cmp.Or(q.Source, q.Destination())) {
		return cmp.Or(c.permitOn(right, q), c.checkExclusiveOwner(q))
	}
	return cmp.Or(c.checkExclusiveOwner(q), c.needPatternOn(right, q))
}

// needFeeders checks the topics that fill a queue and are not its source. Permissions know all
// subscriptions by one name, so another user's takes the right to each of its topics.
func (c *Conn) needFeeders(q *Queue) error {
	if q.Source.IsTopic() && c.byPermissions(q.Source) && q.User != c.options.User.Name() {
		for _, source := range q.furtherSources() {
			if err := c.needSource(source); err != nil {
				return err
			}
		}
	}
	return c.needVirtualTopic(q.Name)
}

// needPatternOn takes a queue that the hub named for a user to be that user's, and
// a subscription to stay so while the user may read what it is to.
func (c *Conn) needPatternOn(right access.Right, q *Queue) error {
	switch mine := q.User == c.options.User.Name(); {
	case community.Governs(q.Source) && mine:
		return c.needSource(q.Source)
	case community.Governs(q.Source) && !c.options.User.Admin():
		return refusal.New(refusal.Forbidden, "%s is another member's subscription to a channel", q.Destination())
	case mine && q.Source != (message.Destination{}) && !c.can(right, q.Destination()):
		return c.needSource(q.Source)
	case mine && q.generated:
		return nil
	}
	return c.needRight(right, q.Destination())
}

// needSource checks the right to subscribe to a topic or an exchange.
func (c *Conn) needSource(source message.Destination) error {
	source = c.host.config.Resolve(source) // a binding may keep an alias as its key
	switch {
	case source.IsTopic() && strings.HasPrefix(source.Key, c.privatePrefix()):
		return nil
	case source.IsTopic() && strings.HasPrefix(source.Key, naming.TemporaryPrefix):
		return refusal.New(refusal.Forbidden, "%s is another connection's temporary topic", source)
	case c.byPermissions(source):
		return c.permitRoute(access.Read, source)
	case source.IsTopic() && strings.ContainsAny(source.Key, "*#") && c.options.User.CanReadSomeTopic(c.host.name):
		return nil
	}
	return c.needRight(access.Read, source)
}

// needSomeQueue refuses a queue wildcard that could never give the user a message.
func (c *Conn) needSomeQueue() error {
	if user := c.options.User; !user.CanReadSomeQueue(c.host.name) {
		return refusal.New(refusal.Forbidden, "user %q may read no queue in vhost '%s'", user.Name(), c.host.name)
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
	case (d.IsQueue() || d.IsTopic()) && strings.HasPrefix(d.Key, naming.TemporaryPrefix):
	case d.IsQueue() && strings.HasPrefix(d.Key, naming.AMQPPrefix):
	default:
		return c.needRight(access.Write, d)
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
func (c *Conn) needToRedeclare(q *Queue, passive bool) error {
	switch d := q.Destination(); {
	case c.byPermissions(d) && passive:
		return nil
	case c.byPermissions(d):
		return c.permit(d, access.Create)
	case q.generated || c.can(access.Read, d) || c.can(access.Write, d):
		return nil
	default:
		return c.needRight(access.Create, d)
	}
}

// needForTemporary checks the making of a queue that the hub names, and that ends with its client.
func (c *Conn) needForTemporary(name string) error {
	if strings.HasPrefix(name, naming.DirectReplyPrefix) {
		return nil
	}
	return c.needToName(message.Queue(name))
}

// needForSubscription checks the use of the queue behind a subscription, which for RabbitMQ is a
// declare, a bind and a consume.
func (c *Conn) needForSubscription(q *Queue) error {
	if c.byPermissions(q.Source) {
		return c.permit(q.Destination(), access.Create, access.Write, access.Read)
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
func (c *Conn) needToBind(q *Queue) error {
	if !c.byPermissions(q.Destination()) && c.needOn(access.Create, q) == nil {
		return nil
	}
	return c.needOn(access.Write, q)
}

// needToBindExchange checks the exchange that a binding leads to.
func (c *Conn) needToBindExchange(x *exchange) error {
	if c.byPermissions(x.destination()) {
		return c.permit(x.destination(), access.Write)
	}
	return c.needRight(access.Write, x.destination())
}

// needForAlternate checks the alternate exchange of a new exchange.
func (c *Conn) needForAlternate(x *exchange, alternate string) error {
	if c.byPermissions(x.destination()) {
		return c.permitOverflow(x.destination(), alternate)
	}
	return c.needRight(access.Write, message.Destination{Exchange: alternate})
}

// needForDeadLetters sees to it that a queue's dead letters are no way round the right to send.
func (c *Conn) needForDeadLetters(q *Queue, x *policy.DeadLetterExchange) error {
	switch to := c.host.config.Resolve(message.Destination{Exchange: x.Name, Key: x.Key}); {
	case c.byPermissions(q.Destination()):
		return c.permitOverflow(q.Destination(), x.Name)
	case x.HasKey || !to.IsQueue() && !to.IsTopic():
		return c.needRight(access.Write, to)
	}
	return nil // without a key of its own, each dead letter is checked as it leaves
}

// makerMayRead reports whether the rights of whoever made a binding let a topic's message through it.
func (h *host) makerMayRead(b *binding, topic string) bool {
	d := message.Topic(topic)
	if b.permitted && !h.config.Governed(d) {
		return true
	}
	user := h.makerOf(b)
	if user == nil {
		return b.trusted
	}
	return user.Can(access.Read, h.name, d) || h.config.SharesWith(topic, b.key) && user.Can(access.Read, h.name, message.Topic(b.key))
}

// makerOf returns the user who has made a binding, or who has that name now. It is nil if there is none.
func (h *host) makerOf(b *binding) *access.User {
	if b.userName != "" && (b.user == nil || b.user.Deleted()) {
		b.user = h.broker.options.Users.Lookup(b.userName)
	}
	if b.user == nil || b.user.Deleted() {
		return nil
	}
	return b.user
}

// recheckRights applies a change of some users to those of them who are connected.
func (h *host) recheckRights(changed func(user string) bool) {
	for c := range h.conns {
		switch user := c.options.User; {
		case !changed(user.Name()):
		case user.Deleted():
			c.end(refusal.New(refusal.Forbidden, "user %q has been deleted", user.Name()))
		case !user.CanEnter(h.name):
			c.end(refusal.New(refusal.Forbidden, "user %q no longer has rights in vhost '%s'", user.Name(), h.name))
		default:
			c.recheckConsumers()
		}
	}
	for q := range h.skippedIn {
		q.Rewind()
		h.markDirty(q)
	}
	clear(h.skippedIn)
	if h.wildcards.Len() > 0 {
		for _, q := range h.queues {
			h.offerToWildcards(q)
		}
	}
}

// recheckConsumers ends those that have lost their right.
func (c *Conn) recheckConsumers() {
	for s := range c.sessions {
		for _, consumer := range slices.Clone(s.consumers) {
			if q := consumer.queue; q.archive != nil {
				c.host.reviewReaders(q)
			} else if err := c.needOn(access.Read, q); err != nil {
				consumer.revoke(err)
			}
		}
	}
}
