//go:build interop

package cluster

import (
	"flag"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/sluicemq/sluice/integration/hubtest"
)

const insideVariable = "CLUSTER_TEST_IN_NAMESPACES"

// inOwnNamespaces reports whether this process has user, network and mount
// namespaces of its own. If not, it first runs the test in a process that has.
// None of the namespaces has a name, so the kernel removes them, with their links
// and rules, when the last process ends, however that happens.
func inOwnNamespaces(t *testing.T) bool {
	t.Helper()
	if os.Getenv(insideVariable) != "" {
		links, err := net.Interfaces()
		hubtest.Must(t, err)
		for _, link := range links {
			if link.Flags&net.FlagUp != 0 {
				t.Fatalf("%s is set, but this network is not new: %s is up", insideVariable, link.Name)
			}
		}
		return true
	}
	hubtest.Binary(t) // while modules can still be fetched
	cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	flag.Visit(func(f *flag.Flag) {
		if !strings.HasPrefix(f.Name, "test.") || f.Name == "test.timeout" {
			cmd.Args = append(cmd.Args, fmt.Sprintf("-%s=%s", f.Name, f.Value))
		}
	})
	if testing.Verbose() {
		cmd.Args = append(cmd.Args, "-test.v")
	}
	cmd.Env = append(os.Environ(), insideVariable+"=1")
	cmd.Stdout, cmd.Stderr = t.Output(), t.Output()
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:   syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET,
		Unshareflags: syscall.CLONE_NEWNS,
		UidMappings:  []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings:  []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		Pdeathsig:    syscall.SIGKILL,
	}
	if err := cmd.Run(); err != nil {
		t.Fatalf("the test in its own namespaces: %v", err)
	}
	return false
}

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

// newNetwork prepares a cluster whose nodes have a host each. Call it inOwnNamespaces.
func newNetwork(t *testing.T, size int, config string) (*network, *hubtest.Cluster) {
	t.Helper()
	w := &network{t, map[*hubtest.Node]host{}}
	w.run(nil, "link set lo up\nlink add switch type bridge\naddress add 10.0.0.254/24 dev switch\nlink set switch up\n", "ip", "-batch", "-")
	c := newCluster(t, size, config)
	for i, n := range c.Nodes {
		sleep := exec.Command("sleep", "infinity")
		sleep.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
		pid := hubtest.Spawn(t, sleep).Pid()
		h := host{fmt.Sprint("10.0.0.", i+1), []string{"nsenter", fmt.Sprintf("--net=/proc/%d/ns/net", pid)}}
		w.run(nil, fmt.Sprintf("link add port%d type veth peer name eth0 netns %d\nlink set port%[1]d master switch up\n", i, pid), "ip", "-batch", "-")
		w.run(h.enter, "link set lo up\naddress add "+h.address+"/24 dev eth0\nlink set eth0 up\n", "ip", "-batch", "-")
		w.run(h.enter, "add table ip faults\nadd chain ip faults input { type filter hook input priority 0; }\n", "nft", "-f", "-")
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

func (w *network) heal() {
	w.t.Helper()
	for _, h := range w.hosts {
		w.run(h.enter, "flush chain ip faults input\n", "nft", "-f", "-")
	}
}
