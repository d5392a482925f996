// Package gateway builds a running hub from a configuration. It is offered to
// outside programs that embed one:
//
//	config, err := gateway.Load("sluice.yaml", gateway.Options{})
//	...
//	hub, err := gateway.Start(ctx, config, nil)
//	...
//	defer hub.Close()
//
// It wires the parts together and owns their lifetimes. It knows no wire format
// and no messaging rule.
package gateway

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/gateway/admin"
	"github.com/sluicemq/sluice/gateway/cluster"
	"github.com/sluicemq/sluice/gateway/internal/protocols"
	"github.com/sluicemq/sluice/gateway/internal/store"
	"github.com/sluicemq/sluice/internal/clock"
)

// A Hub is a running hub. It is safe for concurrent use.
type Hub struct {
	log   *slog.Logger
	level slog.LevelVar

	folder  *store.Folder
	store   *store.Store  // nil in a cluster
	cluster *cluster.Node // nil on a single node
	node    *clusterNode  // likewise
	// ownPermit is for all flows of a single node, and is never revoked.
	ownPermit *flowPermit
	users     *access.Directory
	broker    *broker.Broker
	admin     *admin.Server
	servers   atomic.Pointer[protocols.Servers]

	peers    admin.Peers // nil on a single node
	arrivals turnstile   // the clients that other nodes have passed on

	serving     context.Context // ends the connections
	stopServing context.CancelFunc
	connections sync.WaitGroup
	close       func() error

	mu     sync.Mutex // held through a reload
	closed bool
	build
	listeners []admin.Listener
	flowsWait chan struct{} // tells tendFlows that some could not be started
}

// Start returns once the hub serves clients, which is after it has replayed its
// journals. Ending ctx abandons the start; it has no effect after that. If log is
// nil, the hub logs to standard error as the configuration says. A node of a cluster
// also waits for a majority of the nodes.
func Start(ctx context.Context, c *Config, log *slog.Logger) (*Hub, error) {
	h := &Hub{log: log, build: build{config: c}, users: access.NewDirectory(), ownPermit: newFlowPermit(), flowsWait: make(chan struct{}, 1)}
	if h.level.Set(c.settings.Log.Level); log == nil {
		h.log = standardLog(c.settings.Log, &h.level)
	}
	h.serving, h.stopServing = context.WithCancel(context.WithoutCancel(ctx))
	h.admin = admin.New(h.users, &h.mu, Version(), h.log)
	h.close = sync.OnceValue(h.stop)
	err := h.start(ctx)
	if err == nil && h.node != nil {
		err = h.node.awaitStart(ctx)
	}
	if err != nil {
		_ = h.close() // what it could say follows from err
		return nil, err
	}
	h.log.Info("ready", "version", Version(), "data", c.settings.Data)
	return h, nil
}

func (h *Hub) start(ctx context.Context) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	c := h.config

	// Ports come first: a busy one is known at once, and the health checks answer
	// through a long replay, while other clients wait in the listen backlog.
	change, err := h.changeListeners(c)
	if err != nil {
		// If this hub already runs, that says more than its ports do.
		if locked := store.CheckLock(c.settings.Data); locked != nil {
			return locked
		}
		return err
	}
	change.commit()
	if c.settings.Cluster != nil {
		if err := h.openNode(c); err != nil {
			return err
		}
	}
	var waiting []admin.Listener
	for _, l := range h.listeners {
		if l.Protocol == protocols.HTTP {
			h.serve(l)
		} else {
			waiting = append(waiting, l)
		}
	}

	if h.node != nil {
		h.node.join(waiting)
		return nil
	}
	if h.store, err = store.Open(c.settings.Data, h.log); err != nil {
		return err
	}
	h.folder = h.store.Folder
	h.broker = broker.New(broker.Options{Users: h.users, Now: clock.Now, OpenLog: h.store.Log, FreeSpace: h.store.Free, Logger: h.log, Clerk: clerk{h.log}})
	// Closing the store is what cuts a replay short.
	keepStore := context.AfterFunc(ctx, func() { _ = h.store.Close() })
	next, err := h.recover(c)
	if !keepStore() {
		return context.Cause(ctx)
	}
	if err != nil {
		return err
	}
	for _, name := range h.store.Hosts() {
		if !h.broker.HasHost(name) {
			h.log.Warn("the data folder keeps a virtual host that the configuration does not name; name it to reach its messages", "vhost", name)
		}
	}
	if err := h.apply(next, waiting...); err != nil {
		return err
	}
	h.connections.Go(func() { h.tendFlows(h.serving) })
	return nil
}

// recover replays the journals, the first of which has the rest of the configuration.
func (h *Hub) recover(c *Config) (build, error) {
	stored, err := h.broker.Stored()
	if err != nil {
		return build{}, err
	}
	c, made, err := h.readStored(c, stored)
	if err != nil {
		return build{}, err
	}
	h.config = c // what expires or is moved during the replay follows the API's definitions too
	return h.prepare(c, made)
}

// readStored returns c with the definitions that the broker has stored, and those.
func (h *Hub) readStored(c *Config, stored map[string]string) (*Config, fragments, error) {
	made, err := readFragments(stored)
	if err == nil {
		err = h.admin.LoadChanges(stored)
	}
	if err == nil {
		c, err = c.withStored(made)
	}
	return c, made, err
}

// Log returns the hub's logger.
func (h *Hub) Log() *slog.Logger { return h.log }

// Close stops the hub in good order. It waits for clients and flows for at most
// limits.stop_timeout, and then syncs and unlocks the data folder.
func (h *Hub) Close() error {
	h.log.Info("stopping")
	err := h.close()
	h.log.Info("stopped")
	return err
}

func (h *Hub) stop() error {
	// Before any connection ends, so that what it holds is not passed on to the
	// next one, nor counted as a failed delivery.
	if h.broker != nil {
		h.broker.Drain()
	}
	h.admin.Drain()
	if h.cluster != nil {
		h.cluster.Drain()
	}
	h.mu.Lock()
	h.closed = true
	h.mu.Unlock()

	ctx, cancel := context.WithTimeout(context.Background(), h.config.settings.Limits.StopTimeout)
	defer cancel()
	for _, l := range h.listeners {
		l.Close()
	}
	h.stopServing()
	drained := make(chan struct{})
	go func() {
		defer close(drained)
		var parts sync.WaitGroup
		parts.Go(func() { h.admin.Shutdown(ctx) })
		parts.Go(func() { h.stopFlowsOutside(nil) })
		h.connections.Wait()
		h.arrivals.close()
		parts.Wait()
	}()
	if h.node != nil {
		h.node.handOver(ctx, drained)
	}
	select {
	case <-drained:
	case <-ctx.Done():
		h.log.Warn("limits.stop_timeout has passed; what is unacknowledged will be delivered again")
	}

	var err error
	if h.cluster != nil {
		err = h.cluster.Close()
	}
	if h.broker != nil {
		err = errors.Join(err, h.broker.Close())
	}
	h.chains.closeOutside(nil, h.log)
	if h.store != nil {
		err = errors.Join(err, h.store.Close())
	}
	return err
}
