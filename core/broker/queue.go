package broker

import (
	"slices"
	"time"

	"github.com/sluicemq/sluice/core/internal/encryption"
	"github.com/sluicemq/sluice/core/internal/topology"
	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/core/queue"
	"github.com/sluicemq/sluice/core/refusal"
)

// A Queue is a queue with all that belongs to it: definition, rules and consumers.
// Subscriptions and dead-letter queues are lines too.
type Queue struct {
	queue.Queue
	id uint64
	topology.Node

	rules          policy.Rules
	sealer         encryption.Sealer
	paused         policy.Activities
	consumers      []*Consumer // by rank, then by age
	browsers       []*Consumer
	ready          readySet
	selective      int // consumers with a selector
	turn           int
	active         *Consumer // the single active one
	marks          []deliveredMark
	barrier        journal.Position // deliveries wait for this
	lastPut        journal.Position
	lastUsed       time.Duration // in uptime
	expiryTimerSet bool          // a timer checks whether it is unused
	totals         Totals
	peak           load // the most that it has held
	changing       bool // an operator's Change has it, so it delivers nothing
	prepared       int  // entries that belong to prepared transactions

	composite *composite // set if the line is only that consumer's placeholder

	archive  *archive            // set if the line is a record of history
	watch    *watch              // nil until it is needed
	followed map[uint64]*journey // the tracked entries; nil if there are none
	// withholds is set if it may have entries that wait to be pulled, and that none of its releases will reach.
	withholds bool
	releases  int

	dirty, stalled, deferred bool
	// undecryptable is set while the next message cannot be decrypted.
	undecryptable bool
	// mayOverflow is set if the queue may be over its limits once its consumers have been served.
	mayOverflow bool
	routedRound uint64 // the last round that chose it
	incoming    load   // what checkRoom has counted so far
}

// Destination is, for an archive, what it is the record of.
func (q *Queue) Destination() message.Destination {
	if q.archive != nil {
		return q.archive.of
	}
	return q.Definition.Destination()
}

// addQueue brings a new line into being.
func (h *host) addQueue(q *Queue) *Queue {
	q.id = h.journal.NextID()
	h.byID[q.id] = q
	h.register(q)
	if q.ExclusiveTo != 0 {
		h.conns[q.ExclusiveTo].exclusive[q] = struct{}{}
	}
	h.saveQueue(q)
	h.applyRules(q)
	h.topology.BindVirtualTopic(q)
	h.offerToWildcards(q)
	return q
}

// ensureQueue returns a queue that the hub itself needs, and makes it if it is missing.
func (h *host) ensureQueue(name string) *Queue {
	if q := h.queues[name]; q != nil {
		return q
	}
	return h.addQueue(newQueue(policy.Definition{Name: name, Durable: true, ByHub: true}))
}

// deleteQueue removes a queue and cancels its consumers. Its messages go with it
// unless its policy asks for them as dead letters.
func (h *host) deleteQueue(q *Queue) {
	if q.Deleted {
		return
	}
	h.journal.Begin()
	defer h.journal.End()
	q.Deleted = true
	h.unregister(q)
	h.pauses.Forget(q.Destination())
	if q.ExclusiveTo != 0 {
		delete(h.conns[q.ExclusiveTo].exclusive, q)
	}
	for _, c := range slices.Concat(q.consumers, q.browsers) {
		c.revoke(refusal.New(refusal.NotFound, "%s has been deleted", q.Destination()))
	}
	h.topology.UnbindAll(q)
	unspoken := func(e *queue.Entry) bool { return e.Flags&(reasonMask|preparedFlag) == 0 }
	if h.failurePolicy(q, "").AsksFor(policy.DestinationDeleted) {
		h.scheduleDeadLetters(q, policy.DestinationDeleted, unspoken)
	} else {
		h.dropped[policy.DestinationDeleted] += uint64(h.clear(q, unspoken))
	}
	if h.finishDelete(q); h.byID[q.id] != nil {
		h.saveQueue(q)
	}
}

// finishDelete finishes a delete once the last dead letter has left.
func (h *host) finishDelete(q *Queue) {
	if count, _ := q.Total(); !q.Deleted || count > 0 {
		return
	}
	delete(h.byID, q.id)
	if q.Durable {
		for _, m := range q.marks {
			marks.Unset(h.journal, [2]uint64{q.id, uint64(m.priority)})
		}
		h.topology.ForgetQueue(q.id)
	}
}

