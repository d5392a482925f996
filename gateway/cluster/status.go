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
	Node       string      `json:"node" doc:"The node that answers."`
	Ready      bool        `json:"ready"`
	Problem    string      `json:"problem,omitempty" doc:"Why it is not ready."`
	Leaderless bool        `json:"leaderless,omitempty" doc:"No node keeps the list of members and journals."`
	Members    []Member    `json:"members"`
	VHosts     []Placement `json:"vhosts"`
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
	Unfit   bool     `json:"unfit,omitempty" doc:"Its storage has a fault, which Problem names."`
	Faults  int      `json:"faults,omitempty" doc:"How many it has had since its start."`
	Behind  bool     `json:"behind,omitempty" doc:"It lacks part of the list of members and journals."`
	Cramped bool     `json:"cramped,omitempty" doc:"Its volume has so little room that senders would be refused if it were needed for a majority."`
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
	// Condition is filled in only by Status.
	Condition replica.Condition `json:"condition,omitempty" doc:"Why its own node does not rely on it."`
}

// Status returns the cluster as this node sees it, up to a second ago. It asks no other node, so it works without a majority.
func (n *Node) Status(context.Context) Status {
	n.mu.Lock()
	defer n.mu.Unlock()
	s := Status{Node: n.Name(), Problem: n.problemDetail(), Leaderless: n.state.MetaLeader == ""}
	s.Ready = s.Problem == ""
	serves := map[string][]string{}
	for _, vhost := range slices.Sorted(maps.Keys(n.plannedVHosts())) {
		p := Placement{Name: vhost, Leader: n.view.servers[vhost], Replicas: n.replicaStatuses(vhost)}
		slices.SortFunc(p.Replicas, func(a, b Replica) int { return strings.Compare(a.Node, b.Node) })
		s.VHosts, serves[p.Leader] = append(s.VHosts, p), append(serves[p.Leader], vhost)
	}
	for _, name := range n.memberNames() {
		m := Member{Name: name, Serves: append([]string{}, serves[name]...)}
		if r := n.reports[name]; r != nil {
			m.Address, m.Version, m.Format, m.Online, m.Faults = r.Address, r.Version, r.Format, r.live(), r.Faults
			if m.Online {
				m.Ready, m.Problem, m.Differs = r.Problem == "", r.Problem, n.differences(r)
				m.Unfit, m.Behind, m.Cramped = r.Unfit, n.isBehind(name), r.nearlyFull()
			}
		}
		if name == s.Node {
			m.Ready, m.Problem = s.Ready, s.Problem
		}
		s.Members = append(s.Members, m)
	}
	return s
}

// replicaStatuses adds to the leader's view what each node says of its own. A damaged one is listed even if nobody leads.
func (n *Node) replicaStatuses(vhost string) []Replica {
	replicas := append([]Replica{}, n.replicasOf(vhost)...)
	for name, r := range n.reports {
		own, held := r.Copies[vhost]
		i := slices.IndexFunc(replicas, func(replica Replica) bool { return replica.Node == name })
		switch {
		case !r.live():
		case i >= 0:
			_, stored := r.Holds[vhost]
			replicas[i].Condition = own.Condition
			replicas[i].Current = replicas[i].Current && stored && !r.Off && (own.Condition == "" || own.Condition == replica.Unchecked)
		case held && own.Condition == replica.Damaged:
			replicas = append(replicas, Replica{Node: name, Condition: own.Condition})
		}
	}
	return replicas
}

func (n *Node) isBehind(node string) bool {
	metaLeader := n.reports[n.state.MetaLeader]
	return metaLeader != nil && slices.Contains(metaLeader.Behind, node)
}

// nearlyFull reports whether the node would refuse senders. By the broker's rule, 256 MiB of a volume stay free, or a third of a small one.
func (r *report) nearlyFull() bool {
	room := r.Free
	for _, own := range r.Copies {
		room += int64(own.Bytes)
	}
	return r.Free > 0 && r.Free < min(256<<20, room/3)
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
