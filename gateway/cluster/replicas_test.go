package cluster

import (
	"log/slog"
	"testing"
	"time"

	"github.com/sluicemq/sluice/gateway/internal/replica"
)

// nodeWithReports returns node a, which has these reports and its own.
func nodeWithReports(reports ...report) *Node {
	n := &Node{settings: sound(), log: slog.New(slog.DiscardHandler), reports: map[string]*report{}, changed: make(chan struct{})}
	for _, r := range append(reports, report{Node: "a"}) {
		r.heard = time.Now()
		n.reports[r.Node] = &r
	}
	n.updateView()
	return n
}

func TestANewClusterMakesNoJournalBeforeAllItsNodesAreHeard(t *testing.T) {
	for want, n := range map[int]*Node{0: nodeWithReports(report{Node: "b"}), 3: nodeWithReports(report{Node: "b"}, report{Node: "c"})} {
		n.admitReplies = []admitReply{{Node: "a"}, {Node: "b"}, {Node: "c"}}
		n.state = replica.State{Size: 2, MetaLeader: "b"}
		if got := n.replicaCount(); got != want {
			t.Errorf("with %v up, a journal gets %d replicas, want %d", n.Nodes(), got, want)
		}
	}
}

func TestANodeIsNotReadyWhileAJournalNeedsItsReplica(t *testing.T) {
	b, c := Replica{Node: "b"}, Replica{Node: "c"}
	for _, test := range []struct {
		replicas []Replica
		problem  string
	}{
		{[]Replica{b, c}, `virtual host "/" has too few replicas, and this node has yet to get one`},
		{[]Replica{b, c, {Node: "a", Joining: true}}, `this node's replica of virtual host "/" is catching up`},
		{[]Replica{b, {Node: "a"}}, ""},
		{[]Replica{b, c, {Node: "d"}}, ""},
	} {
		n := nodeWithReports(report{Node: "b", Serves: map[string]claim{"/": {Fence: 1, Replicas: test.replicas}}}, report{Node: "c", Members: []string{"a", "b", "c"}})
		n.running, n.joined, n.caughtUp, n.plan.VHosts = t.Context(), true, map[string]bool{"/": true}, map[string]string{"/": ""}
		if got := n.problemDetail(); got != test.problem {
			t.Errorf("with the replicas %+v the problem is %q, want %q", test.replicas, got, test.problem)
		}
	}
}

func TestANewLeaderCountsItsOwnReplicaOnce(t *testing.T) {
	n := nodeWithReports()
	n.running, n.leaderships = t.Context(), map[string]*leadership{"/": {serving: true}}
	n.state.Journals = map[string]replica.Journal{"/": {Followers: []replica.Follower{{Node: "a"}, {Node: "b"}}}}
	if got := n.ownReport().Serves["/"].Replicas; len(got) != 2 {
		t.Errorf("it claims the replicas %+v", got)
	}
}

func TestANodeIsReadyOnlyOnceTheMetaLeaderListsIt(t *testing.T) {
	for _, test := range []struct {
		members []string
		ready   bool
	}{
		{nil, false},
		{[]string{"b", "c", "d"}, false},
		{[]string{"a", "b", "c"}, true},
		{[]string{replica.PeerID("a"), "b", "c"}, true},
	} {
		served := map[string]claim{"/": {Fence: 1, Replicas: []Replica{{Node: "b"}, {Node: "c"}, {Node: "d"}}}}
		n := nodeWithReports(report{Node: "b", Serves: served}, report{Node: "c", Members: test.members})
		n.running, n.joined, n.plan.VHosts = t.Context(), true, map[string]string{"/": ""}
		if err := n.problem(); (err == nil) != test.ready {
			t.Errorf("with the members %q the problem is %v", test.members, err)
		}
	}
}
