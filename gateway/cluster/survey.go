package cluster

import (
	"errors"
	"time"

	"github.com/sluicemq/sluice/gateway/internal/peer"
	"github.com/sluicemq/sluice/gateway/internal/replica"
)

// takeSurvey asks this node's storage what it knows.
func (n *Node) takeSurvey() {
	began := time.Now()
	survey, err := n.replica.Survey()
	if err != nil {
		// Storage is stopped, or keepStorage is about to see to that.
		n.mu.Lock()
		defer n.mu.Unlock()
		n.survey, n.caughtUp, n.standstills = replica.Survey{Size: n.survey.Size}, nil, nil
		return
	}
	n.mu.Lock()
	// A report of serving can outlive the majority. A node that joined on that alone would keep a second empty one out for ever.
	before, working := n.caughtUp, len(n.view.servers) > 0 && survey.Coordinator != ""
	n.mu.Unlock()
	if working && !n.replica.Joined() {
		if err := n.replica.NoteJoined(); err != nil {
			n.log.Warn("cannot note that this node has joined", "error", err)
		}
	}
	caughtUp := map[string]bool{} // a replica that has gone, and comes back, starts anew
	for vhost := range survey.Journals {
		caughtUp[vhost] = before[vhost] || n.replica.Current(vhost)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if survey.Removed && !n.survey.Removed {
		n.log.Error(errRemoved.Error())
	}
	n.survey, n.caughtUp, n.joined = survey, caughtUp, n.replica.Joined()
	n.recovered = n.recovered || n.problem() == nil
	stuck, followerWaits := n.findStuck()
	if stuck != nil {
		n.replica.Stuck(stuck)
	}
	if followerWaits {
		n.workers.Go(func() { n.checkReplicas() })
	}
	for vhost, t := range n.tenures {
		if j, found := survey.Journals[vhost]; found && j.Leader == n.Name() {
			if at := began.Add(-majoritySilence(j)); at.After(t.contact) {
				t.contact = at
			}
		}
	}
}

// checkSecrets finds out why peers are not heard, since a route's failure does not say.
func (n *Node) checkSecrets() {
	var stranger error
	for _, address := range n.settings.Peers {
		if len(n.Nodes()) >= len(n.settings.Peers) {
			break
		}
		conn, err := n.port.Dial(n.running, address, string(proveMethod))
		if err == nil {
			conn.Close()
		} else if errors.Is(err, peer.ErrOtherSecret) {
			stranger = err
			n.log.Error(otherSecret, "peer", address)
		}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.stranger = stranger
}
