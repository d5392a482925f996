package broker

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/core/internal/annotation"
	"github.com/sluicemq/sluice/core/internal/ptr"
	"github.com/sluicemq/sluice/core/internal/rewrite"
	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/core/queue"
	"github.com/sluicemq/sluice/core/trail"
)

// A message becomes a dead letter in two steps. scheduleDeadLetter marks its entry with the reason, which needs
// no look at the message. A task (tasks.go) then reads the message and calls deadLetterEntry, which chooses the
// target, has package rewrite change the headers, and admits the letter like any message. The letter is stored
// and the old entry removed in one write. A message that is stopped on its way in has no entry; see admission.deadLetter.

// scheduleDeadLetter sets an entry aside to be dead-lettered. The reason is journalled, so
// it holds even if the hub stops before the task is done.
func (h *host) scheduleDeadLetter(q *Queue, e *queue.Entry, t task) {
	e.Flags |= deadLetterFlags(t.reason, t.keep)
	h.journal.Update(q.id, &e.Entry)
	q.Set(e, queue.Held)
	t.queue, t.key, t.detail = q, e.Key(), strings.Clone(t.detail)
	h.tasks = append(h.tasks, t)
	h.markDirty(q)
}

// scheduleDeadLetters is scheduleDeadLetter for many entries, all or nothing.
func (h *host) scheduleDeadLetters(q *Queue, reason policy.Reason, picks func(*queue.Entry) bool) {
	h.journal.Begin()
	defer h.journal.End()
	for e := range q.After(queue.Start) {
		if picks(e) {
			h.scheduleDeadLetter(q, e, task{reason: reason})
		}
	}
}

// deadLetterReason returns that with which an entry is marked, or 0.
func deadLetterReason(e *queue.Entry) policy.Reason { return policy.Reason(e.Flags >> reasonShift) }

// deadLetterFlags returns the mark for a reason. With keep, the letter may not be discarded.
func deadLetterFlags(reason policy.Reason, keep bool) journal.Flags {
	if keep {
		return journal.Flags(reason)<<reasonShift | keepFlag
	}
	return journal.Flags(reason) << reasonShift
}

// A deadLetterTarget is where a dead letter goes. The zero target discards it.
type deadLetterTarget struct {
	to       message.Destination
	exchange *policy.DeadLetterExchange // if set, to is worked out from it
	keep     bool                       // if that leads nowhere, defaultDeadLetterQueue takes the message
	user     string                     // who declared the exchange, if a client did
}

// keepingTarget is that of a dead letter which may not be discarded.
func (h *host) keepingTarget(onFailure policy.FailurePolicy) deadLetterTarget {
	return deadLetterTarget{to: cmp.Or(ptr.Or(onFailure.DeadLetter, policy.DeadLetter{}).To, h.config.DeadLetterQueue()), keep: true}
}

// deadLetterTargetOf returns where a queue's messages go that die for a reason. Only a setting discards those that
// run out of deliveries, or that fail on their way into a durable queue: no client has asked for that.
func (h *host) deadLetterTargetOf(q *Queue, onFailure policy.FailurePolicy, reason policy.Reason, keep bool) deadLetterTarget {
	switch {
	case q.rules.Exchange != nil:
		target := deadLetterTarget{exchange: q.rules.Exchange, keep: keep || q.Durable || reason == policy.Undeliverable}
		if q.rules.DeclaredExchange {
			target.user = q.User
		}
		return target
	case onFailure.DeadLetter.IsExchange():
		to := onFailure.DeadLetter.To
		return deadLetterTarget{exchange: &policy.DeadLetterExchange{Name: to.Exchange, Key: to.Key, HasKey: to.Key != ""}, keep: true}
	case onFailure.DeadLetter != nil && *onFailure.DeadLetter != policy.DeadLetter{}, keep:
		return h.keepingTarget(onFailure)
	case onFailure.DeadLetter != nil, (q.rules.AMQP && reason != policy.Failed || !q.Durable) && reason != policy.Undeliverable:
		return deadLetterTarget{}
	}
	return h.keepingTarget(onFailure)
}

// discards reports whether a marked entry leaves no dead letter.
func (h *host) discards(t task, e *queue.Entry) bool {
	q, reason, keep := t.queue, deadLetterReason(e), e.Flags&keepFlag != 0
	if reason == 0 || keep {
		return false
	}
	onFailure := h.failurePolicy(q, t.user)
	target := h.deadLetterTargetOf(q, onFailure, reason, false)
	switch {
	case target.exchange != nil:
		return false
	case reason == policy.Overflow && q.rules.WhenFull == policy.DropOldest && onFailure.DeadLetter == nil:
		return true
	case reason == policy.Overflow && q.rules.WhenFull == policy.DeadLetterNew && onFailure.DeadLetter == nil:
		return false
	case reason == policy.Expired && q.Durable && onFailure.DeadLetter == nil && q.reachedOwnTTL(e):
		return false
	case target.to == q.Destination():
		return reason != policy.Expired && reason != policy.Overflow // someone wants it out of the dead-letter queue
	}
	return target == deadLetterTarget{} && (onFailure.DeadLetter != nil || !onFailure.AsksFor(reason))
}

// reachedOwnTTL reports whether an entry's life has lasted for the ttl in the hub's settings,
// so that no client's shorter one has ended it. An entry knows its arrival only to the second.
func (q *Queue) reachedOwnTTL(e *queue.Entry) bool {
	return q.rules.OwnTTL && e.Expires >= int64(e.Enqueued)*1000+q.rules.TTL.Milliseconds()
}

