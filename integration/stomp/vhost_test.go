package stomp_test

import (
	"net"
	"testing"

	"github.com/sluicemq/sluice/integration/hubtest"
)

// turnedAway checks that a client of a removed virtual host is refused, and that one
// which names the address that it dialled gets the default.
func turnedAway(t *testing.T, hub *hubtest.Hub, vhosts ...string) {
	t.Helper()
	for _, vhost := range vhosts {
		conn, err := net.Dial("tcp", hub.Addr("stomp"))
		hubtest.Must(t, err)
		c := login(conn, "host:"+vhost)
		_ = conn.Close()
		if c.err == nil {
			t.Fatalf("a client of %s got in", vhost)
		}
		hubtest.Contains(t, c.err.Error(), "ERROR", "has been removed")
	}
	c := connect(t, hub, "host:broker.example.org")
	c.do("SEND", "default", "destination:/queue/q")
	hubtest.Must(t, c.err)
	hubtest.Contains(t, hub.Receive("q"), "default")
}

func TestAClientOfARemovedVirtualHostIsRefused(t *testing.T) {
	t.Parallel()
	hub := hubtest.Start(t, "vhosts: {filed: }")
	hub.CLI("vhost", "create", "made")
	connect(t, hub, "host:filed").do("SEND", "kept", "destination:/queue/q")
	hub.CLI("vhost", "delete", "made")
	hub.Reload("")
	turnedAway(t, hub, "filed", "made")
	hub.Restart()
	turnedAway(t, hub, "filed", "made")

	hub.Reload("vhosts: {filed: }")
	c := connect(t, hub, "host:filed")
	c.do("SUBSCRIBE", "", "id:0", "destination:/queue/q")
	c.message("kept")
}

// One of the four nodes has no replica of the virtual host, which is also the last definition made through the API.
func TestEveryNodeRefusesAClientOfARemovedVirtualHost(t *testing.T) {
	t.Parallel()
	cluster := hubtest.StartCluster(t, 4, "")
	cluster.Nodes[0].CLI("vhost", "create", "made")
	cluster.Nodes[0].CLI("vhost", "delete", "made")
	last := cluster.Nodes[3]
	last.Stop()
	last.Start()
	cluster.AwaitReady()
	for _, node := range cluster.Nodes {
		turnedAway(t, node.Hub, "made")
	}
}
