package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sluicemq/sluice/gateway/internal/peer"
	"github.com/sluicemq/sluice/gateway/internal/replica"
	"github.com/sluicemq/sluice/internal/clock"
)

// Raft takes it that a node remembers what it has stored. One that has lost its disk
// does not, and its vote could elect a replica that lacks records which only the old
// leader and the lost disk held. JetStream discounts the vote of an empty log, but not
// that of a log which has begun to catch up, or which it takes for a new stream's.
//
// So a node with an empty folder keeps its server off until the others have confirmed a
// write to every journal without it. From then on a majority of them holds all that it
// ever did. If they are too few for that, as in a new cluster, it waits until all answer.

const (
	admitMethod peer.Method[admitRequest, admitReply] = "hub.admit"
	proveMethod peer.Method[[]string, struct{}]       = "hub.prove"
)

// An admitRequest asks the peers whether a node with an empty or damaged data folder may start.
type admitRequest struct {
	Node string `json:"node"`
	// Copies says that it is about to copy from the others, who check their files first.
	Copies bool `json:"copies,omitempty"`
	// Logs asks for what shows whether the others can elect a leader.
	Logs bool `json:"logs,omitempty"`
}

// An admitReply is one peer's answer.
type admitReply struct {
	Node string `json:"node"`
	// Joined says that the peer's own folder has been part of a working cluster.
	Joined bool `json:"joined"`
	// Proved says that every journal has confirmed a write since the request.
	Proved bool `json:"proved"`
	// Checking says that the peer has yet to read its files to the end.
	Checking bool `json:"checking,omitempty"`
	// Damaged says that it has damaged files itself, or lacks a Raft log. Absent says that it does not vote now for another reason.
	Damaged bool `json:"damaged,omitempty"`
	Absent  bool `json:"absent,omitempty"`
	// Copies has the ends of its sound replicas' logs.
	Copies map[string]replica.Position `json:"copies,omitempty"`
	// Groups names the Raft groups of all its replicas.
	Groups []string `json:"groups,omitempty"`
	// Logs has its part in each Raft group. Hears names the voters that it reaches, once it has had the time to find them.
	Logs  map[string]replica.RaftLog `json:"logs,omitempty"`
	Hears []string                   `json:"hears,omitempty"`
}

func isProved(answers []admitReply) bool {
	return slices.ContainsFunc(answers, func(a admitReply) bool { return a.Proved }) && !slices.ContainsFunc(answers, func(a admitReply) bool { return a.Checking })
}

// awaitAdmission waits until a node with an empty folder may start its storage. It returns false if the node closes first.
func (n *Node) awaitAdmission() bool {
	for warned := map[string]time.Time{}; ; {
		answers, failures := n.askPeers(n.running, admitRequest{Node: n.Name(), Copies: true})
		err := checkAdmission(answers, slices.Sorted(maps.Keys(failures)))
		if err == nil && !isProved(answers) {
			err = n.noteExistingGroups(answers)
		}
		if err == nil {
			n.update(func() { n.admitReplies = answers })
			return true
		}
		// Short, because a new cluster's first election is quick only if its servers start together.
		wait := 25 * time.Millisecond
		for address, failure := range failures {
			if errors.Is(failure, peer.ErrOtherSecret) {
				err = failure
				if time.Since(warned[address]) > time.Minute {
					warned[address] = time.Now()
					n.log.Error(otherSecret, "peer", address)
				}
			}
		}
		if time.Since(n.started) > 5*time.Second {
			wait = 500 * time.Millisecond
		}
		n.update(func() { n.notStarted = err })
		if !clock.Sleep(n.running, wait) {
			return false
		}
	}
}

// noteExistingGroups keeps this node, and others with empty folders, from electing one of themselves.
func (n *Node) noteExistingGroups(answers []admitReply) error {
	for _, a := range answers {
		if err := n.replica.NoteExisting(a.Groups...); err != nil {
			n.log.Error("cannot prepare the data folder", "error", err)
			return errors.New("this node cannot write to its data folder; its log has the cause")
		}
	}
	return nil
}

