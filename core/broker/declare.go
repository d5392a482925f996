package broker

import (
	"cmp"
	"crypto/rand"
	"strings"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/internal/rights"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/naming"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/core/queue"
	"github.com/sluicemq/sluice/core/refusal"
)

// A QueueSpec is an AMQP queue.declare.
type QueueSpec struct {
	// Name is made up by the hub if it is empty. Such a name starts with Prefix,
	// by default "amq.gen-", and anyone who learns it may send to the queue.
	Name, Prefix                            string
	Passive, Durable, Exclusive, AutoDelete bool
	// Arguments are RabbitMQ's x- arguments. Unknown ones are ignored.
	Arguments message.Properties
}

// QueueInfo answers a declare.
type QueueInfo struct {
	Name                string
	Messages, Consumers int
}

// DeclareQueue makes a queue, or checks that the one of that name is like spec.
func (s *Session) DeclareQueue(spec QueueSpec) (QueueInfo, error) {
	h, asked := s.enter(), spec.Name
	defer s.leave()
	name, err := h.config.ResolveQueue(asked)
	err = cmp.Or(s.ended(), err)
	if err != nil {
		return QueueInfo{}, err
	}
	spec.Name = name
	q, err := s.declare(spec)
	if err != nil {
		return QueueInfo{}, err
	}
	s.observe(q)
	info := QueueInfo{q.Name, q.Count(queue.Ready) + q.Count(queue.Waiting), len(q.consumers)}
	if name != asked {
		info.Name = strings.Clone(asked)
	}
	return info, nil
}

func (s *Session) declare(spec QueueSpec) (q *Queue, err error) {
	h := s.conn.host
	q = h.queues[spec.Name]
	if spec.Durable && !spec.Exclusive && !spec.AutoDelete && (q == nil || q.typeByDefault()) {
		spec.Arguments = h.config.WithDefaultType(spec.Arguments)
	}
	switch {
	case q != nil:
		err = s.redeclareQueue(q, spec)
	case spec.Passive:
		err = h.noQueue(spec.Name)
	default:
		q, err = s.declareQueue(spec)
	}
	if err == nil {
		h.touch(q)
	}
	return q, err
}

// typeByDefault reports whether a declare that gives no type means the default one. For
// a classic queue that is older than the setting, it still means classic.
func (q *Queue) typeByDefault() bool { return q.rules.Quorum || q.MadeOnUse() && !q.ByHub }

// observe brings a queue up to date for a client that is about to be told of it.
func (s *Session) observe(q *Queue) {
	h := s.conn.host
	h.fireTimers()
	h.flush()
	s.conn.await(max(h.topology.DefinedAt, q.lastPut))
}

func (h *host) noQueue(name string) *refusal.Error {
	return refusal.New(refusal.NotFound, "no queue '%s' in vhost '%s'", name, h.name)
}

func (s *Session) declareQueue(spec QueueSpec) (*Queue, error) {
	c := s.conn
	q := newQueue(policy.Definition{
		Name: strings.Clone(spec.Name), User: c.options.User.Name(), Arguments: cloneProperties(spec.Arguments),
		Declared: true, Durable: spec.Durable && !spec.Exclusive, AutoDelete: spec.AutoDelete, Generated: spec.Name == "",
	})
	if spec.Exclusive {
		q.ExclusiveTo = c.id
	}
	if q.Generated {
		q.Name = cmp.Or(spec.Prefix, "amq.gen-") + rand.Text()
	} else if err := checkNewName("queue", q.Name); err != nil {
		return nil, err
	}
	if temporary := q.Generated && (spec.Exclusive || spec.AutoDelete); !temporary {
		if err := c.rights.Need(access.Create, q.Destination()); err != nil {
			return nil, err
		}
	} else if err := cmp.Or(c.rights.NeedForTemporary(q.Name), c.confineToQuota(q)); err != nil {
		return nil, err
	}
	if err := c.checkNewQueue(q); err != nil {
		return nil, err
	}
	if q.Destination() == c.host.config.DeadLetterQueue() && (!q.Durable || q.AutoDelete) {
		// It takes other queues' dead letters, so it is as if the hub had made it first.
		q.Durable, q.AutoDelete, q.ExclusiveTo, q.ByHub = true, false, 0, true
	}
	return c.host.addQueue(q), nil
}

