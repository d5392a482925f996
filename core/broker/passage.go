package broker

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/core/community"
	"github.com/sluicemq/sluice/core/message"
)

// deadStep is the property in which a dead letter names the step that stopped it on
// its way in. Replaying such a letter runs its destination's steps again.
const deadStep = "dead_step"

// maxDetours is how many destinations' steps may pass a message on, one to the next.
const maxDetours = 32

// A passage is one sent message's way through steps: its sender's, then its topic's,
// then those of each queue that it is routed to. What comes out joins a transaction,
// so it is stored whole or not at all.
type passage struct {
	tx     *Tx
	routed bool
	way    *passed  // nil unless something is tracked
	guard  guard    // the first that the message has met
	keys   []string // of SendAlso; they hold until a step sends the message elsewhere
}

// meetsSteps reports whether a message, routed to targets, has to make a passage.
func (c *Conn) meetsSteps(to message.Destination, targets []*line) bool {
	return len(c.chains.In) > 0 || len(c.host.topicChain(to)) > 0 || c.host.queueSteps && slices.ContainsFunc(targets, (*line).hasSteps)
}

func (q *line) hasSteps() bool { return len(q.rules.steps) > 0 }

// sendThroughSteps is Send for a message that has been prepared.
func (s *Session) sendThroughSteps(m *message.Message, once Once) (routed bool, err error) {
	tx := &Tx{session: s}
	defer tx.end()
	if routed, err = tx.pass(m, s.conn.chains.In); err != nil {
		return false, err
	}
	return routed, tx.conclude(func() error {
		repeat, err := once.check(s.conn)
		if err == nil && !repeat {
			s.conn.host.atomically(func() {
				if tx.apply(); routed {
					once.note(s.conn, m)
				}
			})
		}
		return err
	})
}

// pass adds to the transaction what the steps make of m, or else nothing. It lets go of the lock.
func (tx *Tx) pass(m *message.Message, own Chain, keys ...string) (routed bool, err error) {
	c := tx.session.conn
	p, first := passage{tx: tx, keys: keys, way: c.host.passing(m), guard: cmp.Or(tx.guard, c.host.guardAhead(m))}, len(tx.sends)
	if err = p.through(own, m, nil, p.arrive); err == nil {
		tx.sealPassage(p.guard, tx.sends[min(first, len(tx.sends)):])
		err = tx.grow(0) // it may have ended meanwhile
	}
	if (err != nil || len(tx.sends) == first) && tx.session.ended() == nil {
		c.host.trackEnd(c, p.way, err != nil)
	}
	if err != nil {
		tx.sends = tx.sends[:min(first, len(tx.sends))]
		return false, err
	}
	if m.DedupKey != "" && len(tx.sends) > first {
		tx.sends[first].dedupHash, tx.sends[first].covers = dedupHash(m), len(tx.sends)-first
	}
	return p.routed, nil
}

// catchUp passes the sends that met no steps when they were added, but would now reach
// a queue that has some, since that has been bound or configured. It lets go of the lock.
func (tx *Tx) catchUp() error {
	behind := func(send *txSend) bool {
		return send.grave == nil && send.queues == nil && slices.ContainsFunc(tx.targets(send), (*line).hasSteps)
	}
	for tx.session.conn.host.queueSteps && slices.ContainsFunc(tx.sends, behind) {
		sends := tx.sends
		tx.sends = nil
		for i, send := range sends {
			if !behind(send) {
				tx.sends = append(tx.sends, send)
			} else if _, err := tx.pass(&send.message, nil); err != nil {
				tx.sends = append(tx.sends, sends[i:]...) // for Tx.end
				return err
			}
		}
	}
	return nil
}

