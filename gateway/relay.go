package gateway

import (
	"hash/crc32"
	"net"
	"sync"

	"github.com/sluicemq/sluice/gateway/internal/peer"
	"github.com/sluicemq/sluice/protocols/relay"
)

// relayThrough lets a client reach every virtual host through this node, and lets
// the other nodes pass theirs on to it. Call it once the broker is made, and before
// the first configuration is applied.
func (h *Hub) relayThrough(peers peer.Cluster) {
	h.peers = peers
	h.core.NumberFrom(firstID(peers.Name()))
	h.manager.Join(h.cluster.Network())
	h.web.Join()
	peers.Handle(relay.Service, h.serveRelayed)
}

// firstID gives each node its own range for the ids of connections, consumers and
// transactions, below the 2^53 that JavaScript can hold.
func firstID(node string) uint64 {
	return uint64(crc32.ChecksumIEEE([]byte(node))%9_000_000) * 1e9
}

// serveRelayed serves a client that another node passes on. That node tries again if
// this one hangs up at once.
func (h *Hub) serveRelayed(conn net.Conn) {
	current := h.servers.Load()
	if current == nil {
		return
	}
	if entered := h.relayedClients.enter(); !entered {
		return
	}
	defer h.relayedClients.leave()
	if err := relay.Serve(h.serving, conn, h.core.Broker, h.users, current.Resumer); err != nil {
		h.log.Error("cannot take over a client from another node, which may run another release", "error", err)
	}
}

// A closableGroup is a WaitGroup for goroutines that another package starts. Once closed, it admits no more.
type closableGroup struct {
	mu      sync.Mutex
	closed  bool
	running sync.WaitGroup
}

func (g *closableGroup) enter() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.closed {
		g.running.Add(1)
	}
	return !g.closed
}

func (g *closableGroup) leave() { g.running.Done() }

// close waits for those that have entered.
func (g *closableGroup) close() {
	g.mu.Lock()
	g.closed = true
	g.mu.Unlock()
	g.running.Wait()
}
