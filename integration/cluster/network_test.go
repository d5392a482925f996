//go:build interop

package cluster

import (
	"fmt"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/sluicemq/sluice/integration/hubtest"
)

// A network is a bridge in the test's namespace, with a host for each node.
type network struct {
	t     *testing.T
	hosts map[*hubtest.Node]host
}

// A host is a network namespace, which a sleeping process keeps while its node is down.
type host struct {
	address string
	enter   []string
}

const chains = `add table ip faults
add chain ip faults input { type filter hook input priority 0; }
add chain ip faults output { type filter hook output priority 0; }
`

// newNetwork prepares a cluster whose nodes have a host each. Call it in hubtest.InOwnNamespaces.
func newNetwork(t *testing.T, size int, config string) (*network, *hubtest.Cluster) {
	t.Helper()
	w := &network{t, map[*hubtest.Node]host{}}
	w.run(nil, "link add switch type bridge\naddress add 10.0.0.254/24 dev switch\nlink set switch up\n", "ip", "-batch", "-")
	c := newCluster(t, size, config)
	for i, n := range c.Nodes {
		sleep := exec.Command("sleep", "infinity")
		sleep.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
		pid := hubtest.Spawn(t, sleep).Pid()
		h := host{fmt.Sprint("10.0.0.", i+1), []string{"nsenter", fmt.Sprintf("--net=/proc/%d/ns/net", pid)}}
		w.run(nil, fmt.Sprintf("link add port%d type veth peer name eth0 netns %d\nlink set port%[1]d master switch up\n", i, pid), "ip", "-batch", "-")
		w.run(h.enter, "link set lo up\naddress add "+h.address+"/24 dev eth0\nlink set eth0 up\n", "ip", "-batch", "-")
		w.run(h.enter, chains, "nft", "-f", "-")
		w.hosts[n] = h
		n.MoveTo(h.address, h.enter...)
	}
	c.Configure(config)
	return w, c
}

func (w *network) run(under []string, input string, command ...string) {
	w.t.Helper()
	command = append(append([]string{}, under...), command...)
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Stdin = strings.NewReader(input)
	hubtest.Output(w.t, cmd)
}

// drop makes every packet from one node to another vanish on arrival, so that
// neither is told. Clients still reach both.
func (w *network) drop(from, to *hubtest.Node) {
	w.t.Helper()
	w.run(w.hosts[to].enter, "add rule ip faults input ip saddr "+w.hosts[from].address+" drop\n", "nft", "-f", "-")
}

func (w *network) cut(one, other *hubtest.Node) {
	w.t.Helper()
	w.drop(one, other)
	w.drop(other, one)
}

// unplug keeps a host from sending anything to another host until plugIn. Clients still learn that its node has gone.
func (w *network) unplug(n *hubtest.Node) {
	w.t.Helper()
	w.run(w.hosts[n].enter, "add rule ip faults output ip daddr != 10.0.0.254 drop\n", "nft", "-f", "-")
}

func (w *network) plugIn(n *hubtest.Node) {
	w.t.Helper()
	w.run(w.hosts[n].enter, "flush chain ip faults output\n", "nft", "-f", "-")
}

func (w *network) heal() {
	w.t.Helper()
	for _, h := range w.hosts {
		w.run(h.enter, "flush chain ip faults input\n", "nft", "-f", "-")
	}
}
