package cluster

import (
	"errors"
	"time"

	"github.com/sluicemq/sluice/internal/clock"
)

// A node that has been away for longer than Raft's log reaches back is sent the leader's records. JetStream sends none that fails
// its checksum, but takes one that is lost for deleted, and has the follower skip it too. So the others read their files first.

// probeTime is how long a start waits for peers to say whether it has to copy from them.
const probeTime = time.Second

var errAwaitsCheck = errors.New("this node has to catch up, and waits for the others to check their copies")

// awaitCheckedLeaders returns once the leaders from which this node must copy have been found sound.
func (n *Node) awaitCheckedLeaders() {
	for {
		began := time.Now()
		answers, _ := n.askPeersWithin(probeTime, admitRequest{Node: n.Name(), Logs: true})
		sources := n.sourcesAmong(answers)
		if len(sources) == 0 {
			if time.Since(began) >= probeTime {
				n.log.Info("this node starts without waiting for peers that do not answer")
			}
			return
		}
		n.update(func() { n.notStarted = errAwaitsCheck })
		answers, _ = n.askPeersWithin(checkTime+probeTime, admitRequest{Node: n.Name(), Copies: true})
		if areSound(sources, answers) || !clock.Sleep(n.running, askInterval) {
			return
		}
	}
}

// A source is a leader's replica.
type source struct{ node, name string }

// sourcesAmong returns the replicas that this node would copy. It leaves out a leader that has lost its majority, and needs this node at once.
func (n *Node) sourcesAmong(answers []admitReply) (sources []source) {
	for _, a := range answers {
		for name, log := range a.Logs {
			if n.replica.MustCopy(name, log) && (a.Hears == nil || len(a.Hears) > log.Size/2) {
				sources = append(sources, source{a.Node, name})
			}
		}
	}
	return sources
}

// areSound reports whether each source has passed its check. The other nodes must have ended theirs, since one may lead next.
func areSound(sources []source, answers []admitReply) bool {
	sound := map[source]bool{}
	for _, a := range answers {
		if a.Checking {
			return false
		}
		for name := range a.Copies {
			sound[source{a.Node, name}] = true
		}
	}
	return count(sources, func(s source) bool { return sound[s] }) == len(sources)
}
