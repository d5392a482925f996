//go:build interop

package cluster

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/integration/hubtest"
	"github.com/sluicemq/sluice/internal/api"
)

const user, password = "ops", "a-password-for-tests"

var login = []string{"SLUICE_USER=" + user, "SLUICE_PASSWORD=" + password}

// newCluster prepares nodes that have an administrator.
func newCluster(t *testing.T, size int, config string) *hubtest.Cluster {
	t.Helper()
	c := hubtest.NewCluster(t, size, config)
	for _, n := range c.Nodes {
		n.Env = login
	}
	return c
}

// viewOf returns the cluster as one node sees it, or nothing if it does not say.
func viewOf(n *hubtest.Node) (view api.Cluster) {
	client := http.Client{Timeout: 20 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get("http://" + user + ":" + password + "@" + n.Addr("http") + api.Prefix + "/cluster")
	if err != nil {
		return view
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK || json.NewDecoder(response.Body).Decode(&view) != nil {
		return api.Cluster{}
	}
	return view
}

// leaderOf waits for a running node that says that it leads the virtual host.
func leaderOf(t *testing.T, c *hubtest.Cluster, vhost string) (leader *hubtest.Node) {
	t.Helper()
	hubtest.Eventually(t, "a leader of "+vhost, func() bool {
		return slices.ContainsFunc(c.Running(), func(n *hubtest.Node) bool {
			leader = n
			return slices.ContainsFunc(viewOf(n).VHosts, func(v api.ClusterVHost) bool { return v.Name == vhost && v.Leader == n.Name })
		})
	})
	return leader
}

// awaitWhole waits until the node sees that many nodes, all up and caught up.
func awaitWhole(t *testing.T, n *hubtest.Node, size int) {
	t.Helper()
	var view api.Cluster
	whole := false
	defer func() {
		if !whole {
			t.Logf("node %s last saw %+v", n.Name, view)
		}
	}()
	n.Await("every node to be up and caught up", func() bool {
		view = viewOf(n)
		whole = len(view.Nodes) == size && len(view.Problems) == 0
		return whole
	})
}

// insist repeats a client command for as long as the cluster is not ready for it.
func insist(t *testing.T, n *hubtest.Node, args ...string) string {
	t.Helper()
	const notReady = 3
	var result hubtest.Result
	n.Await("sluice "+strings.Join(args, " "), func() bool {
		result = hubtest.Run(t, n.Command(args...))
		return result.Code != notReady
	})
	if result.Code != 0 {
		t.Fatalf("sluice %s exited %d\n%s%s", strings.Join(args, " "), result.Code, result.Stdout, result.Stderr)
	}
	return result.Stdout
}

// refused runs a command that must fail with that exit code, and returns its complaint.
func refused(t *testing.T, hub *hubtest.Hub, code int, args ...string) string {
	t.Helper()
	result := hubtest.Run(t, hub.Command(args...))
	if result.Code != code {
		t.Fatalf("sluice %s exited %d, want %d\n%s%s", strings.Join(args, " "), result.Code, code, result.Stdout, result.Stderr)
	}
	return result.Stderr
}
