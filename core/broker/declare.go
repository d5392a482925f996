package broker

import (
	"cmp"
	"strings"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/bulk"
	"github.com/sluicemq/sluice/core/declare"
	"github.com/sluicemq/sluice/core/internal/topology"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/core/queue"
	"github.com/sluicemq/sluice/core/refusal"
)

// A session's declares go to package declare, which has the rules.

// declare runs one with the lock held. Its reply waits until the definitions that it has seen are on disk.
func (s *Session) declare(operation func(*declare.Client) error) error {
	h := s.enter()
	defer s.leave()
	s.conn.await(h.topology.DefinedAt)
	if err := s.ended(); err != nil {
		return err
	}
	return operation(&s.conn.declarer)
}

// DeclareExchange makes an exchange, or checks that the one of that name is like spec.
func (s *Session) DeclareExchange(spec declare.ExchangeSpec) error {
	return s.declare(func(c *declare.Client) error { return c.Exchange(spec) })
}

// DeleteExchange removes an exchange and its bindings, if there is one. One that
// the configuration names comes back as configured.
func (s *Session) DeleteExchange(name string, ifUnused bool) error {
	return s.declare(func(c *declare.Client) error {
		err := c.DeleteExchange(name, ifUnused)
		if _, configured := c.Config.Exchanges[name]; configured && err == nil {
			s.conn.host.configureRouting()
		}
		return err
	})
}

// Bind adds a binding. It takes a right on the exchange, and one on what it leads to.
func (s *Session) Bind(spec declare.BindingSpec) error {
	return s.declare(func(c *declare.Client) error { return c.Bind(spec) })
}

// Unbind removes a binding, if there is one. One that the configuration names is refused.
func (s *Session) Unbind(spec declare.BindingSpec) error {
	return s.declare(func(c *declare.Client) error { return c.Unbind(spec) })
}

// Temporary returns the queue or topic behind a name that is private to the connection; see declare.Client.Temporary.
func (s *Session) Temporary(name string, topic bool) (d message.Destination, err error) {
	err = s.declare(func(c *declare.Client) error {
		d, err = c.Temporary(name, topic)
		return err
	})
	return d, err
}

// RequestQueue comes before a send to a queue. It makes that as the request says, or checks that it is so.
func (s *Session) RequestQueue(name string, r declare.QueueRequest) error {
	return s.declare(func(c *declare.Client) error {
		if d := c.Config.Resolve(message.Queue(name)); d.IsQueue() {
			return c.Request(d.Key, r, access.Write)
		}
		return nil
	})
}

// DeclareSubscription makes the subscription that Subscribe would, and no consumer.
func (s *Session) DeclareSubscription(options SubscribeOptions) error {
	return s.declare(func(c *declare.Client) error {
		options.Source = c.Config.Resolve(options.Source)
		if options.Source.IsQueue() || !options.Durable {
			return refusal.New(refusal.Invalid, "only a durable subscription to a topic or an exchange can be made without a consumer")
		}
		_, err := c.Subscription(options.subscription())
		return err
	})
}

// QueueInfo answers a declare.
type QueueInfo struct {
	Name                string
	Messages, Consumers int
}

// DeclareQueue makes a queue, or checks that the one of that name is like spec.
func (s *Session) DeclareQueue(spec declare.QueueSpec) (QueueInfo, error) {
	h, asked := s.enter(), spec.Name
	defer s.leave()
	name, err := h.config.ResolveQueue(asked)
	err = cmp.Or(s.ended(), err)
	if err != nil {
		return QueueInfo{}, err
	}
	spec.Name = name
	node, err := s.conn.declarer.Queue(spec)
	if err != nil {
		return QueueInfo{}, err
	}
	q := h.queues[node.Name]
	s.observe(q)
	info := QueueInfo{q.Name, q.Count(queue.Ready) + q.Count(queue.Waiting), len(q.consumers)}
	if name != asked {
		info.Name = strings.Clone(asked)
	}
	return info, nil
}

// observe brings a queue up to date for a client that is about to be told of it.
func (s *Session) observe(q *Queue) {
	h := s.conn.host
	h.fireTimers()
	h.flush()
	s.conn.await(max(h.topology.DefinedAt, q.lastPut))
}

// DeleteQueue removes a queue, if there is one, and returns how many messages
// were waiting in it. One that the configuration names comes back empty.
func (s *Session) DeleteQueue(name string, ifUnused, ifEmpty bool) (int, error) {
	h := s.enter()
	defer s.leave()
	name, err := s.conn.declarer.RealName(name)
	if err != nil {
		return 0, err
	}
	q := h.queues[name]
	if err := s.ended(); err != nil || q == nil {
		s.conn.await(h.topology.DefinedAt)
		return 0, cmp.Or(err, s.conn.rights.NeedToName(message.Queue(name)))
	}
	if err := s.conn.rights.NeedOn(access.Create, &q.Node); err != nil {
		return 0, err
	}
	s.observe(q)
	count, _ := q.Queued()
	switch {
	case h.bulk.IsChanging(q):
		return 0, bulk.ErrChanging(q)
	case q.prepared > 0:
		return 0, q.errPrepared()
	case ifUnused && len(q.consumers) > 0:
		return 0, refusal.New(refusal.Invalid, "queue '%s' in vhost '%s' is in use", name, h.name)
	case ifEmpty && count > 0:
		return 0, refusal.New(refusal.Invalid, "queue '%s' in vhost '%s' is not empty", name, h.name)
	}
	h.deleteAndRecreate(q)
	if h.config.Governed(q.Destination()) {
		h.namespace.QueueDeleted(q.Name)
	}
	return count, nil
}

