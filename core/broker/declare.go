package broker

import (
	"cmp"
	"crypto/rand"
	"strings"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/community"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/queue"
)

// Names that the hub makes up start with one of these.
const (
	temporaryPrefix   = message.ReservedPrefix + "temp."
	amqpPrefix        = "amq."
	directReplyPrefix = "amq.rabbitmq.reply-to."
)

// madeUp reports whether a name has the form of one that the hub gives to a reply queue.
func madeUp(name string) bool {
	return strings.HasPrefix(name, temporaryPrefix) || strings.HasPrefix(name, "amq.gen-") || strings.HasPrefix(name, directReplyPrefix)
}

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
	name, err := h.queueName(asked)
	if err = cmp.Or(s.ended(), err); err != nil {
		return QueueInfo{}, err
	}
	spec.Name = name
	q, err := s.declare(spec)
	if err != nil {
		return QueueInfo{}, err
	}
	s.observe(q)
	info := QueueInfo{q.name, q.Count(queue.Ready) + q.Count(queue.Waiting), len(q.consumers)}
	if name != asked {
		info.Name = strings.Clone(asked)
	}
	return info, nil
}

func (s *Session) declare(spec QueueSpec) (q *line, err error) {
	h := s.conn.host
	q = h.queues[spec.Name]
	if spec.Durable && !spec.Exclusive && !spec.AutoDelete && (q == nil || q.typeByDefault()) {
		spec.Arguments = h.withDefaultType(spec.Arguments)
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

// withDefaultType adds the virtual host's type of queue to arguments that have none.
func (h *host) withDefaultType(arguments message.Properties) message.Properties {
	if h.own.DefaultQueueType != "quorum" {
		return arguments
	}
	return mergeArguments(arguments, message.Properties{{Name: "x-queue-type", Value: message.String("quorum")}})
}

// typeByDefault reports whether a declare that gives no type means the default one. For
// a classic queue that is older than the setting, it still means classic.
func (q *line) typeByDefault() bool { return q.rules.quorum || q.madeOnUse() && !q.byHub }

// observe brings a queue up to date for a client that is about to be told of it.
func (s *Session) observe(q *line) {
	h := s.conn.host
	h.fireTimers()
	h.flush()
	s.conn.await(max(h.defined, q.lastPut))
}

func (h *host) noQueue(name string) *Error {
	return refuse(NotFound, "no queue '%s' in vhost '%s'", name, h.name)
}

func (s *Session) declareQueue(spec QueueSpec) (*line, error) {
	c := s.conn
	q := &line{
		name: strings.Clone(spec.Name), user: c.options.User.Name(), arguments: detach(spec.Arguments), declared: true,
		durable: spec.Durable && !spec.Exclusive, autoDelete: spec.AutoDelete, generated: spec.Name == "",
	}
	if spec.Exclusive {
		q.owner = c
	}
	if q.generated {
		q.name = cmp.Or(spec.Prefix, "amq.gen-") + rand.Text()
	} else if err := checkNewName("queue", q.name); err != nil {
		return nil, err
	}
	if temporary := q.generated && (spec.Exclusive || spec.AutoDelete); !temporary {
		if err := c.need(access.Create, q.destination()); err != nil {
			return nil, err
		}
	} else if err := cmp.Or(c.needForTemporary(q.name), c.tether(q)); err != nil {
		return nil, err
	}
	if err := c.checkNewQueue(q); err != nil {
		return nil, err
	}
	if q.destination() == c.host.defaultGrave() && (!q.durable || q.autoDelete) {
		// It takes other queues' dead letters, so it is as if the hub had made it first.
		q.durable, q.autoDelete, q.owner, q.byHub = true, false, nil, true
	}
	return c.host.addQueue(q), nil
}

// checkNewQueue checks what a client has asked a queue to be.
func (c *Conn) checkNewQueue(q *line) error {
	if err := c.checkArguments(q, q.arguments); err != nil {
		return err
	}
	if kind, _ := q.arguments.Get("x-queue-type"); kind.String() == "quorum" && (!q.durable || q.autoDelete) {
		return refuse(Invalid, "invalid property for queue '%s': a quorum queue is durable, and neither exclusive nor auto-delete", q.name)
	}
	return nil
}

func checkNewName(kind, name string) error {
	switch {
	case len(name) > message.MaxNameLength:
		return refuse(Invalid, "the %s name %.40q... is over %d bytes", kind, name, message.MaxNameLength)
	case reserved(name) || strings.HasPrefix(name, amqpPrefix):
		return refuse(Forbidden, "%s name '%s' has a reserved prefix: '%s' and '%s' are for the hub", kind, name, amqpPrefix, message.ReservedPrefix)
	}
	return nil
}

// checkArguments checks those that a client gives a queue, together with those that the file gives that very name.
func (c *Conn) checkArguments(q *line, given message.Properties) error {
	if err := c.needVirtualTopic(q.name); err != nil {
		return err
	}
	if parsed, fault := parseArguments(given); fault != nil {
		return fault
	} else if parsed.exchange == nil {
		return nil
	}
	merged, _ := parseArguments(mergeArguments(c.host.own.Queues[q.name].Arguments, given))
	return c.needForDeadLetters(q, merged.exchange)
}

func (s *Session) redeclareQueue(q *line, spec QueueSpec) error {
	c, h := s.conn, s.conn.host
	if err := c.reach(q); err != nil {
		return err
	}
	if err := c.needToRedeclare(q, spec.Passive); err != nil || spec.Passive {
		return err
	}
	differs := sameArguments(queueArguments, q.arguments, spec.Arguments, "queue", q.name)
	mayCreate := c.can(access.Create, q.destination())
	if q.byHub || h.fileNames(q) {
		// What the configuration made takes on the arguments of a client that may
		// make it. A client that gives none, or repeats the file's, leaves them alone.
		if differs == nil || len(spec.Arguments) == 0 || h.fileGives(q, spec.Arguments) || !mayCreate {
			return nil
		}
		return c.adopt(q, spec.Arguments)
	}
	switch {
	case spec.Exclusive != (q.owner != nil):
		return lockedQueue(q)
	case q.madeOnUse() && mayCreate:
		return c.adopt(q, spec.Arguments)
	case q.adopted: // it may hold confirmed messages, so it stays durable whatever the flags say
	case spec.Durable != q.durable && !spec.Exclusive:
		return inequivalent("durable", "queue", q.name, spec.Durable, q.durable)
	case spec.AutoDelete != q.autoDelete:
		return inequivalent("auto_delete", "queue", q.name, spec.AutoDelete, q.autoDelete)
	}
	if differs != nil {
		return differs
	}
	return nil
}

// madeOnUse reports whether a send or a subscribe made the queue, and nobody has declared it since.
func (q *line) madeOnUse() bool {
	return !q.declared && !q.adopted && !q.generated && q.source == message.Destination{}
}

// adopt gives a queue that came into being without a declare the arguments of one.
func (c *Conn) adopt(q *line, arguments message.Properties) error {
	if err := c.checkArguments(q, arguments); err != nil {
		return err
	}
	q.arguments, q.user, q.adopted = detach(arguments), c.options.User.Name(), true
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
		s.conn.await(h.defined)
		return 0, cmp.Or(err, s.conn.needToName(message.Queue(name)))
	}
	if err := s.conn.needOn(access.Create, q); err != nil {
		return 0, err
	}
	s.observe(q)
	count, _ := q.Queued()
	switch {
	case q.changing:
		return 0, q.beingChanged()
	case q.promised > 0:
		return 0, q.stillPromised()
	case ifUnused && len(q.consumers) > 0:
		return 0, refuse(Invalid, "queue '%s' in vhost '%s' is in use", name, h.name)
	case ifEmpty && count > 0:
		return 0, refuse(Invalid, "queue '%s' in vhost '%s' is not empty", name, h.name)
	}
	h.deleteQueue(q)
	if q.byHub || h.fileNames(q) || h.fileSubscribes(q) {
		h.applyNames()
	}
	if holder, _, ok := community.HolderOf(name); ok {
		h.makeMailboxes(holder)
	}
	return count, nil
}

// existing returns a queue on which the session has a right.
func (s *Session) existing(name string, right access.Right) (*line, error) {
	name, err := s.conn.managedName(name)
	if err = cmp.Or(s.ended(), err); err != nil {
		return nil, err
	}
	q := s.conn.host.queues[name]
	if q == nil {
		return nil, s.conn.host.noQueue(name)
	}
	return q, s.conn.needOn(right, q)
}

// use is existing, but makes a missing queue if the connection's kind and rights allow.
func (s *Session) use(name string, right access.Right) (*line, error) {
	c, h := s.conn, s.conn.host
	if h.queues[name] == nil && s.ended() == nil && !c.options.Declares {
		if err := c.need(right, message.Queue(name)); err != nil {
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
		return refuse(NotFound, "there is no %.300s, and that name cannot be created", message.Queue(name))
	}
	if meant, isAlias := c.host.own.Aliases[name]; isAlias {
		return refuse(NotFound, "there is no %s, and that name is an alias of %s", message.Queue(name), meant)
	}
	if !c.can(access.Create, message.Queue(name)) {
		return refuse(NotFound, "there is no %s, and user %q may not create it", message.Queue(name), c.options.User.Name())
	}
	if err := c.needVirtualTopic(name); err != nil {
		return err
	}
	q := &line{name: strings.Clone(name), user: c.options.User.Name(), durable: true, byHub: c.options.Internal}
	if !q.byHub {
		q.arguments = c.host.withDefaultType(nil)
	}
	c.host.addQueue(q)
	return nil
}

// Ensure makes a queue as its first use would. For a topic or an exchange it does nothing.
func (s *Session) Ensure(d message.Destination) error {
	h := s.enter()
	defer s.leave()
	d = h.own.Resolve(d)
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
		return d, refuse(Invalid, "a connection may have %d temporary destinations", maxTemporary)
	}
	if err := c.roomForTemporary(); err != nil {
		return d, err
	}
	d = message.Destination{Exchange: private.Exchange, Key: c.privatePrefix() + rand.Text()}
	if err := c.needForTemporary(d.Key); err != nil {
		return message.Destination{}, err
	}
	private.Key = strings.Clone(name)
	if c.temporary[private] = d; !topic {
		h.addQueue(&line{name: d.Key, user: c.options.User.Name(), owner: c, generated: true})
	}
	return d, nil
}

const maxTemporary = 100_000
