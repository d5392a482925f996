package hubtest

import (
	"crypto/rand"
	"fmt"
	"path/filepath"
)

// RabbitMQCluster starts RabbitMQ nodes and joins them. They find each other
// through one epmd, which outlasts them.
func RabbitMQCluster(t T, size int) []*Peer {
	t.Helper()
	cookie, epmd := rand.Text(), FreePort(t)
	nodes := make([]*Peer, size)
	for i := range nodes {
		p := &Peer{t: t, kind: "rabbitmq", dir: t.TempDir(), sharesEpmd: true, ports: map[string]int{
			"amqp": FreePort(t), "stomp": FreePort(t), "dist": FreePort(t), "epmd": epmd,
		}}
		WriteFile(t, filepath.Join(p.dir, ".erlang.cookie"), cookie)
		if i == 0 {
			Spawn(t, p.command("epmd")).AwaitPort(p.Addr("epmd"))
		}
		p.Process = Spawn(t, p.command())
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
