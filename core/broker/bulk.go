package broker

import (
	"cmp"
	"context"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/sluicemq/sluice/core/internal/annotation"
	"github.com/sluicemq/sluice/core/internal/rewrite"
	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/pipeline"
	"github.com/sluicemq/sluice/core/refusal"
	"github.com/sluicemq/sluice/core/search"
	"github.com/sluicemq/sluice/core/selector"
)

// An Action is what a Change does to each of its messages. The numbers are stored.
type Action uint8

const (
	// Move puts the messages behind those of another destination, in the order in
	// which they arrived, as never delivered.
	Move Action = iota + 1
	// Copy is Move, but leaves them where they are as well.
	Copy
	// Delete removes them. It is how a scheduled message is cancelled.
	Delete
	// Replay moves dead letters back to where they died, without what they gained there.
	// One that its sender's or its flow's steps stopped passes those first.
	Replay
	// DeliverNow makes delayed messages due now.
	DeliverNow
)

// A Change is an operator's action on the waiting messages of one queue. Those that
// are with a consumer or in a transaction are left alone, as are those that would
// reach no queue, those that a step refuses, and those that are hidden from the user.
type Change struct {
	Action   Action
	In       message.Destination
	Selector *selector.Selector
	// IDs, unless nil, are the only messages to consider.
	IDs []uint64
	// To is for Move and Copy.
	To message.Destination
	// DryRun makes every check and counts, but changes nothing.
	DryRun bool
	// Progress, if set, is told from time to time how far the change has come.
	Progress func(done, total int)
}

// Changed says what a Change did, or would do.
type Changed struct {
	Messages int
	Bytes    int64
	// Left counts the messages that were selected but left alone.
	Left int
	// Refusal says why the first of those stayed that its new destination did not take.
	Refusal string
	// Encrypted says that a selector has picked an encrypted message, and so may quote it.
	Encrypted bool
}

// bulkState lets a host carry out one Change at a time.
type bulkState struct {
	turn  chan struct{} // held through it
	queue *Queue        // which it has suspended
}

// Change carries out a change, all or nothing even across a crash, and returns once
// it is on disk. A virtual host does one at a time. ctx can cancel it only while it
// is still selecting.
func (s *Session) Change(ctx context.Context, change Change) (Changed, error) {
	h := s.conn.host
	change.To = s.Resolve(change.To)
	if !change.DryRun {
		select {
		case h.bulk.turn <- struct{}{}:
			defer func() { <-h.bulk.turn }()
		case <-ctx.Done():
			return Changed{}, ctx.Err()
		}
	}
	q, err := s.beginChange(change)
	if err != nil {
		return Changed{}, err
	}
	if !change.DryRun {
		defer h.endChange(q)
	}
	plan, err := s.plan(ctx, change)
	if err != nil {
		return Changed{}, err
	}
	changed, err := s.carryOut(q, change, plan)
	changed.Encrypted = plan.Encrypted
	return changed, err
}

// carryOut takes the lock, and lets go of it between slices.
func (s *Session) carryOut(q *Queue, change Change, plan plan) (Changed, error) {
	h := s.enter()
	defer s.leave()
	if err := s.approve(change, plan); err != nil || change.DryRun {
		return plan.Changed, err
	}
	if len(plan.keys) == 0 {
		return Changed{Left: plan.Left}, nil
	}
	j := &job{action: change.Action, queue: q, to: change.To, keys: plan.keys, by: &actor{s.conn.options.User}}
	h.saveJob(j)
	changed, err := h.unlockAndRunJob(j, change.Progress)
	changed.Left += plan.Left
	if cmp.Or(err, h.journal.Wait(h.journal.Tail())) != nil {
		return changed, refusal.New(refusal.Unavailable, "%v; once the hub is back, the change has been made whole or not at all", h.unavailable(cmp.Or(err, h.journal.Err())))
	}
	return changed, nil
}

func (s *Session) beginChange(change Change) (*Queue, error) {
	s.enter()
	defer s.leave()
	sends := change.Action == Move || change.Action == Copy
	switch {
	case change.Action < Move || change.Action > DeliverNow:
		return nil, refusal.New(refusal.Invalid, "unknown action %d", change.Action)
	case !change.In.IsQueue() || change.In.Key == "":
		return nil, refusal.New(refusal.Invalid, "%s holds no messages; name a queue or a subscription", change.In)
	case sends && change.To == message.Destination{}:
		return nil, refusal.New(refusal.Invalid, "say where the messages are to go")
	}
	q, err := s.managed(change.In.Key)
	if err == nil && change.Action == Move && change.To == q.Destination() {
		return nil, refusal.New(refusal.Invalid, "the messages are already in %s", change.To)
	}
	if err == nil && sends {
		err = s.conn.rights.NeedToSend(change.To)
	}
	if err == nil && !change.DryRun {
		s.conn.host.bulk.queue = q
		q.suspended++
	}
	return q, err
}

func (h *host) endChange(q *Queue) {
	h.lock()
	defer h.mu.Unlock()
	h.bulk.queue = nil
	q.suspended--
	h.markDirty(q)
	h.flush()
}

func (q *Queue) errBeingChanged() error {
	return refusal.New(refusal.Locked, "messages of %s are being moved or deleted; try again when that is done", q.Destination())
}

// A plan is the messages that a change has selected, and where they would go.
type plan struct {
	Changed
	keys   []journal.Key
	loads  map[message.Destination]load
	direct bool // some are not the replay of a letter that a step stopped
}

