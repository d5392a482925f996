// Package broker is the path of a message: sessions, admission into queues, dispatch, settling, the
// outbox, transactions and timers. Listeners, flows and the HTTP API all come in through a Session.
// It knows no wire format, no configuration file and no socket. It is not API.
//
// Each virtual host has one lock and one journal. No call waits for the disk to
// sync unless it says so: instead, what a Conn is owed stays in its outbox until
// everything before it is durable.
//
// To follow a message, read send.go, admit.go, enqueue.go, dispatch.go, outbox.go and settle.go.
package broker

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/naming"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/core/refusal"
)

// Options are what a Broker is built from.
type Options struct {
	Users *access.Directory
	// OpenLog opens the log of a virtual host. It is called again after a failure.
	OpenLog func(host string) (journal.Log, error)
	// Placed says that the virtual hosts are spread over several brokers. Configure
	// then opens none, and one whose journal fails stays closed: see Replay.
	Placed bool
	// FreeSpace returns the free bytes on the volume. Nil means no bound.
	FreeSpace func() (int64, error)
	Logger    *slog.Logger
	// Now is the clock for expiry and scheduling. Nil means time.Now.
	Now func() time.Time
	// Namespace makes the Namespace of each virtual host. It may be nil.
	Namespace func(*VirtualHost) Namespace
	// Sizes is left zero except by tests.
	Sizes journal.Sizes
}

// A Broker is a set of virtual hosts. It is safe for concurrent use.
type Broker struct {
	options Options
	started time.Time
	budget  journal.Budget
	limits  atomic.Pointer[policy.Limits]
	pools
	// selectorSlots bounds the costly selectors at work, each of which may build a large tree.
	selectorSlots chan struct{}

	changing sync.Mutex // held through Configure, a rebuild and Close
	config   *policy.Config
	early    *host // replayed for Stored, and not yet configured
	mu       sync.Mutex
	hosts    map[string]*host
	named    map[string]bool // those of config, which if Placed has more than hosts

	lastID   atomic.Uint64 // of a connection, a consumer or a transaction
	draining atomic.Bool
	stop     chan struct{}
	stopOnce sync.Once
	workers  sync.WaitGroup
}

// New returns a broker with no virtual host. Call Configure, and in the end Close.
func New(options Options) *Broker {
	if options.Now == nil {
		options.Now = time.Now
	}
	if options.Logger == nil {
		options.Logger = slog.New(slog.DiscardHandler)
	}
	if options.Sizes == (journal.Sizes{}) {
		options.Sizes = journal.DefaultSizes
	}
	b := &Broker{started: time.Now(), options: options, config: policy.Config{}.Clone(), hosts: map[string]*host{}, stop: make(chan struct{})}
	b.selectorSlots = make(chan struct{}, runtime.GOMAXPROCS(0))
	b.arriving, b.leaving = b.budget.Memory.Pool(arrivingParts), b.budget.Memory.Pool(leavingParts)
	b.setLimits(policy.Limits{})
	b.workers.Go(b.watchVolume)
	return b
}

// Configure puts a configuration into effect, and replays the journal of each
// virtual host that is new in it. Live queues take on the new settings. Call it
// after a change to the users as well: it closes the connections of deleted
// users and cancels consumers that have lost their right. A virtual host that is
// no longer named is closed, and keeps its data.
func (b *Broker) Configure(given policy.Config) error {
	b.changing.Lock()
	defer b.changing.Unlock()
	config := given.Clone()
	if err := config.Validate(); err != nil {
		return err
	}
	previous := b.Limits()
	b.setLimits(config.Limits)
	hosts, named := map[string]*host{}, map[string]bool{}
	for name := range config.Hosts {
		named[name] = true
		if b.host(name) != nil || b.options.Placed {
			continue
		}
		h, err := b.openHost(name, config)
		if err != nil {
			for _, opened := range hosts {
				err = errors.Join(err, opened.close(nil))
			}
			b.setLimits(previous)
			return fmt.Errorf("virtual host %q: %w", name, err)
		}
		hosts[name] = h
	}
	b.config = config
	var removed []*host
	for _, h := range b.allHosts() {
		if named[h.name] {
			h.reconfigure(config)
			hosts[h.name] = h
		} else {
			removed = append(removed, h)
		}
	}
	b.mu.Lock()
	b.hosts, b.named = hosts, named
	b.mu.Unlock()
	b.measureVolume()
	for _, h := range removed {
		if err := h.close(refusal.New(refusal.Unavailable, "virtual host %q has been removed", h.name)); err != nil {
			h.log.Error("the removed virtual host did not close cleanly", "error", err)
		}
	}
	return nil
}

