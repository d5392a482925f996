//go:build interop

package console

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/sluicemq/sluice/integration/hubtest"
)

func TestClusterPageMovesAVirtualHostAndShowsALostNode(t *testing.T) {
	c := hubtest.StartCluster(t, 3, "")
	a := c.Nodes[0]
	a.Await("node a to lead", func() bool { return hubtest.Run(t, a.Command("cluster", "move", "/", "a")).Code == 0 })
	b := open(t, a.Hub)
	b.logIn("guest", "guest")
	b.press("Cluster")
	b.sees("As node a sees it", c.Nodes[2].Addr("cluster"), "b · lag 0", "c · lag 0")
	b.lists(4)

	c.Nodes[2].Kill()
	b.sees("Unreachable", "Node c is down", "c · behind")
	b.press("Move /")
	b.confirm("Move it", "Node b serves /.")
	b.sees("a · lag 0")

	// A node that has lost its vote waits for all the others.
	hubtest.Must(t, os.Remove(filepath.Join(c.Nodes[2].DataDir(), "cluster/jetstream/$SYS/_js_/_meta_/tav.idx")))
	c.Nodes[1].Kill()
	c.Nodes[2].Launch()
	b.sees("Storage fault", "list of the cluster's members and journals is damaged")
}
