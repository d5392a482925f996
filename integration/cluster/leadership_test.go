//go:build interop

package cluster

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/integration/hubtest"
)

func TestALostDiskDoesNotElectAStaleReplica(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, "")
	c.Start()
	leader := leaderOf(t, c, "/")
	stale, wiped := c.Others(leader)[0], c.Others(leader)[1]
	stale.Kill() // at once: a node that has been ready must remember that it has joined
	insist(t, leader, "send", "orders", "held by two")

	// Alone, the leader lets go by itself and confirms nothing.
	wiped.Wipe()
	leader.AwaitLog("no longer serving the virtual host")
	if leader.Ready() {
		t.Error("a node without a majority is ready")
	}
	leader.Kill()

	stale.Launch()
	wiped.Launch()
	wiped.AwaitLog("joins once the others serve every virtual host")
	if stale.Ready() || wiped.Ready() {
		t.Error("a stale replica and an empty one serve")
	}
	c.Start()

	// The copy that the wiped node has made is now one of the two that are left.
	leader.Stop()
	hubtest.Contains(t, insist(t, wiped, "receive", "orders", "--raw"), "held by two")
}

func TestAFlowRunsOnlyOnTheNodeThatItNames(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, `flows: {scans: {from: {url: "file:inbox", every: 100ms}, to: /queue/scans, node: c}}`)
	drop := func(n *hubtest.Node, name string) string {
		path := filepath.Join(n.Dir, "inbox", name)
		hubtest.Must(t, os.MkdirAll(filepath.Dir(path), 0o700))
		hubtest.WriteFile(t, path, name)
		return path
	}
	a, b, named := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	strays := []string{drop(a, "stray"), drop(b, "stray")}
	drop(named, "first")
	c.Start()
	next := func(want string) {
		t.Helper()
		if got := insist(t, a, "receive", "scans", "--raw", "--wait", "1m"); got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	}
	next("first")

	named.Stop()
	insist(t, a, "send", "scans", "meanwhile")
	next("meanwhile")
	leaderOf(t, c, "/").AwaitLog("runs only on node c")

	drop(named, "second")
	c.Start()
	next("second")
	for _, path := range strays {
		_, err := os.Stat(path)
		hubtest.Must(t, err)
	}
}

func TestADefinitionIsOnEveryNodeWhenItIsAnswered(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, "")
	c.Start()
	status := func(n *hubtest.Node, login, method, path, body string) int {
		request, err := http.NewRequestWithContext(t.Context(), method, "http://"+login+"@"+n.Addr("http")+"/api/v1"+path, strings.NewReader(body))
		hubtest.Must(t, err)
		request.Header.Set("Content-Type", "application/json")
		response, err := http.DefaultClient.Do(request)
		hubtest.Must(t, err)
		defer response.Body.Close()
		return response.StatusCode
	}
	for _, n := range c.Nodes {
		name := "made-on-" + n.Name
		if got := status(n, user+":"+password, http.MethodPut, "/users/"+name, `{"password": "secret"}`); got/100 != 2 {
			t.Fatalf("defining %s gives %d", name, got)
		}
		for _, other := range c.Nodes {
			if got := status(other, name+":secret", http.MethodGet, "/whoami", ""); got != http.StatusOK {
				t.Errorf("%s gets %d on node %s", name, got, other.Name)
			}
		}
	}
}

func TestAWrongSecretIsNamed(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, "")
	a, odd := c.Nodes[0], c.Nodes[1]
	odd.Configure(strings.Replace(c.Section(odd), hubtest.ClusterSecret, "the-secret-of-another-cluster", 1))
	a.Launch()
	odd.Launch()
	for _, n := range []*hubtest.Node{a, odd} {
		n.AwaitLog("a peer has another cluster.secret")
		if n.Ready() {
			t.Errorf("node %s is ready", n.Name)
		}
	}
	a.Await("a command to give the cause", func() bool { return strings.Contains(refused(t, a.Hub, 3, "cluster"), "secret") })
	// A node that is still waiting stops like any other.
	a.Stop()
}

func TestCheckRefusesAFolderThatBelongsToNoNode(t *testing.T) {
	t.Parallel()
	a := newCluster(t, 3, "flows:\n  scans:\n    from: file:inbox\n    to: /queue/scans").Nodes[0]
	result := hubtest.Run(t, exec.Command(hubtest.Binary(t), "check", a.ConfigFile()))
	if result.Code == 0 {
		t.Fatalf("check gives %+v", result)
	}
	hubtest.Contains(t, result.Stderr, "flows.scans", "shared: true")
}

func TestGuestLastsOnEveryNodeUntilThereIsAnAdministrator(t *testing.T) {
	t.Parallel()
	c := hubtest.StartCluster(t, 3, "")
	insist(t, c.Nodes[0], "user", "create", "shop", "password=secret")
	for _, n := range c.Nodes {
		hubtest.Contains(t, insist(t, n, "user", "list"), "guest", "shop")
	}
	absent := c.Nodes[2]
	absent.Stop()
	insist(t, c.Nodes[1], "user", "change", "shop", "admin=true")
	absent.Start()
	const loginRefused = 4
	for _, n := range c.Nodes {
		refused(t, n.Hub, loginRefused, "user", "list")
	}
}
