package main

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/sluicemq/sluice/integration/hubtest"
	"github.com/sluicemq/sluice/internal/api"
)

// A trio is three nodes. As a server it is the one that leads.
type trio struct {
	server
	follower server
	third    server
	sluice   *hubtest.Cluster // nil for RabbitMQ
}

var (
	sluiceTrio = contender{name: "Sluice", start: func(t *trial) server {
		c := hubtest.NewCluster(t, 3, "")
		for _, n := range c.Nodes {
			n.Binary = t.binary
		}
		c.Start()
		return sluiceTrioOf(t, c)
	}}
	// A quorum queue is led by the node on which it was declared.
	quorumTrio = contender{name: "RabbitMQ quorum, 3 nodes", queueType: "quorum", start: func(t *trial) server {
		nodes := hubtest.RabbitMQCluster(t, 3)
		return trio{server: nodes[0], follower: nodes[1], third: nodes[2]}
	}}
)

func sluiceTrioOf(t *trial, c *hubtest.Cluster) trio {
	leader := settledLeader(t, c)
	return trio{leader, c.Others(leader)[0], c.Others(leader)[1], c}
}

// settledLeader waits until every replica has caught up, and returns the node that serves.
func settledLeader(t hubtest.T, c *hubtest.Cluster) *hubtest.Node {
	var view api.Cluster
	c.Nodes[0].Await("the replicas to catch up", func() bool {
		if err := json.Unmarshal([]byte(c.Nodes[0].CLI("cluster", "--json")), &view); err != nil {
			t.Fatalf("%v", err)
		}
		return len(view.Problems) == 0
	})
	return c.Node(view.VHosts[0].Leader)
}

// awaitWhole waits until every queue is on all three nodes, and returns the trio with the node that then leads new queues.
func (nodes trio) awaitWhole(t *trial) trio {
	if nodes.sluice != nil {
		return sluiceTrioOf(t, nodes.sluice)
	}
	rabbit := nodes.server.(*hubtest.Peer)
	rabbit.Await("the quorum queues to be on three nodes", func() bool {
		for line := range strings.Lines(rabbit.Tool("rabbitmqctl", "list_queues", "--silent", "online")) {
			if strings.Count(line, "@localhost") != 3 {
				return false
			}
		}
		return true
	})
	return nodes
}

// replicated measures with the clients on the node that leads the queue, then on another.
func (l load) replicated(t *trial, b broker) []figure {
	nodes := b.server.(trio)
	// Each run has a queue of its own, since its last acknowledgements may not arrive.
	queues := []string{"warm-up", "direct", "passed-on"}
	declare(t, b, queues)
	nodes.awaitWhole(t)
	l.run(t, b, "-queue", queues[0], "-n", fmt.Sprint(scaled(20_000)))
	direct := l.run(t, b, "-queue", queues[1])
	b.server = nodes.follower
	passedOn := l.run(t, b, "-queue", queues[2])
	if nodes.sluice != nil && settledLeader(t, nodes.sluice) != nodes.server {
		t.Fatalf("the leader moved during the run")
	}
	return []figure{more("clients on the leader, messages a second", direct.Rate), more("clients on another node, messages a second", passedOn.Rate)}
}
