package cluster

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/gateway/internal/replica"
)

// hearing returns node a, which has these reports and its own.
func hearing(reports ...report) *Node {
	n := &Node{settings: sound(), log: slog.New(slog.DiscardHandler), reports: map[string]*report{}, changed: make(chan struct{})}
	for _, r := range append(reports, report{Node: "a"}) {
		r.heard = time.Now()
		n.reports[r.Node] = &r
	}
	n.review()
	return n
}

func TestANewClusterMakesNoJournalBeforeAllItsNodesAreHeard(t *testing.T) {
	for want, n := range map[int]*Node{0: hearing(report{Node: "b"}), 3: hearing(report{Node: "b"}, report{Node: "c"})} {
		n.admitters = []admission{{Node: "a"}, {Node: "b"}, {Node: "c"}}
		n.survey = replica.Survey{Size: 2, Coordinator: "b"}
		if got := n.replicaCount(); got != want {
			t.Errorf("with %v up, a journal gets %d replicas, want %d", n.Nodes(), got, want)
		}
	}
}

func TestANodeIsNotReadyWhileAJournalNeedsItsReplica(t *testing.T) {
	for _, c := range []struct {
		keepers string
		wanted  int
		ready   bool
	}{
		{"b c", 3, false},
		{"b c d", 5, false},
		{"a b", 3, true},
		{"b c d", 3, true},
	} {
		var replicas []Replica
		for node := range strings.FieldsSeq(c.keepers) {
			replicas = append(replicas, Replica{Node: node, Current: true})
		}
		n := hearing(report{Node: "b", Replicas: c.wanted, Serves: map[string]claim{"/": {Fence: 1, Replicas: replicas}}}, report{Node: "c"})
		n.running, n.joined, n.caughtUp, n.plan.VHosts = t.Context(), true, map[string]bool{"/": true}, map[string]string{"/": ""}
		if err := n.Ready(); (err == nil) != c.ready || err != nil && !strings.Contains(err.Error(), "too few replicas") {
			t.Errorf("with %d replicas wanted and those on %s: %v", c.wanted, c.keepers, err)
		}
	}
}