// checkNewQueue checks what a client has asked a queue to be.
func (c *Conn) checkNewQueue(q *Queue) error {
	if err := c.checkArguments(q, q.Arguments); err != nil {
		return err
	}
	if kind, _ := q.Arguments.Get("x-queue-type"); kind.String() == "quorum" && (!q.Durable || q.AutoDelete) {
		return refusal.New(refusal.Invalid, "invalid property for queue '%s': a quorum queue is durable, and neither exclusive nor auto-delete", q.Name)
	}
	return nil
}

func checkNewName(kind, name string) error {
	switch {
	case len(name) > message.MaxNameLength:
		return refusal.New(refusal.Invalid, "the %s name %.40q... is over %d bytes", kind, name, message.MaxNameLength)
	case naming.IsReserved(name) || strings.HasPrefix(name, naming.AMQPPrefix):
		return refusal.New(refusal.Forbidden, "%s name '%s' has a reserved prefix: '%s' and '%s' are for the hub", kind, name, naming.AMQPPrefix, message.ReservedPrefix)
	}
	return nil
}

// checkArguments checks those that a client gives a queue, together with those that the file gives that very name.
func (c *Conn) checkArguments(q *Queue, given message.Properties) error {
	if err := c.rights.NeedVirtualTopic(q.Name); err != nil {
		return err
	}
	if parsed, fault := policy.ParseArguments(given); fault != nil {
		return fault
	} else if parsed.Exchange == nil {
		return nil
	}
	merged, _ := policy.ParseArguments(policy.MergeArguments(c.host.config.Queues[q.Name].Arguments, given))
	return c.rights.NeedForDeadLetters(&q.Node, merged.Exchange)
}

func (s *Session) redeclareQueue(q *Queue, spec QueueSpec) error {
	c, h := s.conn, s.conn.host
	if err := c.rights.NeedNotLocked(&q.Node); err != nil {
		return err
	}
	if err := c.rights.NeedToRedeclare(&q.Node, spec.Passive); err != nil || spec.Passive {
		return err
	}
	differs := policy.SameArguments(policy.QueueArgumentNames, q.Arguments, spec.Arguments, "queue", q.Name)
	mayCreate := c.rights.Can(access.Create, q.Destination())
	if q.ByHub || h.config.Names(q.Destination()) {
		// What the configuration made takes on the arguments of a client that may
		// make it. A client that gives none, or repeats the file's, leaves them alone.
		if differs == nil || len(spec.Arguments) == 0 || h.config.GivesArguments(q.Name, spec.Arguments) || !mayCreate {
			return nil
		}
		return c.adopt(q, spec.Arguments)
	}
	switch {
	case spec.Exclusive != (q.ExclusiveTo != 0):
		return rights.Locked(&q.Node)
	case q.MadeOnUse() && mayCreate:
		return c.adopt(q, spec.Arguments)
	case q.Adopted: // it may hold confirmed messages, so it stays durable whatever the flags say
	case spec.Durable != q.Durable && !spec.Exclusive:
		return policy.Inequivalent("durable", "queue", q.Name, spec.Durable, q.Durable)
	case spec.AutoDelete != q.AutoDelete:
		return policy.Inequivalent("auto_delete", "queue", q.Name, spec.AutoDelete, q.AutoDelete)
	}
	if differs != nil {
		return differs
	}
	return nil
}

// adopt gives a queue that came into being without a declare the arguments of one.
func (c *Conn) adopt(q *Queue, arguments message.Properties) error {
	if err := c.checkArguments(q, arguments); err != nil {
		return err
	}
	q.Arguments, q.User, q.Adopted = cloneProperties(arguments), c.options.User.Name(), true
	c.host.saveQueue(q)
	c.host.applyRules(q)
	return nil
}

