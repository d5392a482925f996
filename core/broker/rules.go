package broker

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/community"
	"github.com/sluicemq/sluice/core/message"
)

// rules are a queue's settings from all their sources. For each one an exact name
// beats a client's arguments, which beat the longest pattern, which beats the
// hub's default. A user's policy comes between the last two.
type rules struct {
	policy Policy // without the user's and the hub's; see host.policy
	// exchange, if set, takes dead letters as RabbitMQ's dead-letter exchange does.
	exchange *deadExchange
	// declaredExchange is set if a client has named that, and so needs the right to send there.
	declaredExchange bool

	maxMessages, maxBytes int64 // -1 if there is none
	whenFull              string
	alone                 bool // when full, other queues still get the message
	deadLetterRefused     bool
	ttl                   time.Duration // -1 if there is none
	ownTTL                bool          // ttl is a setting's, not an argument's
	unusedFor             time.Duration // 0 if the queue never expires
	maxPriority           int           // -1 if the arguments give none
	dispatch              string
	singleActive          bool
	ackTimeout            time.Duration
	steps                 namedChain
	guard                 guard
	paused                Activities
	threshold             load // 0 where there is none

	// amqp is set for a queue that an AMQP client has declared, or whose settings have arguments.
	// It orders and discards as RabbitMQ's does.
	amqp, quorum, jmsHeaders bool
	consumerTimeout          time.Duration
}

func (p Policy) or(fallback Policy) Policy {
	if p.DeadLetterOn == nil {
		p.DeadLetterOn = fallback.DeadLetterOn
	}
	return Policy{
		MaxDeliveries:      cmp.Or(p.MaxDeliveries, fallback.MaxDeliveries),
		RedeliveryDelay:    cmp.Or(p.RedeliveryDelay, fallback.RedeliveryDelay),
		RedeliveryBackoff:  cmp.Or(p.RedeliveryBackoff, fallback.RedeliveryBackoff),
		MaxRedeliveryDelay: cmp.Or(p.MaxRedeliveryDelay, fallback.MaxRedeliveryDelay),
		DeadLetter:         cmp.Or(p.DeadLetter, fallback.DeadLetter),
		DeadLetterOn:       p.DeadLetterOn,
		JoramErrors:        cmp.Or(p.JoramErrors, fallback.JoramErrors),
	}
}

func (s Settings) or(fallback Settings) Settings {
	if s.Steps == nil {
		s.Steps = fallback.Steps
	}
	if s.Paused == nil {
		s.Paused = fallback.Paused
	}
	return Settings{
		Policy:            s.Policy.or(fallback.Policy),
		Owner:             cmp.Or(s.Owner, fallback.Owner),
		MaxMessages:       cmp.Or(s.MaxMessages, fallback.MaxMessages),
		MaxBytes:          cmp.Or(s.MaxBytes, fallback.MaxBytes),
		WhenFull:          cmp.Or(s.WhenFull, fallback.WhenFull),
		TTL:               cmp.Or(s.TTL, fallback.TTL),
		Dispatch:          cmp.Or(s.Dispatch, fallback.Dispatch),
		SingleActive:      cmp.Or(s.SingleActive, fallback.SingleActive),
		UnitOfOrder:       cmp.Or(s.UnitOfOrder, fallback.UnitOfOrder),
		AckTimeout:        cmp.Or(s.AckTimeout, fallback.AckTimeout),
		Audit:             cmp.Or(s.Audit, fallback.Audit),
		Track:             cmp.Or(s.Track, fallback.Track),
		Arguments:         mergeArguments(s.Arguments, fallback.Arguments),
		JMSHeaders:        cmp.Or(s.JMSHeaders, fallback.JMSHeaders),
		Paused:            s.Paused,
		Steps:             s.Steps,
		Encrypt:           cmp.Or(s.Encrypt, fallback.Encrypt),
		HighWaterMessages: cmp.Or(s.HighWaterMessages, fallback.HighWaterMessages),
		HighWaterBytes:    cmp.Or(s.HighWaterBytes, fallback.HighWaterBytes),
	}
}

