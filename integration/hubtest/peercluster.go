package hubtest

import (
	"crypto/rand"
	"fmt"
	"path/filepath"
)

// RabbitMQCluster starts RabbitMQ nodes and joins them. They find each other
// through the first one's epmd, so none of them can be restarted.
func RabbitMQCluster(t T, size int) []*Peer {
	t.Helper()
	cookie, epmd := rand.Text(), FreePort(t)
	nodes := make([]*Peer, size)
	for i := range nodes {
		p := &Peer{t: t, kind: "rabbitmq", dir: t.TempDir(), ports: map[string]int{
			"amqp": FreePort(t), "stomp": FreePort(t), "dist": FreePort(t), "epmd": epmd,
		}}
		WriteFile(t, filepath.Join(p.dir, ".erlang.cookie"), cookie)
		p.Process = Spawn(t, p.command())
		p.AwaitPort(p.Addr("epmd"))
		nodes[i] = p
	}
	for i, p := range nodes {
		p.AwaitPort(p.Addr("amqp"))
		p.Tool("rabbitmqctl", "await_startup")
		if i > 0 {
			p.Tool("rabbitmqctl", "join_cluster", fmt.Sprintf("peer%d@localhost", nodes[0].ports["amqp"]))
		}
	}
	return nodes
}