// deadLetterEntry admits the dead letter of a marked entry, whose message is m.
func (a *admission) deadLetterEntry(t task, e *queue.Entry, m *message.Message) error {
	h, q := a.host, t.queue
	d := rewrite.Death{Reason: deadLetterReason(e), Detail: t.detail, From: q.Destination(), OnFailure: h.failurePolicy(q, t.user), Expires: e.Expires, Failures: e.Failures}
	target := h.deadLetterTargetOf(q, d.OnFailure, d.Reason, e.Flags&keepFlag != 0)
	if target == (deadLetterTarget{}) {
		target = h.keepingTarget(d.OnFailure)
	}
	h.keys.Seal(q.sealer, m, nil) // a deleted queue cannot be found by its name
	if target.exchange != nil {
		rewrite.RecordDeath(m, q.Name, d.Reason, h.now)
		target.to = message.Destination{Exchange: target.exchange.Name, Key: target.exchange.Key}
		if !target.exchange.HasKey {
			target.to.Key = trail.Route(m).Key
		}
		trail.DropSource(m) // it has a new route
	}
	h.makeDeadLetter(m, target, d)
	return a.finish(a.routeDeadLetter(m, target, ""))
}

// deadLetter takes a message that is on its way in to the dead letters of d.from instead.
func (a *admission) deadLetter(m *message.Message, l routingPass, d rewrite.Death) error {
	h, letter := a.host, *m
	letter.Properties = slices.Clone(m.Properties)
	h.keys.Seal(cmp.Or(l.Sealer, a.sealer), &letter, l.Readers)
	if sender := a.sender(); d.OwesSender && sender != nil && sender.options.FlowID != "" {
		annotation.Change(&letter, func(n *annotation.Annotations) { n.OwesSender, n.FlowID = true, sender.options.FlowID })
	}
	d.OnFailure = h.config.OnFailedSend(d.From, m.Sender)
	a.trace.DeadLettered(d.From, d.Reason)
	h.makeDeadLetter(&letter, h.keepingTarget(d.OnFailure), d)
	return a.routeDeadLetter(&letter, h.keepingTarget(d.OnFailure), l.stoppedBy)
}

// routeDeadLetter takes a dead letter to its target. stoppedBy names the chain that made it one, if any did.
func (a *admission) routeDeadLetter(m *message.Message, target deadLetterTarget, stoppedBy string) error {
	h := a.host
	l := routingPass{origin: fromDeadLetter, keep: target.keep, stoppedBy: stoppedBy}
	if target.exchange != nil {
		// Through an exchange it is a message like any other, which a full queue may refuse.
		l.origin, l.keys = fromDeadLetterExchange, annotation.Of(m).Keys
		if h.config.ResolveRoute(m, l.keys) != nil {
			return a.toDefaultDeadLetterQueue(m, l)
		}
		target.to = m.Destination
	}
	if target.user != "" {
		l.by = &actor{h.broker.options.Users.Lookup(target.user)}
	}
	switch {
	case h.config.Governed(target.to): // it would be a post in its first sender's name
		return a.toDefaultDeadLetterQueue(m, l)
	case l.by != nil && l.by.user != nil && !h.rightsOf(l.by.user).MayDeadLetter(target.to, l.keys):
		return a.toDefaultDeadLetterQueue(m, l)
	case target.exchange == nil && target.to.IsQueue():
		h.ensureQueue(target.to.Key)
	}
	return a.routeOrKeep(m, l)
}

// toDefaultDeadLetterQueue puts a dead letter that cannot go where it should on the default queue for those. If the
// steps of that queue stop it too, it is stored there as it is.
func (a *admission) toDefaultDeadLetterQueue(m *message.Message, l routingPass) error {
	letter, q := *m, a.host.ensureQueue(a.host.config.DeadLetterQueue().Key)
	letter.Destination = q.Destination()
	next := routingPass{origin: fromDeadLetter, keep: true, lastResort: true, stoppedBy: l.stoppedBy, Sealing: l.Sealing}
	if l.lastResort {
		return a.place(&letter, &next, []*Queue{q}, nil, nil)
	}
	return a.routeOrKeep(&letter, next)
}

// undeliverable keeps a message that cannot be sent as a dead letter, if a policy asks for that, and
// returns the cause, which the sender is told all the same. It may let go of the lock.
func (c *Conn) undeliverable(m *message.Message, l *routingPass, reason policy.Reason, cause error) error {
	h := c.host
	if !h.config.OnFailedSend(m.Destination, m.Sender).AsksFor(reason) || !h.broker.fits(len(m.Body)) || h.checkHead(m, m.AppendHead(nil)) != nil {
		return cause
	}
	a, letter := &admission{host: h}, *m
	letter.Serial = h.journal.NextID()
	if a.finish(a.deadLetter(&letter, *l, rewrite.Death{Reason: reason, Detail: cause.Error(), From: m.Destination, OwesSender: true})) == nil {
		h.atomically(func(w *write) { _ = a.store(w) }) // a dead letter is never refused
	}
	return cause
}

// makeDeadLetter rewrites m for its target. An encrypted one stays for the readers of where it died.
func (h *host) makeDeadLetter(m *message.Message, target deadLetterTarget, d rewrite.Death) {
	h.restrictReaders(m, d.From)
	d.To, d.Exchange = target.to, target.exchange
	rewrite.DeadLetter(m, d, h.now)
	if d.Detail != "" {
		h.keys.SealDetail(m)
	}
}

// closesLoop returns a test for the queues in which a dead letter has died since it was last
// sent or rejected. Nobody is handling it, so it would circle for ever.
func closesLoop(m *message.Message) func(*Queue) bool {
	died := annotation.Of(m).Died
	return func(q *Queue) bool { return slices.Contains(died, q.Name) }
}
