package cluster

import (
	"context"
	"encoding/json"
	"sync"

	"github.com/sluicemq/sluice/gateway/internal/peer"
)

const reportMethod peer.Method[json.RawMessage, json.RawMessage] = "hub.report"

// exchangeReports sends this node's report straight to each other node, and takes theirs in reply, while
// its storage has a fault or is stalled. Reports usually travel through the embedded server, which is then stopped or cut off, and the
// node would seem to be down.
func (n *Node) exchangeReports() {
	n.mu.Lock()
	own, _ := json.Marshal(n.reports[n.Name()]) // text and numbers cannot fail
	addresses := map[string]bool{}
	for _, address := range n.settings.Peers {
		addresses[address] = true
	}
	for _, r := range n.reports {
		addresses[r.Address] = true
	}
	needed := n.unfit()
	n.mu.Unlock()
	if !needed {
		return
	}
	delete(addresses, n.address)
	ctx, cancel := context.WithTimeout(n.running, reportLife/4)
	defer cancel()
	var asking sync.WaitGroup
	for address := range addresses {
		asking.Go(func() {
			if theirs, err := reportMethod.CallAddress(ctx, n.port, address, own); err == nil {
				n.receiveReport(theirs)
			}
		})
	}
	asking.Wait()
}

func (n *Node) serveReport(theirs json.RawMessage) (json.RawMessage, error) {
	n.receiveReport(theirs)
	n.mu.Lock()
	defer n.mu.Unlock()
	return json.Marshal(n.reports[n.Name()])
}
