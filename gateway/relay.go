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
	h.broker.NumberFrom(firstID(peers.Name()))
	h.manager.Join(h.cluster.Network())
	h.web.Join()
	peers.Handle(relay.Service, h.takeOver)
}

// firstID gives each node its own range for the ids of connections, consumers and
// transactions, below the 2^53 that JavaScript can hold.
func firstID(node string) uint64 {
	return uint64(crc32.ChecksumIEEE([]byte(node))%9_000_000) * 1e9
}

// takeOver serves a client that another node passes on. That node tries again if
// this one hangs up at once.
func (h *Hub) takeOver(conn net.Conn) {
	current := h.servers.Load()
	if current == nil || !h.arrivals.enter() {
		return
	}
	defer h.arrivals.leave()
	if err := relay.Serve(h.serving, conn, h.broker, h.users, current.Resumer); err != nil {
		h.log.Error("cannot take over a client from another node, which may run another release", "error", err)
	}
}

// A turnstile counts work that another package's goroutines bring in.
type turnstile struct {
	mu     sync.Mutex
	shut   bool
	inside sync.WaitGroup
}

func (t *turnstile) enter() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.shut {
		t.inside.Add(1)
	}
	return !t.shut
}

func (t *turnstile) leave() { t.inside.Done() }

// close lets no more in, and waits for those inside.
func (t *turnstile) close() {
	t.mu.Lock()
	t.shut = true
	t.mu.Unlock()
	t.inside.Wait()
}
