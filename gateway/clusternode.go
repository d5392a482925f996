package gateway

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/gateway/admin"
	"github.com/sluicemq/sluice/gateway/cluster"
	"github.com/sluicemq/sluice/internal/clock"
)

// A clusterNode is the hub as a node of a cluster drives it.
type clusterNode struct {
	*broker.Broker
	hub     *Hub
	started chan error                      // takes the outcome of the first adoption
	filed   atomic.Pointer[map[string]bool] // the users that no run-time definition can change
	permits *flowPermits
	storing sync.Mutex // makes checking a revision and storing the next one step

	// Guarded by Hub.mu.
	waiting   []admin.Listener // until there are users to log in
	adopted   bool
	revision  uint64
	rejected  map[string]string // the newest definitions, if they could not be adopted
	complaint string            // why not, as last logged
}

// openNode opens the data folder and the node's port, and serves nothing yet.
func (h *Hub) openNode(c *Config) (err error) {
	if h.cluster, err = cluster.Open(*c.settings.Cluster, c.settings.Data, Version(), h.log); err != nil {
		return err
	}
	h.folder = h.cluster.Folder()
	h.broker = broker.New(broker.Options{Users: h.users, Now: clock.Now, OpenLog: h.cluster.Log, Placed: true, FreeSpace: h.cluster.Free, Logger: h.log, Clerk: clerk{h.log}})
	h.node = &clusterNode{Broker: h.broker, hub: h, started: make(chan error, 1), permits: newFlowPermits()}
	h.users.Consult(h.node.askRegistrar)
	h.users.Screen(h.node.screen)
	h.admin.ReadyWith(h.cluster)
	h.relayThrough(h.cluster)
	return nil
}

// join needs Hub.mu. The listeners are served once the cluster's definitions are known.
func (m *clusterNode) join(waiting []admin.Listener) {
	h := m.hub
	m.waiting = waiting
	network := h.cluster.Network()
	storedMethod.Handle(network, m.storedSince)
	network.Handle(string(storeMethod), m.serveStore)
	registrarMethod.Handle(network, m.serveRegistrar)
	keysMethod.Handle(network, h.ownKeyUses)
	h.cluster.Join(m, h.config.pins()[broker.DefaultHost])
	h.connections.Go(func() { m.followDefinitions(h.serving) })
	h.connections.Go(func() { m.startPermittedFlows(h.serving) })
	h.connections.Go(func() { h.tendFlows(h.serving) })
}

// awaitStart returns once the hub has the cluster's definitions and, unless that takes
// long, is ready.
func (m *clusterNode) awaitStart(ctx context.Context) error {
	node := m.hub.cluster
	remind := time.NewTicker(5 * time.Second)
	defer remind.Stop()
	for {
		select {
		case err := <-m.started:
			for limit := time.Now().Add(5 * time.Second); err == nil && node.Ready() != nil && time.Now().Before(limit); err = context.Cause(ctx) {
				time.Sleep(20 * time.Millisecond)
			}
			return err
		case <-remind.C:
			m.hub.log.Info("waiting for the cluster", "cause", node.Ready())
		case <-node.Life().Done():
			return context.Cause(node.Life())
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// Open implements cluster.Hub.
func (m *clusterNode) Open(vhost string) error {
	if vhost != broker.DefaultHost {
		// This node may have been out of touch while the definitions changed.
		ctx, cancel := context.WithTimeout(m.hub.serving, checkTime)
		defer cancel()
		if err := m.catchUp(ctx); err != nil {
			return fmt.Errorf("fetch the cluster's definitions: %w", err)
		}
	}
	replayed, err := m.Replay(vhost)
	if err != nil {
		return err
	}
	if vhost == broker.DefaultHost {
		m.hub.mu.Lock()
		err = m.adopt(replayed.Stored(), true)
		m.hub.mu.Unlock()
	}
	if err != nil {
		replayed.Discard()
		return err
	}
	return replayed.Serve()
}

// RunFlows implements cluster.Hub. It never waits for Hub.mu, so it leaves a start to startPermittedFlows.
func (m *clusterNode) RunFlows(vhost string, run bool) {
	if run {
		m.permits.grant(vhost)
		return
	}
	permit := m.permits.withdraw(vhost)
	if permit == nil {
		return
	}
	stopped := make(chan struct{})
	go func() { permit.revoke(); close(stopped) }()
	select {
	case <-stopped:
	case <-m.hub.cluster.Life().Done(): // limits.stop_timeout has passed
	}
}

// startPermittedFlows starts the flows of each virtual host that gets a permit, until ctx ends.
func (m *clusterNode) startPermittedFlows(ctx context.Context) {
	h := m.hub
	for {
		select {
		case <-ctx.Done():
			return
		case <-m.permits.granted:
		}
		h.mu.Lock()
		for _, vhost := range m.permits.takeFresh() {
			if _, configured := h.config.vhosts()[vhost]; configured && !h.closed && h.flows != nil {
				h.startFlowsOf(h.build, vhost)
			}
		}
		h.mu.Unlock()
	}
}

// applied tells the node of a configuration that has been put into effect. It needs Hub.mu.
func (m *clusterNode) applied(c *Config) {
	filed := map[string]bool{}
	for name := range c.accessConfig().Users {
		filed[name] = c.ownsUser(name)
	}
	m.filed.Store(&filed)
	m.hub.cluster.SetPlan(cluster.Plan{VHosts: c.pins(), Revision: m.revision, Digests: c.digests()})
}

// ownKeys are the top-level keys in which nodes may well differ.
var ownKeys = []string{"data", "listen", "log", "limits", "cluster"}

// digests stand for what the file says under each key, whatever its order and layout.
// They are keyed, since some cover passwords.
func (c *Config) digests() map[string]string {
	digests := map[string]string{}
	for key, section := range c.file.Keys() {
		if slices.Contains(ownKeys, key) || strings.HasPrefix(key, "x-") {
			continue
		}
		var value any
		_ = json.Unmarshal(section.JSON(), &value) // what it wrote itself
		if key == "encryption_keys" {
			value = c.keyIDs() // nodes may keep a key in different places, but must have the same one
		}
		sum := hmac.New(sha256.New, []byte(c.settings.Cluster.Secret))
		_ = json.NewEncoder(sum).Encode(value) // which sorts the keys
		digests[key] = hex.EncodeToString(sum.Sum(nil)[:8])
	}
	return digests
}

// handOver first gives the connections a moment, so that their last acknowledgements count.
func (m *clusterNode) handOver(ctx context.Context, drained <-chan struct{}) {
	select {
	case <-drained:
	case <-time.After(200 * time.Millisecond):
	}
	m.hub.cluster.HandOver(ctx)
}
