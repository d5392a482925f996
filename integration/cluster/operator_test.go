//go:build interop

package cluster

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/integration/hubtest"
	"github.com/sluicemq/sluice/internal/api"
)

func metricsOf(t *testing.T, n *hubtest.Node) string {
	t.Helper()
	response, err := http.Get(n.URL("/metrics"))
	hubtest.Must(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	hubtest.Must(t, err)
	return string(text)
}

func TestOperatorSeesNodesLeadersAndTrouble(t *testing.T) {
	t.Parallel()
	const config = "users: {watcher: {password: secret, monitor: true}}\n"
	c := newCluster(t, 3, config)
	c.Start()
	a, b, last := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	awaitWhole(t, a, 3)
	awaitTable := func(pattern string) {
		t.Helper()
		a.Await("sluice cluster to show "+pattern, func() bool { return regexp.MustCompile(pattern).MatchString(a.CLI("cluster")) })
	}

	hubtest.Contains(t, b.CLI("cluster", "move", "/", "a"), "node a serves")
	awaitTable(`(?s)a \(asked\) +ready +` + a.Addr("cluster") + `.*\nb +ready.*\n/ +a +b \(lag \d+\), c \(lag \d+\)\n$`)
	var view api.Cluster
	hubtest.Must(t, json.Unmarshal([]byte(b.CLI("cluster", "--json")), &view))
	if view.Node != "b" || len(view.Nodes) != 3 || len(view.VHosts) != 1 || view.VHosts[0].Leader != "a" {
		t.Errorf("node b sees %+v", view)
	}
	hubtest.Contains(t, metricsOf(t, b), `sluice_cluster_node_online{node="c"} 1`, `sluice_cluster_replica_leader{node="a",vhost="/"} 1`,
		`sluice_cluster_replica_leader{node="b",vhost="/"} 0`, `sluice_cluster_replica_lag_batches{node="c",vhost="/"}`)
	hubtest.Contains(t, refused(t, a.Hub, 5, "cluster", "move", "nowhere", "b"), "no virtual host")
	hubtest.Contains(t, refused(t, a.Hub, 6, "cluster", "remove", "c"), "add a node first")

	a.Env = []string{"SLUICE_USER=watcher", "SLUICE_PASSWORD=secret"}
	a.CLI("cluster")
	refused(t, a.Hub, 4, "cluster", "remove", "c")
	refused(t, a.Hub, 4, "cluster", "move", "/", "b")
	a.Env = login

	last.Reload(config + "queues: {odd: {max_messages: 1}}\n" + c.Section(last))
	awaitTable(`nodes a and c differ in .*queues`)
	hubtest.Contains(t, metricsOf(t, a), `sluice_cluster_node_configuration_differs{node="c"} 1`)

	last.Kill()
	for i := range 3 {
		insist(t, a, "send", "orders", fmt.Sprint(i))
	}
	awaitTable(`(?s)\nc +unreachable.*c \(behind, lag \d+\).*node c is down`)
	hubtest.Contains(t, metricsOf(t, a), `sluice_cluster_node_online{node="c"} 0`, "sluice_healthy 0")
	if result := hubtest.Run(t, a.Command("health")); result.Code != 1 || !strings.Contains(result.Stdout, "node c is down") {
		t.Errorf("health gives %+v", result)
	}

	// The command matters most when there is no majority.
	b.Kill()
	awaitTable(`(?s)a \(asked\) +not ready.*no node serves`)
	hubtest.Contains(t, metricsOf(t, a), "sluice_ready 0", `sluice_cluster_vhost_served{vhost="/"} 0`)
}
