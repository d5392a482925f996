package api

// A Cluster is the nodes and the virtual hosts' places, as one node sees them.
type Cluster struct {
	Node     string         `json:"node" doc:"The node that answers."`
	Nodes    []ClusterNode  `json:"nodes" nullable:"false"`
	VHosts   []ClusterVHost `json:"vhosts" nullable:"false"`
	Problems []string       `json:"problems" nullable:"false" doc:"Empty when every node is ready, agrees, has caught up and has checked its replicas, so that any one may be lost."`
}

// A ClusterNode is one member of a cluster.
type ClusterNode struct {
	Name    string   `json:"name"`
	Address string   `json:"address,omitempty" doc:"Where the other nodes reach it."`
	Version string   `json:"version,omitempty"`
	Online  bool     `json:"online" doc:"The answering node hears from it."`
	Ready   bool     `json:"ready"`
	Differs []string `json:"differs" nullable:"false" doc:"The parts of its configuration that differ from the answering node's."`
	Fault   string   `json:"fault,omitempty" doc:"What is wrong with its disk or its files. It repairs that by itself if it can."`
	Faults  int      `json:"faults" doc:"How many such faults it has had since it started."`
}

// A ClusterVHost says where a virtual host is served and stored.
type ClusterVHost struct {
	Name     string    `json:"name"`
	Leader   string    `json:"leader" doc:"The node that serves it; empty while none does."`
	Replicas []Replica `json:"replicas" nullable:"false"`
}

// A Replica is one node's copy of a virtual host's journal.
type Replica struct {
	Node      string `json:"node"`
	Current   bool   `json:"current" doc:"It keeps up with the leader."`
	Lag       uint64 `json:"lag" doc:"How many batches it is behind the leader."`
	Condition string `json:"condition,omitempty" enum:"unchecked,copying,rebuilding,damaged" doc:"Why it cannot be relied on, as its own node says."`
}

// The conditions of a replica that has been found damaged.
const (
	Damaged    = "damaged"
	Rebuilding = "rebuilding"
)

// A Move names a virtual host and the node that is to serve it.
type Move struct {
	VHost string `json:"vhost" minLength:"1" maxLength:"255"`
	Node  string `json:"node" minLength:"1" maxLength:"255"`
}
