package broker

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/community"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/queue"
	"github.com/sluicemq/sluice/core/trail"
)

// Reason is why a message became a dead letter, or was dropped. The numbers are stored.
type Reason uint8

// The reasons. String gives the dead_reason of each.
const (
	Expired Reason = iota + 1
	Undeliverable
	Rejected
	Overflow
	NotWritable
	DestinationDeleted
	Deleted
	Failed
	// These only ever drop a message.
	Unroutable
	Duplicate
	Filtered
)

// reasons holds each one's name here, in RabbitMQ's x-death, and in Joram.
var reasons = [...]struct {
	name, rabbit, joram string
	joramCode           int64
}{
	Expired:            {"expired", "expired", "Expired at %d", 0},
	NotWritable:        {"not_writable", "rejected", "Destination is not writable", 1},
	Undeliverable:      {"undeliverable", "delivery_limit", "Undeliverable after %d tries", 2},
	Deleted:            {"deleted", "rejected", "Message deleted by an admin", 3},
	DestinationDeleted: {"destination_deleted", "rejected", "Deleted destination", 4},
	Overflow:           {"full", "maxlen", "Queue full", 5},
	Failed:             {"error", "rejected", "Unexpected error", 6},
	Rejected:           {"rejected", "rejected", "Unexpected error", 6},
	Unroutable:         {name: "unroutable"},
	Duplicate:          {name: "duplicate"},
	Filtered:           {name: "filtered"},
}

func (r Reason) String() string { return reasons[r].name }

// defaultGrave takes the dead letters that no setting sends elsewhere.
func (h *host) defaultGrave() message.Destination {
	name, _ := h.queueName("dead") // if that is a topic's alias, the letters still need a queue
	return message.Queue(name)
}

// A message that has died maxDeaths times, or dies where dead letters go, is going
// round in a circle. It is kept, but waits for circleDelay each time.
const (
	deadCount   = "dead_count"
	maxDeaths   = 10
	circleDelay = time.Minute
	maxDetail   = 2048
)

// A grave is where a dead letter goes. The zero grave discards it.
type grave struct {
	to       message.Destination
	exchange *deadExchange // if set, to is worked out from it
	keep     bool          // if that leads nowhere, defaultGrave takes the message
	user     string        // who declared the exchange, if a client did
}

func (h *host) keptGrave(policy Policy) grave {
	return grave{to: cmp.Or(valueOr(policy.DeadLetter, DeadLetter{}).To, h.defaultGrave()), keep: true}
}

// isExchange reports whether a setting names an exchange, not a queue or one topic.
func (d *DeadLetter) isExchange() bool {
	return d != nil && !d.To.IsQueue() && (!d.To.IsTopic() || d.To.Key == "")
}

// is reports whether a client's arguments lead where a setting does.
func (x *deadExchange) is(setting *DeadLetter) bool {
	return x != nil && setting != nil && *setting != DeadLetter{} && setting.To == message.Destination{Exchange: x.name, Key: x.key}
}

// graveOf returns where a queue's messages go that die for a reason. Only a setting discards those that
// run out of deliveries, or that fail on their way into a durable queue: no client has asked for that.
func (h *host) graveOf(q *line, policy Policy, reason Reason, keep bool) grave {
	switch {
	case q.rules.exchange != nil:
		g := grave{exchange: q.rules.exchange, keep: keep || q.durable || reason == Undeliverable}
		if q.rules.declaredExchange {
			g.user = q.user
		}
		return g
	case policy.DeadLetter.isExchange():
		to := policy.DeadLetter.To
		return grave{exchange: &deadExchange{to.Exchange, to.Key, to.Key != ""}, keep: true}
	case policy.DeadLetter != nil && *policy.DeadLetter != DeadLetter{}, keep:
		return h.keptGrave(policy)
	case policy.DeadLetter != nil, (q.rules.amqp && reason != Failed || !q.durable) && reason != Undeliverable:
		return grave{}
	}
	return h.keptGrave(policy)
}

// discards reports whether a condemned entry leaves no dead letter.
func (h *host) discards(c chore, e *queue.Entry) bool {
	q, reason, keep := c.queue, fateOf(e), e.Flags&keepFlag != 0
	if reason == 0 || keep {
		return false
	}
	policy := h.policy(q, c.user)
	g := h.graveOf(q, policy, reason, false)
	switch {
	case g.exchange != nil:
		return false
	case reason == Overflow && q.rules.whenFull == dropOldest && policy.DeadLetter == nil:
		return true
	case reason == Overflow && q.rules.whenFull == deadLetterNew && policy.DeadLetter == nil:
		return false
	case reason == Expired && q.durable && policy.DeadLetter == nil && q.reachedOwnTTL(e):
		return false
	case g.to == q.destination():
		return reason != Expired && reason != Overflow // someone wants it out of the dead-letter queue
	}
	return g == grave{} && (policy.DeadLetter != nil || !policy.asksFor(reason))
}

