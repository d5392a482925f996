package broker

import (
	"cmp"
	"errors"
	"log/slog"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/core/route"
	"github.com/sluicemq/sluice/core/selector"
)

// A host is one virtual host. Its lock guards all of it, and its queues,
// connections, sessions and journal; nothing slow is done while it is held.
type host struct {
	name   string
	broker *Broker
	log    *slog.Logger
	ended  atomic.Pointer[Error] // why it serves no more

	mu       sync.Mutex
	journal  *journal.Journal
	now      time.Time     // as of the current operation
	uptime   time.Duration // likewise
	lastRead reading
	defined  journal.Position

	config                       *Config
	own                          HostConfig
	queuePatterns, topicPatterns []string
	topicAliases                 map[string][]string // by the real name
	policies                     policy.Set

	queues    map[string]*line
	byID      map[uint64]*line
	exchanges map[string]*exchange
	fromFile  []*binding
	wildcards *route.Router[*wildcard]

	prepared     map[string]*prepared // by xid
	pauses       map[message.Destination]pause
	topicSteps   bool          // some topic has steps
	topicsPaused bool          // some may be
	changing     chan struct{} // held through a Change

	conns     map[*Conn]struct{}
	clientIDs map[string]*Conn
	blocked   map[*Conn]struct{}
	pressedAt int64   // the journals' least size since pressEarly last acted
	waiting   []*Conn // for a sync
	dirty     []*line // may have something to deliver
	stalled   []*line // wait for a page
	deferred  []*line // have had their turn with the lock
	round     uint64  // tells one dispatch or one routing from the last

	lastEntry      uint64 // the id of the newest
	annotatedAfter uint64 // see inferPassed
	dropped        [len(reasons)]uint64

	timers     timers
	chores     []chore
	slowChore  bool    // the first is being done without the lock
	stepChores []chore // have to pass steps
	repeats    []dedupKey
	series     allSeries
	links      links
	community  postOffice
	history    history
	keys       keys

	// Scratch space, good until the next use.
	decoded  message.Message
	subject  selector.Subject
	head     []byte
	routing  routing
	recycled *admission
	kept     []*line // the queues of places
	places   []journal.Place

	wakeClock, wakeChores, wakeSteps, stop chan struct{}
	workers                                sync.WaitGroup
	closed                                 sync.Once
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
		queues: map[string]*line{}, byID: map[uint64]*line{}, exchanges: map[string]*exchange{}, prepared: map[string]*prepared{},
		conns: map[*Conn]struct{}{}, clientIDs: map[string]*Conn{}, blocked: map[*Conn]struct{}{},
		pauses: map[message.Destination]pause{}, changing: make(chan struct{}, 1), wildcards: route.New[*wildcard](route.Topic),
		wakeClock: make(chan struct{}, 1), wakeChores: make(chan struct{}, 1), wakeSteps: make(chan struct{}, 1), stop: make(chan struct{}),
	}
	h.journal = journal.New(log, &h.mu, (*ledger)(h), &b.budget, b.options.Sizes)
	if err := h.journal.Open(); err != nil {
		_ = h.journal.Close() // it would repeat err
		return nil, err
	}
	return h, nil
}

func (b *Broker) openHost(name string, config *Config) (h *host, err error) {
	if name == DefaultHost && b.early != nil {
		h, b.early = b.early, nil
	} else if h, err = b.replayHost(name); err != nil {
		return nil, err
	}
	return h, h.start(config)
}

// start closes the journal if it fails.
func (h *host) start(config *Config) (err error) {
	h.lock()
	if err = h.restore(config); err == nil {
		err = h.journal.Wait(h.journal.Tail())
	}
	h.mu.Unlock()
	if err != nil {
		_ = h.journal.Close() // it would repeat err
		return err
	}
	h.workers.Go(h.keepTime)
	h.workers.Go(h.doSlowChores)
	h.workers.Go(h.doStepChores)
	return nil
}

// lock starts an operation that may need the time.
func (h *host) lock() {
	h.mu.Lock()
	h.readClock()
}

// breathe lets others have the lock in the middle of a long job.
func (h *host) breathe() {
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
		if q.swollen && h.queues[q.name] == q && !h.broker.draining.Load() && h.ended.Load() == nil {
			q.swollen = false
			h.trim(q)
		}
		h.doChores()
	}
	clear(h.dirty)
	h.dirty = h.dirty[:0]
	h.journal.Flush()
}

func (h *host) markDirty(q *line) {
	if !q.dirty && (len(q.consumers)+len(q.browsers) > 0 || q.swollen) {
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
func (h *host) end(cause *Error) {
	h.ended.CompareAndSwap(nil, cause)
	for c := range h.conns {
		c.end(h.ended.Load())
	}
}

func (h *host) unavailable(cause error) *Error {
	if h.broker.options.Placed {
		return cmp.Or(h.ended.Load(), moving(h.name))
	}
	return cmp.Or(h.ended.Load(), refuse(Unavailable, "virtual host %q cannot use its storage and is recovering: %v", h.name, cause))
}

func (h *host) close(cause *Error) (err error) {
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
