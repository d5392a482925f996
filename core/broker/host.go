package broker

import (
	"cmp"
	"errors"
	"log/slog"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluicemq/sluice/core/internal/dedup"
	"github.com/sluicemq/sluice/core/internal/encryption"
	"github.com/sluicemq/sluice/core/internal/nameindex"
	"github.com/sluicemq/sluice/core/internal/pause"
	"github.com/sluicemq/sluice/core/internal/topology"
	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/naming"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/core/refusal"
	"github.com/sluicemq/sluice/core/route"
	"github.com/sluicemq/sluice/core/selector"
)

// A host is one virtual host. Its lock guards all of it, and its queues,
// connections, sessions and journal; nothing slow is done while it is held.
type host struct {
	name   string
	broker *Broker
	log    *slog.Logger
	ended  atomic.Pointer[refusal.Error] // why it serves no more

	mu       sync.Mutex
	journal  *journal.Journal
	now      time.Time     // as of the current operation
	uptime   time.Duration // likewise
	lastRead reading

	config *policy.Host

	queues map[string]*Queue
	byID   map[uint64]*Queue
	// subscriptions are by their source.
	subscriptions map[message.Destination]map[*Queue]struct{}
	// queueNames and topicNames have those that operators see, in order.
	queueNames, topicNames nameindex.Index
	// skippedIn has the queues in which a consumer has passed over an encrypted message that it may not read.
	skippedIn map[*Queue]bool
	topology  *topology.Topology
	wildcards *route.Router[*wildcard]

	prepared map[string]*prepared // by xid
	pauses   pause.Pauses
	changing chan struct{} // held through a Change

	conns       map[uint64]*Conn
	clientIDs   map[string]*Conn
	blocked     map[*Conn]struct{}
	reclaimedAt int64    // the journals' least size since reclaimEarly last acted
	waiting     []*Conn  // for a sync
	dirty       []*Queue // may have something to deliver
	stalled     []*Queue // wait for a page
	deferred    []*Queue // have had their turn with the lock
	round       uint64   // tells one dispatch or one routing from the last

	lastEntry      uint64 // the id of the newest
	annotatedAfter uint64 // see inferPassed
	dropped        [policy.Reasons]uint64

	timers    timers
	tasks     []task
	slowTask  bool   // the first is being done without the lock
	stepTasks []task // have to pass steps
	dedup     dedup.Store
	community postOffice
	history   history
	keys      encryption.Keys
	// lackingKeys says which absent keys are needed, as of the last count.
	lackingKeys []string

	// Scratch space, good until the next use.
	decoded  message.Message
	subject  selector.Subject
	head     []byte
	routing  routing
	recycled *admission
	kept     []*Queue // the queues of places
	places   []journal.Place

	wakeClock, wakeTasks, wakeSteps, stop chan struct{}
	workers                               sync.WaitGroup
	closed                                sync.Once
}

// replayHost reads a virtual host's journal, which needs no configuration.
func (b *Broker) replayHost(name string) (*host, error) {
	log, err := b.options.OpenLog(name)
	if err != nil {
		return nil, err
	}
	if b.options.Placed {
		if err := journal.Fence(log); err != nil {
			return nil, errors.Join(err, log.Close())
		}
	}
	h := &host{
		name: name, broker: b, log: b.options.Logger.With("vhost", name),
		queues: map[string]*Queue{}, byID: map[uint64]*Queue{}, prepared: map[string]*prepared{},
		conns: map[uint64]*Conn{}, clientIDs: map[string]*Conn{}, blocked: map[*Conn]struct{}{},
		changing: make(chan struct{}, 1), wildcards: route.New[*wildcard](route.Topic),
		wakeClock: make(chan struct{}, 1), wakeTasks: make(chan struct{}, 1), wakeSteps: make(chan struct{}, 1), stop: make(chan struct{}),
	}
	h.subscriptions, h.skippedIn = map[message.Destination]map[*Queue]struct{}{}, map[*Queue]bool{}
	h.queueNames.Exists, h.topicNames.Exists = func(name string) bool { return h.queues[name] != nil }, h.hasTopic
	h.journal = journal.New(log, &h.mu, (*journalOwner)(h), &b.budget, b.options.Sizes)
	h.config = new(policy.Host)
	h.topology = topology.New(name, h.journal, h.config, b.options.Users)
	if err := h.journal.Open(); err != nil {
		_ = h.journal.Close() // it would repeat err
		return nil, err
	}
	return h, nil
}

func (b *Broker) openHost(name string, config *policy.Config) (h *host, err error) {
	if name == naming.DefaultHost && b.early != nil {
		h, b.early = b.early, nil
	} else if h, err = b.replayHost(name); err != nil {
		return nil, err
	}
	return h, h.start(config)
}

// start closes the journal if it fails.
func (h *host) start(config *policy.Config) (err error) {
	h.lock()
	if err = h.restore(config); err == nil {
		err = h.journal.Wait(h.journal.Tail())
	}
	h.mu.Unlock()
	if err != nil {
		_ = h.journal.Close() // it would repeat err
		return err
	}
	h.workers.Go(h.runTimers)
	h.workers.Go(h.runSlowTasks)
	h.workers.Go(h.runStepTasks)
	return nil
}

// lock starts an operation that may need the time.
func (h *host) lock() {
	h.mu.Lock()
	h.readClock()
}

// yieldLock lets others have the lock in the middle of a long job.
func (h *host) yieldLock() {
	h.journal.Flush()
	h.mu.Unlock()
	runtime.Gosched()
	h.lock()
}

// flush does what operations leave for later so that it is done once for many:
// delivering, and starting the write.
func (h *host) flush() {
	for i := 0; i < len(h.dirty); i++ {
		q := h.dirty[i]
		q.dirty = false
		h.dispatch(q)
		if q.mayOverflow && h.queues[q.Name] == q && !h.broker.draining.Load() && h.ended.Load() == nil {
			q.mayOverflow = false
			h.trim(q)
		}
		h.runQuickTasks()
	}
	clear(h.dirty)
	h.dirty = h.dirty[:0]
	h.journal.Flush()
}

func (h *host) markDirty(q *Queue) {
	if !q.dirty && (len(q.consumers)+len(q.browsers) > 0 || q.mayOverflow) {
		q.dirty = true
		h.dirty = append(h.dirty, q)
	}
}

func wake(signal chan struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}

// end turns every client away.
func (h *host) end(cause *refusal.Error) {
	h.ended.CompareAndSwap(nil, cause)
	for _, c := range h.conns {
		c.end(h.ended.Load())
	}
}

func (h *host) unavailable(cause error) *refusal.Error {
	if h.broker.options.Placed {
		return cmp.Or(h.ended.Load(), moving(h.name))
	}
	return cmp.Or(h.ended.Load(), refusal.New(refusal.Unavailable, "virtual host %q cannot use its storage and is recovering: %v", h.name, cause))
}

func (h *host) close(cause *refusal.Error) (err error) {
	h.closed.Do(func() {
		h.lock()
		h.end(cmp.Or(cause, errStopping))
		for _, q := range h.byID {
			h.narrowMarks(q)
		}
		h.closeCommunity()
		h.mu.Unlock()
		close(h.stop)
		err = h.journal.Close()
		h.workers.Wait()
	})
	return err
}