// through runs a chain, and hands each result that stays on course to next. trail
// lists the destinations that have passed the message on so far.
func (p *passage) through(chain Chain, m *message.Message, trail []message.Destination, next func(*message.Message, []message.Destination) error) error {
	h := p.tx.session.conn.host
	if len(chain) == 0 {
		return next(m, trail)
	}
	p.way.meet(h, m.Destination)
	p.tx.busy = true
	results, stopped := h.runChain(chain, m, p.way)
	p.tx.busy, p.routed = false, true // a message that is filtered out has not gone astray
	if err := p.tx.grow(0); err != nil {
		return err
	}
	if stopped != nil {
		return p.stop(m, stopped)
	}
	for i, each := range results {
		if (i+1)%batchSize == 0 {
			h.breathe()
		}
		if i > 0 || each.Serial != m.Serial {
			each.Serial = h.journal.NextID()
		}
		var err error
		if each.Destination == m.Destination {
			err = next(each, trail)
		} else {
			err = p.detour(each, append(slices.Clip(trail), m.Destination))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// detour takes a message to where a step has sent it. That needs no right: whoever
// configured the step has given it.
func (p *passage) detour(m *message.Message, trail []message.Destination) error {
	h, to := p.tx.session.conn.host, m.Destination
	if slices.Contains(trail, to) {
		var names []string
		for _, d := range trail {
			names = append(names, d.String())
		}
		return p.astray(m, refuse(Invalid, "steps send the message round in a loop: %s, %s", strings.Join(names, ", "), to))
	}
	switch {
	case len(trail) > maxDetours:
		return p.astray(m, refuse(Invalid, "the steps of more than %d destinations pass the message on, from %s to %s", maxDetours, trail[0], to))
	case len(to.Key) > message.MaxNameLength:
		return p.astray(m, refuse(Invalid, "a step sent the message to a name of over %d bytes", message.MaxNameLength))
	case community.Governs(to):
		if refusal := h.passPost(m, trail[len(trail)-1]); refusal != nil {
			return p.astray(m, refusal)
		}
	case !to.IsQueue() && h.exchanges[to.Exchange] == nil:
		return p.astray(m, h.noExchange(to.Exchange))
	case to.IsQueue() && h.queues[to.Key] == nil:
		if to.Key == "" || checkNewName("queue", to.Key) != nil {
			return p.astray(m, refuse(NotFound, "a step sent the message to %s, which cannot be created", to))
		}
		h.ownQueue(strings.Clone(to.Key))
	}
	return p.arrive(m, trail)
}

func (p *passage) arrive(m *message.Message, trail []message.Destination) error {
	p.guard = cmp.Or(p.guard, p.tx.session.conn.host.guardAt(m.Destination))
	return p.through(p.tx.session.conn.host.topicChain(m.Destination), m, trail, p.route)
}

func (p *passage) route(m *message.Message, trail []message.Destination) error {
	c, h := p.tx.session.conn, p.tx.session.conn.host
	stampPost(m)
	p.tx.busy = true
	targets := c.routeSlowly(m, p.keysAfter(trail)...)
	c.forgetVerdicts(m)
	p.tx.busy = false
	if err := h.checkPaused(m.Destination, targets); err != nil {
		return err
	}
	p.guard = cmp.Or(p.guard, h.guardOf(m.Destination, targets))
	plain := []string{}
	var stepped []*line
	for _, q := range targets {
		if !q.hasSteps() {
			plain = append(plain, q.name)
		} else {
			stepped = append(stepped, q)
		}
	}
	if len(plain) > 0 || h.records(m.Destination) {
		if err := p.place(m, plain, false); err != nil {
			return err
		}
	}
	for _, q := range stepped {
		if m.Destination != q.destination() && slices.Contains(trail, q.destination()) {
			return p.astray(m, refuse(Invalid, "steps send the message round in a loop: %s leads back to %s", m.Destination, q.destination()))
		}
		// The steps see their own queue, and consumers the exchange that it came through.
		at := *m
		at.Destination = q.destination()
		if err := p.through(q.rules.steps, &at, trail, func(result *message.Message, _ []message.Destination) error {
			result.Destination = m.Destination
			return p.place(result, []string{q.name}, true)
		}); err != nil {
			return err
		}
	}
	return nil
}

func (p *passage) place(m *message.Message, queues []string, again bool) error {
	if err := p.tx.grow(len(m.Body)); err != nil {
		return err
	}
	p.routed = p.routed || len(queues) > 0 || p.tx.session.conn.host.retains(m.Destination)
	return p.tx.add(&txSend{message: *m, queues: queues, origin: provenance{passed: p.way, again: again}})
}

// stop refuses a message that a step has stopped, or makes a dead letter of it as it
// was before the chain. A flow has no sender to tell, so its messages are always kept.
func (p *passage) stop(m *message.Message, stopped *stop) error {
	c := p.tx.session.conn
	if stopped.link.DeadLetters || c.options.Internal {
		return p.bury(m, stopped.reason, stopped.Error(), stopped.link.Name)
	}
	refusal := refuse(Invalid, "%s: %.2000s", m.Destination, stopped.Error())
	if !c.host.encrypts() {
		return refusal
	}
	return confidence{refusal, fmt.Sprintf("%s: step %s stopped the message; only its sender is told why", m.Destination, stopped.link.Name)}
}

// astray is stop for a message that steps have sent where it cannot go.
func (p *passage) astray(m *message.Message, cause *Error) error {
	if !p.tx.session.conn.options.Internal {
		return cause
	}
	return p.bury(m, Failed, cause.Text, "routing")
}

func (p *passage) bury(m *message.Message, reason Reason, detail, step string) error {
	h := p.tx.session.conn.host
	policy := h.policyOfSend(m.Destination, m.Sender)
	send := &txSend{message: *m, grave: new(keptGrave(policy)), origin: provenance{passed: p.way}}
	p.way.bury(m.Destination, reason)
	send.message.Properties = slices.Clone(m.Properties)
	send.message.Properties.Set(deadStep, message.String(step))
	h.rewrite(&send.message, *send.grave, death{reason: reason, detail: detail, from: m.Destination, policy: policy})
	return cmp.Or(p.tx.grow(len(m.Body)), p.tx.add(send))
}

// readmit replays one dead letter that a step stopped, and reports whether it has left q.
func (s *Session) readmit(q *line, letter *Found) bool {
	h := s.enter()
	defer s.leave()
	m := letter.Message.Clone()
	revive(m)
	tx := &Tx{session: s}
	if letter.Encrypted {
		tx.guard = h.guardAt(letter.label.home)
	}
	defer tx.end()
	if routed, err := tx.pass(m, nil); err != nil || !routed || slices.ContainsFunc(tx.sends, func(send *txSend) bool { return send.grave != nil }) {
		return false
	}
	for _, send := range tx.sends {
		send.covers = 0 // its de-duplication key was noted when it became a dead letter
	}
	return tx.conclude(func() error {
		e := q.Find(letter.key())
		if e == nil || !e.State().Queued() {
			return errTxOver
		}
		h.atomically(func() {
			q.totals.Moved++
			h.leave(q, e, Stage{Event: "replayed", Detail: "to " + m.Destination.String()})
			h.remove(q, e)
			tx.apply()
		})
		return nil
	}) == nil
}
