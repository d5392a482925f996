package broker

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/community"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/step"
)

// A message passes its sender's steps, then those of each topic that it comes through, then those
// of each queue. All that it becomes is one admission, and so is stored whole or not at all.

// deadStep is the property in which a dead letter names the step that stopped it on its way in.
const deadStep = "dead_step"

// maxDetours is how many destinations' steps may pass a message on, one to the next.
const maxDetours = 32

// An agent is a user who sends on another's message. user is nil if the account is gone.
type agent struct{ user *access.User }

// owes reports whether a message on this leg has yet to pass a destination's chain.
func (l *leg) owes(chain namedChain, m *message.Message) bool {
	return len(chain.links) > 0 && l.origin.rules().steps && chain.name != l.stoppedBy && !hasPassed(m, chain.name)
}

// senderChain returns the steps of the user or the flow, if m has yet to pass them.
func (a *admission) senderChain(m *message.Message, rules *originRules) Chain {
	switch {
	case !rules.senderSteps:
		return nil
	case rules.sent:
		return a.session.conn.chains.In
	case annotationsOf(m).owesSender:
		return a.host.chainOfSender(m)
	}
	return nil
}

// throughQueue runs a queue's steps. They see their own queue, and consumers the exchange that the message came through.
func (a *admission) throughQueue(m *message.Message, l leg, q *line) error {
	if m.Destination != q.destination() && slices.Contains(l.detours, q.destination()) {
		return a.astray(m, l, refuse(Invalid, "steps send the message round in a loop: %s leads back to %s", m.Destination, q.destination()))
	}
	at := *m
	at.Destination = q.destination()
	return a.runSteps(q.rules.steps, &at, l, func(result *message.Message, l leg) error {
		result.Destination = m.Destination
		return a.place(result, &l, []*line{q}, nil, nil)
	})
}

// throughTopic runs the steps at a gate, and routes on from there.
func (a *admission) throughTopic(m *message.Message, l leg, g gate) error {
	at := *m
	at.Destination = message.Topic(g.topic)
	return a.runSteps(a.host.chainAt(at.Destination), &at, l, func(result *message.Message, l leg) error {
		result.Destination, l.gate = m.Destination, &g
		return a.route(result, &l)
	})
}

