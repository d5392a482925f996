package broker

import (
	"slices"
	"time"

	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/queue"
)

// A line is a queue with all that belongs to it: definition, rules and consumers.
// Subscriptions and dead-letter queues are lines too.
type line struct {
	queue.Queue
	id   uint64
	name string

	user       string              // who made it
	source     message.Destination // for a subscription, what it is to
	arguments  message.Properties
	durable    bool // it is journalled
	autoDelete bool
	declared   bool  // made by an AMQP client
	adopted    bool  // made on first use, and given its arguments by a later declare
	byHub      bool  // made by the configuration or a flow, so any redeclare will do
	generated  bool  // its name cannot be guessed, and knowing it is the right to send
	deleted    bool  // it lingers, nameless, until its messages are dead-lettered or their transactions end
	owner      *Conn // if exclusive

	rules     rules
	bindings  map[*binding]struct{}
	consumers []*Consumer // by rank, then by age
	browsers  []*Consumer
	roster    roster
	selective int // consumers with a selector
	turn      int
	active    *Consumer // the single active one
	marks     []mark
	barrier   journal.Position // deliveries wait for this
	lastPut   journal.Position
	lastUsed  time.Duration // in uptime
	watched   bool          // a timer checks whether it is unused
	totals    Totals
	peak      load // the most that it has held
	changing  bool // an operator's Change has it, so it delivers nothing
	promised  int  // entries that belong to prepared transactions

	composite *composite // set if the line is only that consumer's placeholder

	archive  *archive            // set if the line is a record of history
	watch    *watch              // nil until it is needed
	followed map[uint64]*journey // the tracked entries; nil if there are none
	// withholds is set if it may have entries that wait to be pulled, and that none of its releases will reach.
	withholds bool
	releases  int

	dirty, stalled, deferred bool
	// barred is set once a consumer has passed over a message that it may not read, and
	// illegible while the next one cannot be decrypted.
	barred, illegible bool
	// swollen is set if the queue may be over its limits once its consumers have been served.
	swollen  bool
	routed   uint64 // the last round that chose it
	incoming load   // what checkRoom has counted so far
}

// destination is, for an archive, what it is the record of.
func (q *line) destination() message.Destination {
	if q.archive != nil {
		return q.archive.of
	}
	return message.Queue(q.name)
}

// addQueue brings a new line into being.
func (h *host) addQueue(q *line) *line {
	q.id = h.journal.NextID()
	h.queues[q.name], h.byID[q.id] = q, q
	if q.owner != nil {
		q.owner.exclusive[q] = struct{}{}
	}
	h.saveQueue(q)
	h.applyRules(q)
	h.linkVirtualTopic(q)
	h.offerToWildcards(q)
	return q
}

// ownQueue returns a queue that the hub itself needs, and makes it if it is missing.
func (h *host) ownQueue(name string) *line {
	if q := h.queues[name]; q != nil {
		return q
	}
	return h.addQueue(&line{name: name, durable: true, byHub: true})
}

// deleteQueue removes a queue and cancels its consumers. Its messages go with it
// unless its policy asks for them as dead letters.
func (h *host) deleteQueue(q *line) {
	if q.deleted {
		return
	}
	h.journal.Begin()
	defer h.journal.End()
	q.deleted = true
	delete(h.queues, q.name)
	if _, paused := h.pauses[q.destination()]; paused {
		h.savePause(q.destination(), pause{})
	}
	if q.owner != nil {
		delete(q.owner.exclusive, q)
	}
	for _, c := range slices.Concat(q.consumers, q.browsers) {
		c.revoke(refuse(NotFound, "%s has been deleted", q.destination()))
	}
	for b := range q.bindings {
		h.unbind(b)
	}
	unspoken := func(e *queue.Entry) bool { return e.Flags&(fateMask|preparedFlag) == 0 }
	if h.policy(q, "").asksFor(DestinationDeleted) {
		h.condemnAll(q, DestinationDeleted, unspoken)
	} else {
		h.dropped[DestinationDeleted] += uint64(h.clear(q, unspoken))
	}
	if h.dropIfSpent(q); h.byID[q.id] != nil {
		h.saveQueue(q)
	}
}

// dropIfSpent finishes a delete once the last dead letter has left.
func (h *host) dropIfSpent(q *line) {
	if count, _ := q.Total(); !q.deleted || count > 0 {
		return
	}
	delete(h.byID, q.id)
	if q.durable {
		for _, m := range q.marks {
			h.journal.Unset(markTable, m.key)
		}
		h.undefine(queueTable, q.storedKey())
	}
}

// weight is about what it would take to keep all the queue's messages in memory.
func (q *line) weight() int64 {
	const headSize = 64
	count, bodies := q.Total()
	return bodies + int64(count)*headSize
}

// soonWanted reports whether a message that has just joined the queue is likely to
// be delivered before long, and so is worth keeping in memory.
func (h *host) soonWanted(q *line) bool {
	ahead, limit := q.weight(), h.broker.budget.MemoryLimit.Load()
	return ahead <= limit/16 || len(q.consumers) > 0 && ahead <= limit/2 || q.selective > 0
}

// remove takes an entry out of its queue for good.
func (h *host) remove(q *line, e *queue.Entry) {
	h.journal.Remove(q.id, &e.Entry)
	h.forget(q, e)
}

func (h *host) forget(q *line, e *queue.Entry) {
	if q.followed != nil {
		h.trackRemoval(q, e)
	}
	h.journal.Release(e.Ref)
	q.Remove(e)
}

func (h *host) forgetAll(q *line, doomed func(*queue.Entry) bool) {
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
func (h *host) clear(q *line, doomed func(*queue.Entry) bool) int {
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
	} else if q.durable {
		h.journal.Clear(q.id, keep)
	}
	h.forgetAll(q, doomed)
	h.markDirty(q)
	after, _ := q.Total()
	return before - after
}

// touch notes that a queue is in use, which puts off its x-expires.
func (h *host) touch(q *line) {
	if q.lastUsed = h.broker.uptime(); q.rules.unusedFor > 0 && !q.watched {
		q.watched = true
		h.setTimer(timer{at: h.now.Add(q.rules.unusedFor).UnixMilli(), queue: q.id})
	}
}

func (h *host) deleteIfUnused(q *line) {
	q.watched = false
	if q.rules.unusedFor == 0 || len(q.consumers) > 0 {
		return
	}
	if q.changing {
		q.lastUsed = h.broker.uptime() // deleting it would lose the rest of a move
	}
	if left := q.lastUsed + q.rules.unusedFor - h.broker.uptime(); left > 0 {
		q.watched = true
		h.setTimer(timer{at: h.now.UnixMilli() + max(left.Milliseconds(), 1), queue: q.id})
		return
	}
	// A delay queue's last message may be due in this very millisecond.
	for e := range q.After(queue.Start) {
		if e.State().Queued() && h.expired(e) {
			h.condemn(q, e, chore{reason: Expired})
		}
	}
	h.deleteQueue(q)
}