func valueOr[T any](p *T, fallback T) T {
	if p == nil {
		return fallback
	}
	return *p
}

// delay returns how long a message waits after its nth failure.
func (p Policy) delay(failures int) time.Duration {
	first := valueOr(p.RedeliveryDelay, 0)
	if first <= 0 {
		return 0
	}
	grown := float64(first) * math.Pow(valueOr(p.RedeliveryBackoff, 1), float64(failures-1))
	return time.Duration(min(grown, float64(valueOr(p.MaxRedeliveryDelay, max(first, time.Hour)))))
}

func (p Policy) asksFor(r Reason) bool { return slices.Contains(p.DeadLetterOn, r.String()) }

// patterns returns the keys that are patterns, longest first.
func patterns[V any](settings map[string]V) []string {
	keys := slices.DeleteFunc(slices.Sorted(maps.Keys(settings)), func(key string) bool { return !strings.Contains(key, "*") })
	slices.SortStableFunc(keys, func(a, b string) int { return len(b) - len(a) })
	return keys
}

// configured returns what the configuration says of a queue or a topic.
func (h *host) configured(d message.Destination) (exact, matched Settings) {
	switch {
	case d.IsTopic():
		for _, pattern := range h.topicPatterns {
			if access.Match(pattern, d.Key) {
				matched = matched.or(h.own.Topics[pattern].Settings)
			}
		}
		if community.Governs(d) {
			return h.channelSettings(d), matched.or(h.inboxLimits())
		}
		return h.own.Topics[d.Key].Settings, matched
	case community.Governs(d) && h.own.Community != nil:
		return h.own.Community.Inbox, h.inboxLimits()
	case community.Governs(d):
		return exact, h.inboxLimits()
	case d.IsQueue() && !reserved(d.Key):
		for _, pattern := range h.queuePatterns {
			if access.Match(pattern, d.Key) {
				matched = matched.or(h.own.Queues[pattern])
			}
		}
		return h.own.Queues[d.Key], matched
	}
	return exact, matched
}

// parent returns the topic that also gets a topic's messages.
func (h *host) parent(topic string) *message.Destination {
	parent, _ := h.parentage(topic)
	return parent
}

// parentage also says whether the parent's readers may have them.
func (h *host) parentage(topic string) (parent *message.Destination, shared bool) {
	if settings := h.own.Topics[topic]; settings.Parent != nil {
		return settings.Parent, settings.SharedWithParent
	}
	for _, pattern := range h.topicPatterns {
		if settings := h.own.Topics[pattern]; settings.Parent != nil && access.Match(pattern, topic) {
			return settings.Parent, settings.SharedWithParent
		}
	}
	return nil, false
}