// Update is Configure for some definitions, at a cost that does not depend on how many others there are.
// It takes all of the changes, or none. A change of a user must follow any change to that user's account.
func (b *Broker) Update(changes ...policy.Change) error {
	b.changing.Lock()
	defer b.changing.Unlock()
	if _, err := b.config.Apply(changes); err != nil {
		return err
	}
	for name, own := range b.config.ByHost(changes) {
		if h := b.host(name); h != nil {
			h.update(b.config, own)
		}
	}
	return nil
}

// CheckUpdate returns the error that Update would, and changes nothing.
func (b *Broker) CheckUpdate(changes ...policy.Change) error {
	b.changing.Lock()
	defer b.changing.Unlock()
	undo, err := b.config.Apply(changes)
	if err == nil {
		undo()
	}
	return err
}

func (b *Broker) setLimits(limits policy.Limits) {
	limits = limits.OrDefaults()
	b.limits.Store(&limits)
	b.budget.Memory.SetLimit(limits.Memory)
	b.budget.SetLimit(limits.Disk)
}

// Limits returns the limits in force, with defaults filled in.
func (b *Broker) Limits() policy.Limits { return *b.limits.Load() }

func (b *Broker) host(name string) *host {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.hosts[name]
}

func (b *Broker) allHosts() []*host {
	b.mu.Lock()
	defer b.mu.Unlock()
	hosts := make([]*host, 0, len(b.hosts))
	for _, name := range slices.Sorted(maps.Keys(b.hosts)) {
		hosts = append(hosts, b.hosts[name])
	}
	return hosts
}

// HasHost reports whether there is a virtual host of that name, here or on another node.
func (b *Broker) HasHost(name string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.named[name]
}

// Ready returns nil if every virtual host can serve clients, and else the reason.
func (b *Broker) Ready() error {
	hosts := b.allHosts()
	switch {
	case b.draining.Load():
		return errStopping
	case !b.HasHost(naming.DefaultHost):
		return refusal.New(refusal.Unavailable, "the hub is starting")
	}
	for _, h := range hosts {
		if err := h.ended.Load(); err != nil {
			return err
		}
	}
	return nil
}

// Drain is the first step of a graceful stop. Nothing more is delivered, but
// sends and acknowledgements still work, and messages that come back because
// their connection closes do not count as failed deliveries.
func (b *Broker) Drain() { b.draining.Store(true) }

// Close ends all connections and syncs and closes the journals. Closing again does nothing.
func (b *Broker) Close() error {
	b.Drain()
	b.stopOnce.Do(func() { close(b.stop) })
	b.changing.Lock()
	var err error
	if b.early != nil {
		err, b.early = b.early.journal.Close(), nil
	}
	for _, h := range b.allHosts() {
		err = errors.Join(err, h.close(errStopping))
	}
	b.changing.Unlock()
	b.workers.Wait()
	return err
}

// rebuild replaces a virtual host whose journal has failed. What is in memory may
// be ahead of the disk, so none of it is kept: this is start-up over again.
func (b *Broker) rebuild(failed *host) {
	for pause := 100 * time.Millisecond; ; pause = min(2*pause, 5*time.Second) {
		done := b.replace(failed)
		if done {
			return
		}
		select {
		case <-b.stop:
			return
		case <-time.After(pause):
		}
	}
}

func (b *Broker) replace(failed *host) (done bool) {
	b.changing.Lock()
	defer b.changing.Unlock()
	if b.draining.Load() || b.host(failed.name) != failed {
		return true
	}
	_ = failed.close(nil) // its error has been logged
	h, err := b.openHost(failed.name, b.config)
	if err != nil {
		failed.log.Error("cannot recover the virtual host yet", "error", err)
		return false
	}
	b.mu.Lock()
	b.hosts[h.name] = h
	b.mu.Unlock()
	h.log.Info("recovered the virtual host from its journal")
	return true
}

// lockServing returns a virtual host with its lock held, or an error if this broker does not serve it.
func (b *Broker) lockServing(name string) (*host, error) {
	h := b.host(name)
	if h == nil {
		return nil, b.absent(name)
	}
	h.lock()
	if err := h.ended.Load(); err != nil {
		h.mu.Unlock()
		return nil, err
	}
	return h, nil
}