func (s *Session) plan(ctx context.Context, change Change) (plan, error) {
	p := plan{loads: map[message.Destination]load{}}
	withMessages := change.Selector != nil || change.Action == Replay || s.mayMissMessages()
	err := search.Each(ctx, &s.Searcher, search.Query{In: change.In, Selector: change.Selector, IDs: change.IDs}, withMessages, func(f *search.Match) bool {
		p.Encrypted = p.Encrypted || f.Encrypted
		to, eligible := change.To, f.Entry.State().Queued() && f.State != "expired"
		switch change.Action {
		case Replay:
			to = rewrite.DiedAt(&f.Stored)
			eligible = eligible && to != message.Destination{} && to != change.In
		case DeliverNow:
			eligible = f.State == "delayed" && eligible
		case Delete:
			eligible = eligible && !f.NotReader
		case Move, Copy:
		}
		stopped := change.Action == Replay && rewrite.WasStopped(&f.Stored)
		if !eligible || stopped && f.Withheld != nil || to != (message.Destination{}) && !s.mayMove(f, to) {
			p.Left++
			return true
		}
		size := int64(f.Entry.BodySize)
		p.Messages, p.Bytes = p.Messages+1, p.Bytes+size
		p.direct = p.direct || !stopped
		if !change.DryRun {
			p.keys = append(p.keys, f.Key())
		}
		if change.Action != Delete && change.Action != DeliverNow {
			sum, known := p.loads[to]
			if !known {
				to, _ = message.ParseDestination(to.String()) // a copy that holds no page
			}
			p.loads[to] = load{sum.messages + 1, sum.bytes + size}
		}
		return true
	})
	slices.SortFunc(p.keys, func(a, b journal.Key) int { return cmp.Compare(a.ID, b.ID) })
	return p, err
}

// undoDeadLetter readies a dead letter for its replay.
func (h *host) undoDeadLetter(m *message.Message) {
	stoppedBy, _ := m.Properties.Get(rewrite.DeadStep)
	rewrite.UndoDeadLetter(m)
	// One without annotations, as from a file that was written by hand, tells by the step's name whose it was.
	named := func(s *pipeline.Step) bool { return s.Name == stoppedBy.String() }
	if m.Annotations == "" && slices.ContainsFunc(h.flows.ChainOfSender(m), named) && !slices.ContainsFunc(h.config.ChainAt(m.Destination).Steps, named) {
		annotation.Change(m, func(n *annotation.Annotations) { n.OwesSender = true })
	}
}

// approve makes the checks of a send for all of a plan at once.
func (s *Session) approve(change Change, p plan) error {
	c, h := s.conn, s.conn.host
	if err := s.ended(); err != nil {
		return err
	}
	if len(p.loads) > 0 && h.broker.budget.Disk()+p.Bytes > h.broker.volume.Load() {
		return refusal.New(refusal.NoSpace, "the volume of the data folder has no room for another %s; take fewer messages at a time", humanize.IBytes(uint64(p.Bytes)))
	}
	for to, more := range p.loads {
		if err := cmp.Or(c.rights.NeedToSend(to), c.rights.NeedToMoveTo(to)); err != nil {
			return err
		}
		if !to.IsQueue() && h.topology.Exchanges[to.Exchange] == nil {
			return h.topology.NoExchange(to.Exchange)
		}
		ahead := h.reachableByAny(to).clone()
		targets := ahead.queues
		if err := h.checkPaused(ahead.topics, targets); err != nil {
			return err
		}
		if err := c.checkBypasses(ahead); err != nil && p.direct {
			return err
		}
		for _, q := range targets {
			if q.rules.RefusesWhenFull() && q.exceedsLimit(more) {
				return noRoom(q, more)
			}
		}
		// What a dead letter came from may have gone for good; then the letter stays.
		if to.IsQueue() && len(targets) == 0 && !change.DryRun {
			if err := c.declarer.Create(to.Key); err != nil && change.Action != Replay {
				return err
			}
		}
	}
	return nil
}

func (c *Conn) checkBypasses(ahead routes) error {
	h, by := c.host, &actor{c.options.User}
	var refused *refusal.Error
	for _, topic := range ahead.topics {
		refused = cmp.Or(refused, h.checkBypass(by, message.Topic(topic), h.config.ChainAt(message.Topic(topic)).Steps))
	}
	for _, q := range ahead.queues {
		refused = cmp.Or(refused, h.checkBypass(by, q.Destination(), q.rules.Steps.Steps))
	}
	if refused != nil {
		return refused
	}
	return nil
}

// mayMove refuses to move a message that the user may not read to an encrypted destination, where the user could.
func (s *Session) mayMove(f *search.Match, to message.Destination) bool {
	if !f.NotReader || slices.Contains(f.Label.Readers, to) {
		return true
	}
	h := s.enter()
	defer s.leave()
	return h.sealerAt(to).Key == nil
}

// mayMissMessages reports whether some messages of a queue that the user may read could be hidden from it.
func (c *Conn) mayMissMessages() bool {
	sealed := c.host.keys.Any() || c.host.keys.AnyAbsent()
	return len(c.chains.Out) > 0 || sealed && !c.options.User.HasEveryRight()
}

func (s *Session) mayMissMessages() bool {
	s.enter()
	defer s.leave()
	return s.conn.mayMissMessages()
}