// checkAdmission returns why a node with an empty folder must still wait.
func checkAdmission(answers []admitReply, silent []string) error {
	if isProved(answers) {
		return nil
	}
	joined := count(answers, func(a admitReply) bool { return a.Joined })
	switch {
	case len(silent) > 0 && joined == 0:
		return fmt.Errorf("no majority: a node with an empty data folder waits for a working cluster or, to start one, for all peers; no answer from %s", strings.Join(silent, ", "))
	case slices.ContainsFunc(answers, func(a admitReply) bool { return a.Checking }):
		return errors.New("this node has an empty data folder, and waits for the others to check their copies")
	case len(silent) > 0 || count(answers, func(a admitReply) bool { return a.Joined && !a.Damaged }) > len(answers)/2:
		return errors.New("no majority: this node has an empty data folder, and joins once the others serve every virtual host without it")
	}
	return nil
}

// askPeers sends the request to all peers at once. The answers include an empty one for this node.
func (n *Node) askPeers(ctx context.Context, q admitRequest) (answers []admitReply, failures map[string]error) {
	var (
		mu     sync.Mutex
		asking sync.WaitGroup
	)
	failures = map[string]error{}
	for _, address := range n.settings.Peers {
		asking.Go(func() {
			a := admitReply{Node: n.Name()}
			var err error
			if address != n.address { // its own name may not resolve yet
				a, err = admitMethod.CallAddress(ctx, n.port, address, q)
			}
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				failures[address] = err
			} else {
				answers = append(answers, a)
			}
		})
	}
	asking.Wait()
	return answers, failures
}

// askPeersWithin counts those that have not answered by then as silent.
func (n *Node) askPeersWithin(limit time.Duration, q admitRequest) (answers []admitReply, failures map[string]error) {
	ctx, cancel := context.WithTimeout(n.running, limit)
	defer cancel()
	return n.askPeers(ctx, q)
}

func (n *Node) serveAdmit(q admitRequest) (admitReply, error) {
	a := admitReply{Node: n.Name()}
	if q.Node == n.Name() {
		return a, nil // under another of its addresses
	}
	a.Joined = n.replica.Joined()
	if q.Copies && a.Joined {
		a.Checking = !n.checkReplicas()
	}
	if !a.Checking {
		a.Proved, a.Copies, a.Groups = n.prove(q.Node), n.replica.Copies(), n.replica.Groups()
	}
	if q.Logs {
		a.Logs = n.replica.RaftLogs()
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if q.Logs && n.notStarted == nil && time.Since(n.storageStarted) > reportLife {
		a.Hears = n.voters()
	}
	a.Damaged, a.Absent = n.fault.damage() != nil || n.replica.LacksLog(), n.unfit() || n.abstaining
	a.Proved = a.Proved && !n.unfit()
	return a, nil
}

// checkTime is how long a call waits for this node's replicas to be read. They are read to the end in any case.
const checkTime = time.Second

func (n *Node) checkReplicas() (done bool) {
	ctx, cancel := context.WithTimeout(n.running, checkTime)
	defer cancel()
	return n.replica.Check(ctx)
}

// membersAgreeWithout reports whether a majority has the meta leader's list of members and journals, that node aside.
func (n *Node) membersAgreeWithout(node string) bool {
	metaLeader := n.reports[n.state.MetaLeader]
	if metaLeader == nil || !metaLeader.live() {
		return false
	}
	agreeing := slices.DeleteFunc(slices.Clone(metaLeader.Members), func(member string) bool {
		return member == node || member == replica.PeerID(node) || slices.Contains(metaLeader.Behind, member)
	})
	return len(agreeing) > len(metaLeader.Members)/2
}

// prove reports whether every journal confirms a write while that node is away.
func (n *Node) prove(without string) bool {
	n.mu.Lock()
	served, known := map[string][]string{}, n.plan.VHosts != nil && len(n.unserved()) == 0 && !n.unfit() && n.membersAgreeWithout(without)
	for vhost, node := range n.view.servers {
		served[node] = append(served[node], vhost)
	}
	n.mu.Unlock()
	if !known {
		return false
	}
	for node, vhosts := range served {
		var err error
		if node == n.Name() {
			_, err = n.touchAll(vhosts)
		} else {
			_, err = proveMethod.Call(n.running, n.network, node, vhosts)
		}
		if err != nil {
			return false
		}
	}
	return true
}

func (n *Node) touchAll(vhosts []string) (struct{}, error) {
	for _, vhost := range vhosts {
		if err := n.hub.Touch(vhost); err != nil {
			return struct{}{}, err
		}
	}
	return struct{}{}, nil
}
