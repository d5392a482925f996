//go:build interop

package cluster

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/integration/hubtest"
	"github.com/sluicemq/sluice/internal/api"
)

func TestNodeIsReplacedWhileServing(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, laneConfig)
	c.Start()
	l := startLoad(t, c.Nodes)
	l.awaitService(c.Nodes...)

	added := c.Add()
	added.Env = login
	added.Start()
	l.join(added)
	l.awaitService(c.Nodes...)
	awaitWhole(t, added, 4)

	removed := leaderOf(t, c, "/")
	asked := c.Others(removed)[0]
	hubtest.Contains(t, refused(t, asked.Hub, 5, "cluster", "remove", "nobody"), `no node "nobody"`)
	hubtest.Contains(t, insist(t, asked, "cluster", "remove", removed.Name), "removed node "+removed.Name)
	removed.Await("the removed node to say that it is not ready", func() bool { return !removed.Ready() })
	removed.Stop()
	l.awaitService(c.Running()...)
	awaitWhole(t, asked, 3)
	for _, vhost := range viewOf(asked).VHosts {
		if len(vhost.Replicas) != 3 || slices.ContainsFunc(vhost.Replicas, func(r api.Replica) bool { return r.Node == removed.Name }) {
			t.Fatalf("without node %s, the virtual host is at %+v", removed.Name, vhost)
		}
	}

	// The new node is now needed for a majority.
	c.Others(added)[0].Kill()
	l.awaitService(c.Running()...)
	l.finish(added)
}

func TestAReturningNodeIsReadyOnlyOnceAnotherMayStop(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, "")
	c.Start()
	for _, n := range c.Nodes {
		n.Kill()
	}
	// These two have not heard of the third since they started, so they place no replica on it.
	first, second, late := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	first.Launch()
	second.Launch()
	c.AwaitReady()
	insist(t, first, "vhost", "create", "shop")
	insist(t, first, "send", "--vhost", "shop", "carts", "cart")

	c.Start()
	first.Kill()
	hubtest.Contains(t, insist(t, late, "receive", "--vhost", "shop", "carts"), "cart")
}

func TestFiveNodesSpreadTheWorkAndBearTheLossOfTwo(t *testing.T) {
	t.Parallel()
	config := laneConfig
	for i := range 4 {
		config += fmt.Sprintf("  spare%d: {}\n", i)
	}
	c := newCluster(t, 5, config)
	c.Start()
	hubtest.Eventually(t, "six virtual hosts to spread over most nodes", func() bool {
		leaders := map[string]bool{}
		for _, vhost := range viewOf(c.Nodes[0]).VHosts {
			leaders[vhost.Leader] = true
		}
		delete(leaders, "")
		return len(leaders) >= 3
	})
	awaitWhole(t, c.Nodes[0], 5)
	l := startLoad(t, c.Nodes)
	l.awaitService(c.Nodes...)
	first := leaderOf(t, c, "/")
	second := c.Others(first)[0]
	first.Kill()
	second.Kill()
	l.awaitService(c.Running()...)
	l.finish(c.Running()[0])
}

func TestTwoReplicasAreAProblemUntilAThirdNodeJoins(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, "")
	c.Start()
	leader := leaderOf(t, c, "/")
	dead := c.Others(leader)[0]
	dead.Stop()
	insist(t, leader, "cluster", "remove", dead.Name)
	leader.Await("the lack of a replica to be the only problem", func() bool {
		problems := viewOf(leader).Problems
		return len(problems) == 1 && strings.Contains(problems[0], `"/" has only 2 replicas`)
	})

	added := c.Add()
	added.Env = login
	added.Launch()
	added.AwaitReady()
	leader.Kill()
	insist(t, added, "send", "orders", "order")
}

func TestANodeThatWasRemovedWhileAwayIsNotReady(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 4, "")
	c.Start()
	asked := leaderOf(t, c, "/")
	away := c.Others(asked)[0]
	away.Stop()
	insist(t, asked, "cluster", "remove", away.Name)
	awaitWhole(t, asked, 3)

	away.Launch()
	// Raft may tell it after all, and then it gives another reason.
	away.Await("the node to say that it may have been removed", func() bool { return strings.Contains(away.Unready(), "removed") })
	insist(t, asked, "send", "orders", "order")
	if away.Ready() {
		t.Error("the removed node is ready")
	}
}
