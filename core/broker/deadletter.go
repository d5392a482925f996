package broker

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/community"
	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/queue"
)

// Reason is why a message became a dead letter. The numbers are stored.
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
}

func (r Reason) String() string { return reasons[r].name }

// defaultGrave takes the dead letters that no setting sends elsewhere.
var defaultGrave = message.Queue("dead")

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
	user     string        // who chose the exchange
}

func keptGrave(policy Policy) grave {
	return grave{to: cmp.Or(valueOr(policy.DeadLetter, DeadLetter{}).To, defaultGrave), keep: true}
}

// isExchange reports whether a setting names an exchange, not a queue or one topic.
func (d *DeadLetter) isExchange() bool {
	return d != nil && !d.To.IsQueue() && (!d.To.IsTopic() || d.To.Key == "")
}

// is reports whether a client's arguments lead where a setting does.
func (x *deadExchange) is(setting *DeadLetter) bool {
	return x != nil && setting != nil && *setting != DeadLetter{} && setting.To == message.Destination{Exchange: x.name, Key: x.key}
}

func (h *host) graveOf(q *line, policy Policy, keep bool) grave {
	switch {
	case q.rules.exchange != nil:
		return grave{exchange: q.rules.exchange, keep: keep || q.rules.exchange.is(policy.DeadLetter), user: q.user}
	case policy.DeadLetter.isExchange():
		to := policy.DeadLetter.To
		return grave{exchange: &deadExchange{to.Exchange, to.Key, to.Key != ""}, keep: true}
	case policy.DeadLetter != nil && *policy.DeadLetter != DeadLetter{}, keep:
		return keptGrave(policy)
	case policy.DeadLetter != nil, q.rules.amqp, !q.durable:
		return grave{}
	}
	return keptGrave(policy)
}

// discards reports whether a condemned entry leaves no dead letter.
func (h *host) discards(c chore, e *queue.Entry) bool {
	q, reason, keep := c.queue, fateOf(e), e.Flags&keepFlag != 0
	if reason == 0 || keep {
		return false
	}
	policy := h.policy(q, c.user)
	g := h.graveOf(q, policy, false)
	switch {
	case g.exchange != nil:
		return false
	case reason == Expired && policy.DeadLetter == nil && community.Governs(cmp.Or(q.source, q.destination())):
		return true // or a post would stay for good, once for each member
	case reason == Overflow && q.rules.whenFull == dropOldest && policy.DeadLetter == nil:
		return true
	case reason == Overflow && q.rules.whenFull == deadLetterNew && policy.DeadLetter == nil:
		return false
	case g.to == q.destination():
		return reason != Expired && reason != Overflow // someone wants it out of the dead-letter queue
	}
	return g == grave{} && (policy.DeadLetter != nil || !policy.asksFor(reason))
}

// A death is what a dead letter says of itself.
type death struct {
	reason   Reason
	detail   string
	from     message.Destination
	policy   Policy
	expires  int64
	failures uint16
}

// deadLetter turns the message of a condemned entry into its dead letter.
func (h *host) deadLetter(c chore, e *queue.Entry, m *message.Message) grave {
	q := c.queue
	d := death{fateOf(e), c.detail, q.destination(), h.policy(q, c.user), e.Expires, e.Failures}
	g := h.graveOf(q, d.policy, e.Flags&keepFlag != 0)
	if g == (grave{}) {
		g = keptGrave(d.policy)
	}
	h.sealBy(q.rules.guard, m) // a deleted queue cannot be found by its name
	if g.exchange != nil {
		recordDeath(m, q.name, d.reason, h.now)
		if g.to = (message.Destination{Exchange: g.exchange.name, Key: g.exchange.key}); !g.exchange.hasKey {
			g.to.Key = m.Destination.Key
		}
	}
	h.rewrite(m, g, d)
	return g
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
	m.Properties.Delete(scheduleRepeat)
	m.Properties.Delete(scheduleCron)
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

// inter puts a dead letter in its grave.
func (h *host) inter(m *message.Message, content *journal.Content, g grave) {
	if g.exchange == nil && g.to.IsQueue() {
		h.ownQueue(g.to.Key)
	}
	if community.Governs(g.to) { // it would be a post in its first sender's name, past the channel's steps
		g = grave{to: defaultGrave, keep: true}
		h.ownQueue(g.to.Key)
		m.Destination = g.to
	}
	targets := h.route(m, nil)
	if g.exchange != nil {
		user := h.broker.options.Users.Lookup(g.user)
		if user != nil && !user.Can(access.Write, h.name, g.to) || g.user != "" && h.checkBypass(user, g.to, targets) != nil {
			targets, g.keep = nil, true
		}
		targets = slices.DeleteFunc(targets, func(q *line) bool { return closesLoop(m, q.name) })
	}
	targets = targets[:min(len(targets), journal.MaxPlaces)]
	// Through an exchange it is a message like any other, which a full queue may refuse.
	placed := len(targets) > 0 && h.enqueue(m, content, targets, g.exchange == nil) == nil
	if !placed && g.keep {
		_ = h.enqueue(m, content, []*line{h.ownQueue(defaultGrave.Key)}, true) // a dead letter is never refused
	}
}

func (h *host) policyOfSend(to message.Destination, user string) Policy {
	exact, matched := h.configured(to)
	return h.config.Users[user].or(exact.Policy).or(matched.Policy).or(h.config.Defaults.Policy)
}

// undeliverable keeps a message that cannot be sent as a dead letter, if a policy
// asks for that, and returns the cause, which the sender is told all the same.
func (c *Conn) undeliverable(m *message.Message, reason Reason, cause error) error {
	h := c.host
	if policy := h.policyOfSend(m.Destination, m.Sender); policy.asksFor(reason) && h.broker.fits(len(m.Body)) {
		letter := *m
		letter.Serial, letter.Properties = h.journal.NextID(), slices.Clone(m.Properties)
		h.rewrite(&letter, keptGrave(policy), death{reason: reason, detail: cause.Error(), from: m.Destination, policy: policy})
		if r := replace(&letter)[0]; h.checkHead(&letter, r.content.Head) == nil {
			h.inter(&letter, &r.content, keptGrave(policy))
		}
	}
	return cause
}
