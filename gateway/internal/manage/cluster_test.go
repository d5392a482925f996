package manage

import (
	"slices"
	"testing"

	"github.com/sluicemq/sluice/gateway/cluster"
)

func TestClusterProblems(t *testing.T) {
	for want, spoil := range map[string]func(*cluster.Status){
		"":                                 func(*cluster.Status) {},
		"node b is not ready: no majority": func(s *cluster.Status) { s.Members[1].Ready, s.Members[1].Problem = false, "no majority" },
		"node b is down, or node a cannot reach it": func(s *cluster.Status) {
			s.Members[1].Online, s.VHosts[0].Replicas[1].Current = false, false
		},
		"the configurations of nodes a and b differ in queues, users": func(s *cluster.Status) { s.Members[1].Differs = []string{"queues", "users"} },
		`no node serves the virtual host "/"`: func(s *cluster.Status) {
			s.VHosts[0].Leader, s.VHosts[0].Replicas[1].Current = "", false
		},
		`node b has yet to catch up with the virtual host "/"`:        func(s *cluster.Status) { s.VHosts[0].Replicas[1].Current = false },
		`node b has yet to check its replica of the virtual host "/"`: func(s *cluster.Status) { s.VHosts[0].Replicas[1].Condition = "unchecked" },
		"node b is not ready: storage has failed": func(s *cluster.Status) {
			s.Members[1].Ready, s.Members[1].Unfit, s.Members[1].Problem, s.VHosts[0].Replicas[1].Current = false, true, "storage has failed", false
		},
		"node b has yet to catch up with the list of the cluster's members and journals":                   func(s *cluster.Status) { s.Members[1].Behind = true },
		"the volume of node b is nearly full, so senders are refused whenever it is needed for a majority": func(s *cluster.Status) { s.Members[1].Cramped = true },
		"the nodes are electing the one that keeps the list of members and journals":                       func(s *cluster.Status) { s.Leaderless = true },
		`the virtual host "/" has only 2 replicas, and would not outlast the loss of one; a third node must join or catch up`: func(s *cluster.Status) {
			s.VHosts[0].Replicas = s.VHosts[0].Replicas[:2]
		},
	} {
		status := cluster.Status{
			Node: "a", Ready: true,
			Members: []cluster.Member{{Name: "a", Online: true, Ready: true}, {Name: "b", Online: true, Ready: true}, {Name: "c", Online: true, Ready: true}},
			VHosts:  []cluster.Placement{{Name: "/", Leader: "a", Replicas: []cluster.Replica{{Node: "a", Current: true}, {Node: "b", Current: true}, {Node: "c", Current: true}}}},
		}
		spoil(&status)
		if got := describeCluster(status).Problems; want == "" && len(got) > 0 || want != "" && !slices.Equal(got, []string{want}) {
			t.Errorf("the problems are %q, want %q", got, want)
		}
	}
}
