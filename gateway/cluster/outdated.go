package cluster

import (
	"errors"
	"fmt"
	"time"

	"github.com/sluicemq/sluice/core/naming"
	"github.com/sluicemq/sluice/internal/clock"
)

// Old definitions could admit a user who has been deleted, or store in clear what should
// be encrypted. So a node that is known to have old ones serves nothing. It goes on
// keeping its replicas and voting, for which it needs none.

// lagLimit is how long a node may take to fetch definitions that another has. It covers
// an election, and ends before the request that made them stops waiting for this node.
const lagLimit = 10 * time.Second

// These are shown without a login, so they name nothing.
var (
	errRejected = errors.New("this node cannot use the cluster's definitions; its log and sluice cluster have the cause")
	errLagging  = errors.New("this node has old definitions, and cannot fetch the new ones from the node that serves the virtual host /")
)

// A lag is a time during which another node has had newer definitions, and this one the same.
type lag struct {
	since    time.Time
	revision uint64
}

// Reject says why the hub cannot use the cluster's definitions or, with nil, that it can again.
func (n *Node) Reject(cause error) { n.update(func() { n.rejection = cause }) }

// Outdated returns an error while the node must not act on the definitions that it has.
func (n *Node) Outdated() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.outdated()
}

func (n *Node) outdated() error {
	switch {
	case n.rejection != nil:
		return errRejected
	case !n.lag.since.IsZero() && n.lag.revision == n.plan.Revision && time.Since(n.lag.since) > lagLimit:
		return errLagging
	}
	return nil
}

// noteLag compares this node's definitions with those of the nodes that it hears.
func (n *Node) noteLag() {
	for _, r := range n.reports {
		if r.live() && r.Revision > n.plan.Revision && n.plan.VHosts != nil {
			if n.lag.since.IsZero() || n.lag.revision != n.plan.Revision {
				n.lag = lag{time.Now(), n.plan.Revision}
			}
			return
		}
	}
	n.lag = lag{}
}

// refusesLead reports whether the node passes on the lead of a virtual host. One that
// merely lags may take the default one, which brings the definitions with it.
func (n *Node) refusesLead(vhost string) bool {
	return n.refusesAllLeads() || n.rejection != nil || vhost != naming.DefaultHost && n.outdated() != nil
}

// awaitSuccessor holds the lead without serving, until a node that could serve has caught up.
// Outdated nodes that passed it to and fro at once could keep that from ever happening.
func (n *Node) awaitSuccessor(t *leadership) {
	for waiting := true; waiting; {
		n.mu.Lock()
		relieved := n.state.Journals[t.vhost].Leader == n.Name() && len(n.candidates(t.vhost)) > 0
		waiting = n.refusesLead(t.vhost) && !n.refusesAllLeads()
		n.mu.Unlock()
		// The pause comes in any case, since a candidate may be a few records behind.
		waiting = waiting && clock.Sleep(t.ctx, pollInterval) && !relieved
	}
}

// problemDetail returns why the node is not ready, or "". Unlike problem it may name files, so it needs a login.
func (n *Node) problemDetail() string {
	switch err := n.problem(); {
	case err == nil:
		return ""
	case n.fault != nil && errors.Is(err, n.fault):
		return n.fault.detail()
	case errors.Is(err, errRejected):
		return fmt.Sprintf("it cannot use the cluster's definitions: %v", n.rejection)
	default:
		return err.Error()
	}
}