// reachedOwnTTL reports whether an entry's life has lasted for the ttl in the hub's settings,
// so that no client's shorter one has ended it. An entry knows its arrival only to the second.
func (q *line) reachedOwnTTL(e *queue.Entry) bool {
	return q.rules.ownTTL && e.Expires >= int64(e.Enqueued)*1000+q.rules.ttl.Milliseconds()
}

// A death is what a dead letter says of itself.
type death struct {
	reason   Reason
	detail   string
	from     message.Destination
	policy   Policy
	expires  int64
	failures uint16
	// step names the one that stopped it on its way in, and owesSender says that its sender's steps are still to be passed.
	step       string
	owesSender bool
}

// deadLetterEntry admits the dead letter of a condemned entry, whose message is m.
func (a *admission) deadLetterEntry(c chore, e *queue.Entry, m *message.Message) error {
	h, q := a.host, c.queue
	d := death{reason: fateOf(e), detail: c.detail, from: q.destination(), policy: h.policy(q, c.user), expires: e.Expires, failures: e.Failures}
	g := h.graveOf(q, d.policy, d.reason, e.Flags&keepFlag != 0)
	if g == (grave{}) {
		g = h.keptGrave(d.policy)
	}
	h.sealBy(q.rules.guard, m) // a deleted queue cannot be found by its name
	if g.exchange != nil {
		recordDeath(m, q.name, d.reason, h.now)
		g.to = message.Destination{Exchange: g.exchange.name, Key: g.exchange.key}
		if !g.exchange.hasKey {
			g.to.Key = trail.Route(m).Key
		}
		trail.DropSource(m) // it has a new route
	}
	h.rewrite(m, g, d)
	return a.finish(a.routeDeadLetter(m, g, ""))
}

// deadLetter takes a message that is on its way in to the dead letters of d.from instead.
func (a *admission) deadLetter(m *message.Message, l leg, d death) error {
	h, letter := a.host, *m
	letter.Properties = slices.Clone(m.Properties)
	if g := cmp.Or(l.guard, a.guard); g.key != nil && letter.Seal == "" {
		h.noteKey(g)
		g.seal(&letter, l.readers)
	}
	if sender := a.sender(); d.owesSender && sender != nil && sender.options.FlowID != "" {
		annotate(&letter, func(n *annotations) { n.owesSender, n.flowID = true, sender.options.FlowID })
	}
	d.policy = h.policyOfSend(d.from, m.Sender)
	a.way.bury(d.from, d.reason)
	h.rewrite(&letter, h.keptGrave(d.policy), d)
	return a.routeDeadLetter(&letter, h.keptGrave(d.policy), l.stoppedBy)
}

func (h *host) rewrite(m *message.Message, g grave, d death) {
	h.confine(m, d.from)
	deaths := int64(1)
	if _, again := m.Properties.Get(message.DeadReasonProperty); again && g.exchange == nil {
		earlier, _ := integerProperty(m, deadCount)
		deaths = max(earlier, 1) + 1
		m.Properties.Set(deadCount, message.Int(deaths))
	}
	m.Destination, m.Expires, m.TTL, m.DeliverAt = g.to, time.Time{}, message.TTL{}, time.Time{}
	if g.exchange == nil && (deaths > maxDeaths || g.to == d.from && d.reason != Expired && d.reason != Overflow) {
		m.DeliverAt = h.now.Add(circleDelay)
	}
	noted := annotationsOf(m)
	if !noted.literal {
		m.Properties.Delete(scheduleRepeat)
		m.Properties.Delete(scheduleCron)
	}
	if g.exchange == nil || g.exchange.hasKey {
		noted.keys = nil
	}
	noted.owesSender, noted.delayedBy = noted.owesSender || d.owesSender, ""
	m.Annotations = noted.encode()
	m.Properties.Delete(deadStep)
	if d.step != "" {
		m.Properties.Set(deadStep, message.String(d.step))
	}
	detail := cmp.Or(d.detail, d.sentence())
	m.Properties.Set(message.DeadReasonProperty, message.String(d.reason.String()))
	m.Properties.Set(message.DeadDetailProperty, message.String(strings.ToValidUTF8(detail[:min(len(detail), maxDetail)], "?")))
	if d.detail != "" {
		h.sealDetail(m)
	}
	m.Properties.Set(message.DeadFromProperty, message.String(d.from.String()))
	if valueOr(d.policy.JoramErrors, false) && deaths <= maxDeaths {
		d.addJoramError(m)
	}
}

