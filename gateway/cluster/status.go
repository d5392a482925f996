package cluster

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/gateway/internal/replica"
)

// SafeReplicas is the fewest with which a virtual host outlasts the loss of a node.
const SafeReplicas = 3

// Status is the cluster as one node sees it.
type Status struct {
	Node    string      `json:"node" doc:"The node that answers."`
	Ready   bool        `json:"ready"`
	Problem string      `json:"problem,omitempty" doc:"Why it is not ready."`
	Members []Member    `json:"members"`
	VHosts  []Placement `json:"vhosts"`
}

// A Member is one node. Of one that has not been heard since this node started, only the name is known.
type Member struct {
	Name    string   `json:"name"`
	Address string   `json:"address"`
	Version string   `json:"version"`
	Format  int      `json:"format" doc:"The newest record format that it reads."`
	Online  bool     `json:"online"`
	Ready   bool     `json:"ready"`
	Problem string   `json:"problem,omitempty" doc:"Why it is not ready."`
	Differs []string `json:"differs,omitempty" doc:"The keys in which its configuration differs from the answering node's."`
	Serves  []string `json:"serves"`
}

// A Placement says where a virtual host is.
type Placement struct {
	Name     string    `json:"name"`
	Leader   string    `json:"leader" doc:"The node that serves it. Empty while none does."`
	Replicas []Replica `json:"replicas"`
}

// A Replica is one node's copy of a virtual host's journal.
type Replica struct {
	Node    string `json:"node"`
	Current bool   `json:"current"`
	Lag     uint64 `json:"lag" doc:"How many records it is behind."`
	Joining bool   `json:"joining,omitempty" doc:"Set until it has a vote."`
}

// Status asks no other node, so it works without a majority. It is up to a second old.
func (n *Node) Status(context.Context) Status {
	n.mu.Lock()
	defer n.mu.Unlock()
	s := Status{Node: n.Name(), Problem: n.explained()}
	s.Ready = s.Problem == ""
	serves := map[string][]string{}
	for _, vhost := range slices.Sorted(maps.Keys(n.wanted())) {
		p := Placement{Name: vhost, Leader: n.view.servers[vhost], Replicas: append([]Replica{}, n.replicasOf(vhost)...)}
		slices.SortFunc(p.Replicas, func(a, b Replica) int { return strings.Compare(a.Node, b.Node) })
		s.VHosts, serves[p.Leader] = append(s.VHosts, p), append(serves[p.Leader], vhost)
	}
	for _, name := range n.memberNames() {
		m := Member{Name: name, Serves: append([]string{}, serves[name]...)}
		if r := n.reports[name]; r != nil {
			m.Address, m.Version, m.Format, m.Online = r.Address, r.Version, r.Format, r.live()
			if m.Online {
				m.Ready, m.Problem, m.Differs = r.Problem == "", r.Problem, n.differences(r)
			}
		}
		if name == s.Node {
			m.Ready, m.Problem = s.Ready, s.Problem
		}
		s.Members = append(s.Members, m)
	}
	return s
}

// memberNames returns Raft's members, and the nodes that are about to become some.
func (n *Node) memberNames() []string {
	names := slices.Collect(maps.Keys(n.view.nodes))
	for _, member := range n.members {
		names = append(names, n.nameOf(member))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// nameOf turns the id by which Raft knows an absent node back into its name, if that is known here.
func (n *Node) nameOf(member string) string {
	if n.reports[member] == nil {
		for name := range n.reports {
			if replica.PeerID(name) == member {
				return name
			}
		}
	}
	return member
}
