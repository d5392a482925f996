//go:build interop

package cluster

import (
	"maps"
	"testing"
	"time"

	"github.com/sluicemq/sluice/integration/hubtest"
)

func TestAMoveMovesNothingElseAndIsRefusedToADeadNode(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, "vhosts: {second: {}, third: {}}")
	c.Start()
	a, b, last := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	leaders := func() map[string]string {
		of := map[string]string{}
		for _, vhost := range viewOf(a).VHosts {
			of[vhost.Name] = vhost.Leader
		}
		return of
	}
	var before map[string]string
	a.Await("each node to serve one virtual host", func() bool {
		before = leaders()
		return len(viewOf(a).Problems) == 0 && before["/"] != before["second"] && before["second"] != before["third"] && before["third"] != before["/"]
	})
	insist(t, a, "cluster", "move", "second", before["third"])
	before["second"] = before["third"]
	// Balancing waits for 15 s. A busy machine makes it later, which cannot fail this test.
	for range 18 {
		time.Sleep(time.Second)
		if now := leaders(); !maps.Equal(now, before) {
			t.Fatalf("the leaders are %v, want %v", now, before)
		}
	}

	// It is still taken to be up, by its last report.
	dead := b
	if before["/"] == b.Name {
		dead = last
	}
	dead.Kill()
	result := hubtest.Run(t, a.Command("cluster", "move", "/", dead.Name))
	if result.Code == 0 {
		t.Errorf("a move to a dead node gives %+v", result)
	}
	hubtest.Contains(t, result.Stderr, "node "+dead.Name+" is down")
}
