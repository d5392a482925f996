//go:build interop

package cluster

import (
	"crypto/sha256"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/sluicemq/sluice/integration/hubtest"
)

func contentsOf(t *testing.T, dir string) map[string][32]byte {
	t.Helper()
	sums := map[string][32]byte{}
	hubtest.Must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(path)
		sums[path] = sha256.Sum256(content)
		return err
	}))
	return sums
}

// refusesFolder starts the hub on a data folder of the other mode.
func refusesFolder(t *testing.T, hub *hubtest.Hub, data string) {
	t.Helper()
	before := contentsOf(t, data)
	hubtest.Contains(t, refused(t, hub, 1, "serve", "--config", hub.ConfigFile(), "--data", data), "cluster", "backup", "restore")
	if !maps.Equal(before, contentsOf(t, data)) {
		t.Errorf("the refused start changed %s", data)
	}
}

func TestSingleNodeBecomesAClusterAndBack(t *testing.T) {
	t.Parallel()
	single := hubtest.New(t, "")
	single.Env = login
	single.Start()
	single.CLI("vhost", "create", "shop")
	single.CLI("send", "--vhost", "shop", "carts", "cart")
	single.CLI("queue", "create", "orders", "max_deliveries=7")
	single.CLI("send", "orders", "from-single")
	backup := filepath.Join(t.TempDir(), "hub.backup")
	single.CLI("backup", backup)
	single.Stop()

	c := newCluster(t, 3, "")
	first := c.Nodes[0]
	refusesFolder(t, first.Hub, single.DataDir())
	first.CLI("restore", backup, "--data", first.DataDir())
	c.Start()
	awaitWhole(t, first, 3)

	// What was restored on one node is now on the others.
	first.Stop()
	n := c.Nodes[1]
	refusesFolder(t, single, first.DataDir())
	hubtest.Contains(t, insist(t, n, "receive", "--vhost", "shop", "carts"), "cart")
	hubtest.Contains(t, insist(t, n, "queue", "show", "orders"), "max_deliveries", "7")
	insist(t, n, "send", "orders", "from-cluster")

	insist(t, n, "backup", backup)
	hubtest.Must(t, os.RemoveAll(single.DataDir()))
	single.CLI("restore", backup, "--data", single.DataDir())
	single.Start()
	if got := bodies(t, &hubtest.Node{Hub: single}, "orders"); !slices.Equal(got, []string{"from-single", "from-cluster"}) {
		t.Errorf("the single node has %q", got)
	}
	hubtest.Contains(t, refused(t, single, 5, "cluster"), "single node")
}