func (d death) sentence() string {
	switch d.reason {
	case Expired:
		return "The message expired at " + timeOf(d.expires).UTC().Format(time.RFC3339) + "."
	case Undeliverable:
		if d.failures == 1 {
			return "The message was delivered once and never acknowledged."
		}
		return fmt.Sprintf("The message was delivered %d times and never acknowledged.", d.failures)
	case Rejected:
		return "A consumer rejected the message."
	case Overflow:
		return "The queue was full."
	case DestinationDeleted:
		return "The queue was deleted."
	case Deleted:
		return "The message was deleted."
	}
	return "The message could not be handled."
}

func (d death) addJoramError(m *message.Message) {
	n, _ := integerProperty(m, "JMS_JORAM_ERRORCOUNT")
	n++
	cause := reasons[d.reason].joram
	switch d.reason {
	case Expired:
		cause = fmt.Sprintf(cause, d.expires)
	case Undeliverable:
		cause = fmt.Sprintf(cause, d.failures)
	}
	m.Properties.Set("JMS_JORAM_ERRORCOUNT", message.SizedInt(message.KindInt32, int64(int32(n))))
	m.Properties.Set(fmt.Sprint("JMS_JORAM_ERRORCODE_", n), message.SizedInt(message.KindInt32, reasons[d.reason].joramCode))
	m.Properties.Set(fmt.Sprint("JMS_JORAM_ERRORCAUSE_", n), message.String(cause))
}

// routeDeadLetter takes a dead letter to its grave. stoppedBy names the chain that made it one, if any did.
func (a *admission) routeDeadLetter(m *message.Message, g grave, stoppedBy string) error {
	h := a.host
	l := leg{origin: fromDeadLetter, keep: g.keep, stoppedBy: stoppedBy}
	if g.exchange != nil {
		// Through an exchange it is a message like any other, which a full queue may refuse.
		l.origin, l.keys = fromDeadLetterExchange, annotationsOf(m).keys
		if h.resolveRoute(m, l.keys) != nil {
			return a.keep(m, l)
		}
		g.to = m.Destination
	}
	if g.user != "" {
		l.by = &agent{h.broker.options.Users.Lookup(g.user)}
	}
	switch {
	case community.Governs(g.to): // it would be a post in its first sender's name
		return a.keep(m, l)
	case l.by != nil && l.by.user != nil && !h.mayDeadLetter(l.by.user, g.to, l.keys):
		return a.keep(m, l)
	case g.exchange == nil && g.to.IsQueue():
		h.ownQueue(g.to.Key)
	}
	return a.routeOrKeep(m, l)
}

// mayDeadLetter checks the right to send to a dead-letter exchange, with each of a message's routing keys.
// Permissions are asked only at the declare, as in RabbitMQ.
func (h *host) mayDeadLetter(user *access.User, to message.Destination, keys []string) bool {
	return !slices.ContainsFunc(append([]string{to.Key}, keys...), func(key string) bool {
		d := message.Destination{Exchange: to.Exchange, Key: key}
		return community.Governs(d) || !user.HasPermissions() && !user.Can(access.Write, h.name, d)
	})
}

// keep puts a dead letter that cannot go where it should on the default queue for those. If the
// steps of that queue stop it too, it is stored there as it is.
func (a *admission) keep(m *message.Message, l leg) error {
	letter, q := *m, a.host.ownQueue(a.host.defaultGrave().Key)
	letter.Destination = q.destination()
	next := leg{origin: fromDeadLetter, keep: true, lastResort: true, stoppedBy: l.stoppedBy, secrecy: l.secrecy}
	if l.lastResort {
		return a.place(&letter, &next, []*line{q}, nil, nil)
	}
	return a.routeOrKeep(&letter, next)
}

func (h *host) policyOfSend(to message.Destination, user string) Policy {
	exact, matched := h.configured(to)
	return h.config.Users[user].or(exact.Policy).or(matched.Policy).or(h.config.Defaults.Policy)
}

// undeliverable keeps a message that cannot be sent as a dead letter, if a policy asks for that, and
// returns the cause, which the sender is told all the same. It may let go of the lock.
func (c *Conn) undeliverable(m *message.Message, l *leg, reason Reason, cause error) error {
	h := c.host
	if !h.policyOfSend(m.Destination, m.Sender).asksFor(reason) || !h.broker.fits(len(m.Body)) || h.checkHead(m, m.AppendHead(nil)) != nil {
		return cause
	}
	a, letter := &admission{host: h}, *m
	letter.Serial = h.journal.NextID()
	if a.finish(a.deadLetter(&letter, *l, death{reason: reason, detail: cause.Error(), from: m.Destination, owesSender: true})) == nil {
		h.atomically(func(w *write) { _ = a.store(w) }) // a dead letter is never refused
	}
	return cause
}

// diedAt returns where a dead letter died, or the zero destination.
func diedAt(m *message.Message) message.Destination {
	value, _ := m.Properties.Get(message.DeadFromProperty)
	d, err := message.ParseDestination(value.String())
	if err != nil {
		return message.Destination{}
	}
	return d
}
