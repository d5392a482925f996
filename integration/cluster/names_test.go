//go:build interop

package cluster

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/sluicemq/sluice/integration/hubtest"
)

// The nodes start as the StatefulSet's pods would: with one file, which names them
// by DNS, and before those names resolve.
func TestNodesShareOneFileAndFindEachOtherByName(t *testing.T) {
	t.Parallel()
	if !hubtest.InOwnNamespaces(t) {
		return
	}
	m := readManifest(t)
	hosts := filepath.Join(t.TempDir(), "hosts")
	hubtest.WriteFile(t, hosts, "127.0.0.1 localhost\n")
	hubtest.Must(t, syscall.Mount(hosts, "/etc/hosts", "", syscall.MS_BIND, ""))

	w, c := newNetwork(t, 3, "")
	names := "127.0.0.1 localhost\n"
	for i, n := range c.Nodes {
		n.Name = fmt.Sprint("sluice-", i)
		n.Env = append(m.environment(n.Name), login...)
		n.SetAddr("http", w.hosts[n].address+":8989")
		hubtest.WriteFile(t, n.ConfigFile(), m.hubConfig())
		names += fmt.Sprintf("%s %s.sluice-peers\n", w.hosts[n].address, n.Name)
		n.Launch()
	}
	for _, n := range c.Nodes {
		n.Await("the node to be alive", func() bool {
			response, err := http.Get(n.URL("/healthz"))
			return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
		})
		if n.Ready() {
			t.Fatalf("%s is ready alone", n.Name)
		}
	}
	hubtest.WriteFile(t, hosts, names)
	c.AwaitReady()
	awaitWhole(t, c.Nodes[0], 3)
	hubtest.Contains(t, c.Nodes[0].CLI("cluster"), "sluice-2.sluice-peers:6222")
	c.Nodes[0].CLI("send", "orders", "by name")

	// A pod that is made again has its name and its disk, but another address.
	moved := leaderOf(t, c, "/")
	moved.Kill()
	h := w.hosts[moved]
	w.run(h.enter, "address flush dev eth0\naddress add 10.0.0.100/24 dev eth0\n", "ip", "-batch", "-")
	moved.SetAddr("http", "10.0.0.100:8989")
	hubtest.WriteFile(t, hosts, strings.Replace(names, h.address+" ", "10.0.0.100 ", 1))
	moved.Start()
	awaitWhole(t, moved, 3)
	moved.CLI("cluster", "move", "/", moved.Name)
	hubtest.Contains(t, insist(t, c.Others(moved)[0], "receive", "orders"), "by name")
}