// applyRules works out a queue's rules afresh.
func (h *host) applyRules(q *line) {
	if q.archive != nil {
		return
	}
	exact, matched := h.configured(cmp.Or(q.source, message.Queue(q.name)))
	exact.Arguments = mergeArguments(h.configuredArguments(q), exact.Arguments)
	given := mergeArguments(mergeArguments(exact.Arguments, q.arguments), matched.or(h.config.Defaults).Arguments)
	client, _ := parseArguments(h.withPolicies(q, given)) // checked when they were declared or configured
	if client.quorum && client.deadLetterRefused {
		// RabbitMQ takes reject-publish-dlx on a quorum queue for drop-head.
		client.WhenFull, client.deadLetterRefused = dropOldest, false
	}
	own := exact.or(client.Settings).or(matched)
	all := own.or(h.config.Defaults)
	before, unusedBefore := q.rules.paused, q.rules.unusedFor
	q.rules = rules{
		policy:       own.Policy,
		maxMessages:  limitOf(all.MaxMessages, client.MaxMessages),
		maxBytes:     limitOf(all.MaxBytes, client.MaxBytes),
		ttl:          limitOf(all.TTL, client.TTL),
		whenFull:     all.WhenFull,
		guard:        h.guardWith(all.Encrypt, cmp.Or(q.source, q.destination())),
		maxPriority:  client.maxPriority,
		dispatch:     all.Dispatch,
		singleActive: valueOr(all.SingleActive, false),
		ackTimeout:   valueOr(all.AckTimeout, 0),
		paused:       h.pausedOf(all.Paused, q.source, q.destination()),
		threshold:    load{valueOr(all.HighWaterMessages, 0), valueOr(all.HighWaterBytes, 0)},

		amqp:            q.declared || q.adopted || len(given) > 0,
		quorum:          client.quorum,
		jmsHeaders:      valueOr(all.JMSHeaders, false),
		consumerTimeout: client.consumerTimeout,
	}
	if q.isStrangers() {
		h.holdToInbox(q)
	}
	switch {
	case q.source == message.Destination{}:
		q.rules.steps = h.chainAt(q.destination())
	case q.source.IsTopic() && !strings.ContainsAny(q.source.Key, "*#") && !community.Governs(q.source):
		q.rules.steps = h.chainAt(q.source) // what has come through the topic has passed them
	}
	if before&^q.rules.paused&Insertion != 0 {
		h.insertWithheld(q)
	}
	if exact.DeadLetter == nil || client.exchange.is(exact.DeadLetter) {
		q.rules.exchange = client.exchange
		_, declared := q.arguments.Get("x-dead-letter-exchange")
		_, configured := exact.Arguments.Get("x-dead-letter-exchange")
		q.rules.declaredExchange = declared && !configured
	}
	if exact.WhenFull == "" && client.WhenFull != "" {
		q.rules.alone, q.rules.deadLetterRefused = true, client.deadLetterRefused
	}
	q.rules.ownTTL = q.rules.ttl >= 0 && all.TTL != client.TTL
	if q.holdsDelayed() { // it holds the messages of many queues, whose own limits apply when those are due
		q.rules.maxMessages, q.rules.maxBytes = -1, -1
	}
	if !h.fileNames(q) && !q.holdsDelayed() && q.destination() != h.defaultGrave() {
		q.rules.unusedFor = client.unusedFor
	}
	q.SetUnitOfOrder(valueOr(all.UnitOfOrder, false))
	q.SetInterleaving(client.quorum && client.maxPriority < 0)
	q.rank()
	if q.rules.unusedFor != unusedBefore {
		q.watched = false // its timer may be set for too late
		h.touch(q)
	}
	h.markDirty(q)
}

// limitOf returns -1 for no limit, which is what 0 means unless a client said it.
func limitOf[T int64 | time.Duration](chosen, clients *T) T {
	if chosen == nil || *chosen == 0 && chosen != clients {
		return -1
	}
	return *chosen
}

// policy returns what happens to a queue's messages that fail with a user, or with
// nobody. DeadLetter is nil only if no setting says where dead letters go.
func (h *host) policy(q *line, user string) Policy {
	if user == "" && q.source != (message.Destination{}) {
		user = q.user
	}
	shared := h.config.Users[user].or(h.config.Defaults.Policy)
	if !q.durable {
		shared.DeadLetter = nil // replies and events expire all day by design
	}
	if q.rules.quorum && shared.MaxDeliveries == nil {
		shared.MaxDeliveries = &quorumDeliveries
	}
	return q.rules.policy.or(shared)
}

// quorumDeliveries is RabbitMQ's default for a quorum queue: the first delivery and 20 more.
var quorumDeliveries = 21

// priority returns a message's place in the queue's order.
func (r *rules) priority(p message.Priority) uint8 {
	const quorumHigh = 5 // a quorum queue has two levels
	switch {
	case r.maxPriority >= 0:
		return min(p.Or(0), uint8(max(r.maxPriority, 1))) // RabbitMQ takes 0 for 1
	case !r.amqp:
		return min(p.Or(message.DefaultPriority), 9)
	case r.quorum && p.Or(0) >= quorumHigh:
		return quorumHigh
	}
	return 0
}

// ignoresJMSHeaders reports whether groups and schedules are ordinary headers in what AMQP clients send to the queue.
func (q *line) ignoresJMSHeaders() bool { return q.rules.amqp && !q.rules.jmsHeaders }