// DeleteQueue removes a queue, if there is one, and returns how many messages
// were waiting in it. One that the configuration names comes back empty.
func (s *Session) DeleteQueue(name string, ifUnused, ifEmpty bool) (int, error) {
	h := s.enter()
	defer s.leave()
	name, err := s.conn.managedName(name)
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
	case h.bulk.queue == q:
		return 0, q.errBeingChanged()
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

// existing returns a queue on which the session has a right.
func (s *Session) existing(name string, right access.Right) (*Queue, error) {
	name, err := s.conn.managedName(name)
	err = cmp.Or(s.ended(), err)
	if err != nil {
		return nil, err
	}
	q := s.conn.host.queues[name]
	if q == nil {
		return nil, s.conn.host.noQueue(name)
	}
	return q, s.conn.rights.NeedOn(right, &q.Node)
}

// use is existing, but makes a missing queue if the connection's kind and rights allow.
func (s *Session) use(name string, right access.Right) (*Queue, error) {
	c, h := s.conn, s.conn.host
	if h.queues[name] == nil && s.ended() == nil && !c.options.Declares {
		if err := c.rights.Need(right, message.Queue(name)); err != nil {
			return nil, err
		}
		if err := c.create(name); err != nil {
			return nil, err
		}
	}
	return s.existing(name, right)
}

// create makes a queue on first use.
func (c *Conn) create(name string) error {
	if name == "" || checkNewName("queue", name) != nil {
		return refusal.New(refusal.NotFound, "there is no %.300s, and that name cannot be created", message.Queue(name))
	}
	if meant, isAlias := c.host.config.Aliases[name]; isAlias {
		return refusal.New(refusal.NotFound, "there is no %s, and that name is an alias of %s", message.Queue(name), meant)
	}
	if !c.rights.Can(access.Create, message.Queue(name)) {
		return refusal.New(refusal.NotFound, "there is no %s, and user %q may not create it", message.Queue(name), c.options.User.Name())
	}
	if err := c.rights.NeedVirtualTopic(name); err != nil {
		return err
	}
	q := newQueue(policy.Definition{Name: strings.Clone(name), User: c.options.User.Name(), Durable: true, ByHub: c.options.Internal})
	if !q.ByHub {
		q.Arguments = c.host.config.WithDefaultType(nil)
	}
	c.host.addQueue(q)
	return nil
}

// Ensure makes a queue as its first use would. For a topic or an exchange it does nothing.
func (s *Session) Ensure(d message.Destination) error {
	h := s.enter()
	defer s.leave()
	d = h.config.Resolve(d)
	if err := s.ended(); err != nil || !d.IsQueue() || h.queues[d.Key] != nil {
		return err
	}
	return s.conn.create(d.Key)
}

// Temporary returns the queue or topic behind a name that is private to the
// connection, and makes it on first use. Only this connection can consume from
// it, any that learns the result can send to it, and it ends with the connection.
func (s *Session) Temporary(name string, topic bool) (message.Destination, error) {
	c, h := s.conn, s.enter()
	defer s.leave()
	private := message.Queue(name)
	if topic {
		private = message.Topic(name)
	}
	d, known := c.temporary[private]
	if err := s.ended(); err != nil || known && (topic || h.queues[d.Key] != nil) {
		return d, err
	}
	if len(c.temporary) >= maxTemporary {
		return d, refusal.New(refusal.Invalid, "a connection may have %d temporary destinations", maxTemporary)
	}
	if err := c.checkTemporary(); err != nil {
		return d, err
	}
	d = message.Destination{Exchange: private.Exchange, Key: c.rights.PrivatePrefix() + rand.Text()}
	if err := c.rights.NeedForTemporary(d.Key); err != nil {
		return message.Destination{}, err
	}
	private.Key = strings.Clone(name)
	c.temporary[private] = d
	if !topic {
		h.addQueue(newQueue(policy.Definition{Name: d.Key, User: c.options.User.Name(), ExclusiveTo: c.id, Generated: true}))
	}
	return d, nil
}

const maxTemporary = 100_000

// cloneProperties copies properties that may point into a client's read buffer.
func cloneProperties(p message.Properties) message.Properties { return message.Table(p).Table() }