// Ensure makes a queue as its first use would. For a topic or an exchange it does nothing.
func (s *Session) Ensure(d message.Destination) error {
	h := s.enter()
	defer s.leave()
	d = h.config.Resolve(d)
	if err := s.ended(); err != nil || !d.IsQueue() || h.queues[d.Key] != nil {
		return err
	}
	return s.conn.declarer.Create(d.Key)
}

// Unsubscribe removes a named subscription and its messages. It must have no consumer.
// One that the configuration names comes back empty.
func (s *Session) Unsubscribe(name string) error {
	h := s.enter()
	defer s.leave()
	q, err := s.existing(message.SubscriptionPrefix+name, access.Create)
	switch {
	case refusal.CodeOf(err) == refusal.NotFound:
		return refusal.New(refusal.NotFound, "there is no subscription %q", name)
	case err != nil:
		return err
	case len(q.consumers) > 0:
		return refusal.New(refusal.Locked, "%s still has a consumer", q.Destination())
	case h.bulk.IsChanging(q):
		return bulk.ErrChanging(q)
	case q.prepared > 0:
		return q.errPrepared()
	}
	h.deleteAndRecreate(q)
	return nil
}

// UnsubscribeQueue deletes the queue that a subscriber has named, and its messages.
func (s *Session) UnsubscribeQueue(name string) error {
	name = s.Resolve(message.Queue(name)).Key
	h := s.enter()
	stored, exists := s.conn.declarer.StoredSubscription(name), h.queues[name] != nil
	s.leave()
	if stored != nil {
		if err := s.Unsubscribe(name); err != nil || !exists {
			return err
		}
	}
	_, err := s.DeleteQueue(name, false, false)
	return err
}

// MayDeclare checks what a declare takes even of a queue that exists, for a protocol in
// which RabbitMQ declares a queue whenever a client names it.
func (s *Session) MayDeclare(queue string) error {
	if !s.conn.options.User.HasPermissions() {
		return nil
	}
	h := s.enter()
	defer s.leave()
	if d := h.config.Resolve(message.Queue(queue)); d.IsQueue() {
		return s.conn.rights.NeedToName(d)
	}
	return nil
}

// Resolve is for a listener that has to know whether a name is a queue's. The other methods resolve aliases themselves.
func (s *Session) Resolve(d message.Destination) message.Destination {
	h := s.enter()
	defer s.leave()
	return h.config.Resolve(d)
}

// existing returns a queue on which the session has a right.
func (s *Session) existing(name string, right access.Right) (*Queue, error) {
	return s.findQueue(s.conn.declarer.Existing, name, right)
}

// use is existing, but makes a missing queue if the connection's kind and rights allow.
func (s *Session) use(name string, right access.Right) (*Queue, error) {
	return s.findQueue(s.conn.declarer.Use, name, right)
}

func (s *Session) findQueue(find func(string, access.Right) (*topology.Node, error), name string, right access.Right) (*Queue, error) {
	if err := s.ended(); err != nil {
		return nil, err
	}
	node, err := find(name, right)
	if node == nil {
		return nil, err
	}
	return s.conn.host.queues[node.Name], err
}

// connQueues are a host's queues as a connection's declare.Client sees them.
type connQueues struct{ *Conn }

func (c connQueues) Find(name string) *topology.Node {
	if q := c.host.queues[name]; q != nil {
		return &q.Node
	}
	return nil
}

func (c connQueues) of(n *topology.Node) *Queue             { return c.host.queues[n.Name] }
func (c connQueues) Add(d policy.Definition) *topology.Node { return &c.host.addQueue(d).Node }
func (c connQueues) Delete(n *topology.Node)                { c.host.deleteQueue(c.of(n)) }
func (c connQueues) Touch(n *topology.Node)                 { c.host.touch(c.of(n)) }
func (c connQueues) Target(n *topology.Node) topology.Queue { return c.of(n) }
func (c connQueues) Consumers(n *topology.Node) int         { return len(c.of(n).consumers) }
func (c connQueues) IsFromFirstRelease(n *topology.Node) bool {
	return c.host.upgrade.Predates(c.of(n).id)
}
func (c connQueues) Quota() *policy.Quota { return c.quota() }

func (c connQueues) Redefine(n *topology.Node, source message.Destination) {
	c.host.redefineQueue(c.of(n), source)
}

func (c connQueues) Messages(n *topology.Node) int {
	count, _ := c.of(n).Total()
	return count
}

func (c connQueues) CountTemporary(ofUser bool) (count int) {
	for _, other := range c.host.conns {
		if other == c.Conn || ofUser && other.options.User == c.options.User {
			count += max(len(other.exclusive), other.declarer.Temporaries())
		}
	}
	return count
}

func (c connQueues) CheckNamespaceSubscription() error {
	return c.host.namespace.CheckSubscription(c.options.User)
}
