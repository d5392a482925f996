//go:build interop

package rabbitapi

import (
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/integration/hubtest"
)

func TestAdministrationCoversAClusterAndOutlivesANode(t *testing.T) {
	c := hubtest.StartCluster(t, 3, "")
	first, second, third := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	must(t, first, call{method: "POST", path: "definitions", body: definitions})
	for vhost, node := range map[string]*hubtest.Node{"/": first, "a": first, "b": second} {
		hubtest.Eventually(t, "the move of "+vhost, func() bool { return hubtest.Run(t, third.Command("cluster", "move", vhost, node.Name)).Code == 0 })
	}
	must(t, third, call{method: "PUT", path: "permissions/b/app", body: `{"configure": "", "write": "", "read": ""}`})
	must(t, third, call{method: "PUT", path: "user-limits/app/max-connections", body: `{"value": 1}`})
	conn, err := amqp.Dial("amqp://app:secret@" + third.Addr("amqp") + "/a")
	hubtest.Must(t, err)
	defer conn.Close()
	if other, err := amqp.Dial("amqp://app:secret@" + third.Addr("amqp") + "/b"); err == nil {
		other.Close()
		t.Error("a user's limit does not cover a virtual host on another node")
	}

	crosses := func(body string) {
		t.Helper()
		third.CLI("send", "--vhost", "a", "orders", body)
		hubtest.Contains(t, third.CLI("receive", "--vhost", "b", "copies", "--count", "1"), body)
	}
	crosses("between nodes")
	hubtest.Contains(t, must(t, third, call{method: "GET", path: "shovels"}), `"state":"running"`, `"node":"`+first.Name+`"`)
	export := call{method: "GET", path: "definitions"}
	before := must(t, third, export)
	hubtest.Contains(t, before, `"name":"copies"`, `"name":"orders"`, `"x-match":"any"`)

	first.Kill()
	hubtest.Eventually(t, "another node to serve", func() bool {
		vhosts := ask(t, second, call{method: "GET", path: "vhosts"}).body
		return strings.Count(vhosts, `"running"`) == 3 && !strings.Contains(vhosts, `"`+first.Name+`":"running"`)
	})
	if after := must(t, second, export); after != before {
		t.Errorf("the export was\n%s\nand is\n%s", before, after)
	}
	crosses("after a failover")
}
