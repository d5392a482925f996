package cluster

import (
	"context"
	"encoding/json"
	"net"
	"sync"
)

// Reports travel by the embedded server's routes. A node that has stopped that for a fault
// would pass for one that is down, so it takes its report to each of the others, and gets theirs.

const reportService = "hub.report"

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
	needed := n.fault != nil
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
			if theirs, err := call[json.RawMessage](ctx, n.dialler(address, reportService), json.RawMessage(own)); err == nil {
				n.hear(theirs)
			}
		})
	}
	asking.Wait()
}

func (n *Node) serveReport(conn net.Conn) {
	Answer(conn, func(theirs json.RawMessage) (json.RawMessage, error) {
		n.hear(theirs)
		n.mu.Lock()
		defer n.mu.Unlock()
		return json.Marshal(n.reports[n.Name()])
	})
}

func (n *Node) dialler(address, service string) func(context.Context) (net.Conn, error) {
	return func(ctx context.Context) (net.Conn, error) { return n.port.Dial(ctx, address, service) }
}