// weight is about what it would take to keep all the queue's messages in memory.
func (q *Queue) weight() int64 {
	const headSize = 64
	count, bodies := q.Total()
	return bodies + int64(count)*headSize
}

// soonWanted reports whether a message that has just joined the queue is likely to
// be delivered before long, and so is worth keeping in memory.
func (h *host) soonWanted(q *Queue) bool {
	ahead, limit := q.weight(), h.broker.budget.MemoryLimit.Load()
	return ahead <= limit/16 || len(q.consumers) > 0 && ahead <= limit/2 || q.selective > 0
}

// remove takes an entry out of its queue for good.
func (h *host) remove(q *Queue, e *queue.Entry) {
	h.journal.Remove(q.id, &e.Entry)
	h.forget(q, e)
}

func (h *host) forget(q *Queue, e *queue.Entry) {
	if q.followed != nil {
		h.trackRemoval(q, e)
	}
	h.journal.Release(e.Ref)
	q.Remove(e)
}

func (h *host) forgetAll(q *Queue, doomed func(*queue.Entry) bool) {
	q.RemoveFunc(func(e *queue.Entry) bool {
		if !doomed(e) {
			return false
		}
		if q.followed != nil {
			h.trackRemoval(q, e)
		}
		h.journal.Release(e.Ref)
		return true
	})
}

// clear removes many entries at once, all or nothing, and returns how many.
func (h *host) clear(q *Queue, doomed func(*queue.Entry) bool) int {
	h.journal.Begin()
	defer h.journal.End()
	before, _ := q.Total()
	var keep []journal.Key
	for e := range q.After(queue.Start) {
		if !doomed(e) && len(keep) <= journal.MaxKept {
			keep = append(keep, e.Key())
		}
	}
	if len(keep) > journal.MaxKept {
		for e := range q.After(queue.Start) {
			if doomed(e) {
				h.journal.Remove(q.id, &e.Entry)
			}
		}
	} else if q.Durable {
		h.journal.Clear(q.id, keep)
	}
	h.forgetAll(q, doomed)
	h.markDirty(q)
	after, _ := q.Total()
	return before - after
}

// touch notes that a queue is in use, which puts off its x-expires.
func (h *host) touch(q *Queue) {
	if q.lastUsed = h.broker.uptime(); q.rules.UnusedFor > 0 && !q.expiryTimerSet {
		q.expiryTimerSet = true
		h.setTimer(timer{at: h.now.Add(q.rules.UnusedFor).UnixMilli(), queue: q.id})
	}
}

func (h *host) deleteIfUnused(q *Queue) {
	q.expiryTimerSet = false
	if q.rules.UnusedFor == 0 || len(q.consumers) > 0 {
		return
	}
	if q.changing {
		q.lastUsed = h.broker.uptime() // deleting it would lose the rest of a move
	}
	if left := q.lastUsed + q.rules.UnusedFor - h.broker.uptime(); left > 0 {
		q.expiryTimerSet = true
		h.setTimer(timer{at: h.now.UnixMilli() + max(left.Milliseconds(), 1), queue: q.id})
		return
	}
	// A delay queue's last message may be due in this very millisecond.
	for e := range q.After(queue.Start) {
		if e.State().Queued() && h.expired(e) {
			h.scheduleDeadLetter(q, e, task{reason: policy.Expired})
		}
	}
	h.deleteQueue(q)
}

// register makes a queue known by its name, and a subscription by its source.
func (h *host) register(q *Queue) {
	h.queues[q.Name] = q
	h.queueNames.Add(q.Name)
	if !q.IsSubscription() {
		return
	}
	if h.subscriptions[q.Source] == nil {
		h.subscriptions[q.Source] = map[*Queue]struct{}{}
	}
	h.subscriptions[q.Source][q] = struct{}{}
	if q.Source.IsTopic() {
		h.topicNames.Add(q.Source.Key)
	}
}

func (h *host) unregister(q *Queue) {
	delete(h.queues, q.Name)
	delete(h.skippedIn, q)
	delete(h.subscriptions[q.Source], q)
	if len(h.subscriptions[q.Source]) == 0 {
		delete(h.subscriptions, q.Source)
	}
}

func newQueue(definition policy.Definition) *Queue {
	return &Queue{Node: topology.Node{Definition: definition}}
}

// queueOf returns the queue that a binding leads to, or nil if it leads to an exchange.
func queueOf(b *topology.Binding) *Queue {
	q, _ := b.Queue.(*Queue)
	return q
}

func (h *host) saveQueue(q *Queue) { h.topology.SaveQueue(q.id, &q.Definition) }