// runSteps lets go of the lock to run a chain, and hands each result that stays on course to next.
func (a *admission) runSteps(chain namedChain, m *message.Message, l leg, next func(*message.Message, leg) error) error {
	h := a.host
	if to, found := redirectedTo(m); found && chain.name != "" && !slices.Contains(l.detours, m.Destination) {
		// A retry loop has brought it back. It goes the same way as before, and is not transformed again.
		again := *m
		again.Destination = to
		return a.detour(&again, l, m.Destination)
	}
	if a.holdLock {
		return errNeedsUnlock
	}
	if err := h.checkBypass(l.by, m.Destination, chain.links); err != nil {
		return a.astray(m, l, err)
	}
	if !a.stepped {
		a.stepped, a.way = true, h.passing(m)
	}
	a.routed = true
	a.way.meet(h, m.Destination)
	if a.guard.key == nil {
		a.guard = h.guardAhead(m)
	}
	plain := *m
	if m.Seal != "" {
		var err error
		if l.secrecy, err = h.decrypt(&plain); err != nil {
			return a.astray(m, l, refuse(Locked, "the message cannot pass the steps of %s: %v", m.Destination, err))
		}
	}
	results, stopped := h.runChain(chain.links, &plain, a.way, a.secret(&l))
	for i := 0; i < len(results) && stopped == nil; i++ {
		h.head = results[i].AppendHead(h.head[:0])
		if fault := h.checkHead(results[i], h.head); fault != nil {
			stopped = chain.links[len(chain.links)-1].stop(step.Reject("%v", fault))
		}
	}
	switch err := a.ended(); {
	case err != nil:
		return err
	case stopped != nil && stopped.reason == Failed && a.session == nil && h.broker.draining.Load():
		return errStopping // the step may have been closed under it
	case stopped != nil:
		return a.stop(m, l, chain.name, stopped)
	case len(results) == 0:
		a.drops = append(a.drops, Filtered)
	}
	redirected, onCourse := annotationsOf(&plain), annotationsOf(&plain)
	if chain.name == "" {
		redirected.owesSender, onCourse.owesSender = false, false
	} else {
		onCourse.passed = append(onCourse.passed, chain.name)
	}
	derived := derivationOf(&plain)
	var ifOnCourse string
	for i, each := range results {
		if (i+1)%batchSize == 0 {
			h.breathe()
		}
		if i > 0 || each.Serial != m.Serial {
			each.Serial = h.journal.NextID()
		}
		if d := derived.with(&plain, each); i == 0 || !d.equal(onCourse.derived) {
			redirected.derived, onCourse.derived = d, d
			ifOnCourse = onCourse.encode()
		}
		var err error
		if each.Destination == m.Destination {
			each.Annotations = ifOnCourse
			err = next(each, l)
		} else {
			noted := redirected
			if chain.name != "" {
				noted.redirects = append(slices.Clip(noted.redirects), m.Destination.String(), each.Destination.String())
			}
			each.Annotations = noted.encode()
			err = a.detour(each, l, m.Destination)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// detour takes a message to where a step has sent it. That needs no right: whoever
// configured the step has given it.
func (a *admission) detour(m *message.Message, l leg, from message.Destination) error {
	m.Destination = a.host.own.Resolve(m.Destination)
	h, to := a.host, m.Destination
	l = leg{
		origin: l.origin, posts: true, committing: l.committing, keep: l.keep, lastResort: l.lastResort, stoppedBy: l.stoppedBy,
		detours: append(slices.Clip(l.detours), from), secrecy: l.secrecy,
	}
	switch {
	case slices.Contains(l.detours, to):
		var names []string
		for _, d := range l.detours {
			names = append(names, d.String())
		}
		return a.astray(m, l, refuse(Invalid, "steps send the message round in a loop: %s, %s", strings.Join(names, ", "), to))
	case len(l.detours) > maxDetours:
		return a.astray(m, l, refuse(Invalid, "the steps of more than %d destinations pass the message on, from %s to %s", maxDetours, l.detours[0], to))
	case len(to.Key) > message.MaxNameLength:
		return a.astray(m, l, refuse(Invalid, "a step sent the message to a name of over %d bytes", message.MaxNameLength))
	case community.Governs(to):
		if refusal := h.passPost(m, from); refusal != nil {
			return a.astray(m, l, refusal)
		}
	case !to.IsQueue() && h.exchanges[to.Exchange] == nil:
		return a.astray(m, l, h.noExchange(to.Exchange))
	case to.IsQueue() && h.queues[to.Key] == nil:
		if to.Key == "" || checkNewName("queue", to.Key) != nil {
			return a.astray(m, l, refuse(NotFound, "a step sent the message to %s, which cannot be created", to))
		}
		h.ownQueue(strings.Clone(to.Key))
	}
	return a.route(m, &l)
}

// stop deals with a message that a step has stopped. m is as it was before the chain.
func (a *admission) stop(m *message.Message, l leg, chain string, stopped *stop) error {
	rule := l.origin.rules().stopped
	l.stoppedBy = chain
	switch {
	case stopped.isDeferral():
		return deferral{a.refusal(Full, m, &l, stopped)}
	case rule == keepAsItIs:
		return a.keep(m, l)
	case rule == makeDeadLetter, rule == tellSender && stopped.link.DeadLetters:
		if stopped.reason == Failed {
			a.stepFailure = a.refusal(Invalid, m, &l, stopped)
		}
		return a.deadLetter(m, l, death{reason: stopped.reason, detail: stopped.detail(), from: m.Destination, step: stopped.link.Name, owesSender: chain == ""})
	}
	return a.refusal(Invalid, m, &l, stopped)
}

func (a *admission) refusal(code Code, m *message.Message, l *leg, stopped *stop) error {
	refusal := refuse(code, "%s: %.2000s", m.Destination, stopped.Error())
	if !a.secret(l) {
		return refusal
	}
	return confidence{refusal, fmt.Sprintf("%s: %s; %s", m.Destination, stopped.summary(), reasonWithheld)}
}

// astray is stop for a message that cannot go where it is being sent.
func (a *admission) astray(m *message.Message, l leg, cause *Error) error {
	switch rule := l.origin.rules().stopped; {
	case rule == keepAsItIs, l.origin == fromDeadLetterExchange && cause.Code == Forbidden:
		return a.keep(m, l)
	case rule == makeDeadLetter && (a.stepped || a.session == nil):
		return a.deadLetter(m, l, death{reason: Failed, detail: cause.Text, from: m.Destination, step: "routing"})
	case a.stepped && a.secret(&l): // a step may have made the destination's name of the body
		return confidence{cause, "the message cannot go where its steps lead; " + reasonWithheld}
	}
	return cause
}
