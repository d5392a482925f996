package hubtest

import (
	"flag"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
)

const insideVariable = "HUBTEST_IN_NAMESPACES"

// InOwnNamespaces reports whether this process has user, network and mount
// namespaces of its own. If not, it first runs the test in a process that has.
// None of the namespaces has a name, so the kernel removes them, with their links,
// rules and mounts, when the last process ends, however that happens.
func InOwnNamespaces(t *testing.T) bool {
	t.Helper()
	if os.Getenv(insideVariable) != "" {
		links, err := net.Interfaces()
		Must(t, err)
		for _, link := range links {
			if link.Flags&net.FlagUp != 0 {
				t.Fatalf("%s is set, but this network is not new: %s is up", insideVariable, link.Name)
			}
		}
		Output(t, exec.Command("ip", "link", "set", "lo", "up"))
		return true
	}
	cmd := TestCommand(t, t.Name())
	cmd.Stdout, cmd.Stderr = t.Output(), t.Output()
	if err := cmd.Run(); err != nil {
		t.Fatalf("the test in its own namespaces: %v", err)
	}
	return false
}

// TestCommand prepares a run of one test of this package, which must begin with
// InOwnNamespaces. It gets this run's flags, and then those given.
func TestCommand(t *testing.T, name string, flags ...string) *exec.Cmd {
	t.Helper()
	Binary(t) // while modules can still be fetched
	cmd := exec.Command(os.Args[0], "-test.run=^"+name+"$")
	flag.Visit(func(f *flag.Flag) {
		if !strings.HasPrefix(f.Name, "test.") || f.Name == "test.timeout" {
			cmd.Args = append(cmd.Args, fmt.Sprintf("-%s=%s", f.Name, f.Value))
		}
	})
	if testing.Verbose() {
		cmd.Args = append(cmd.Args, "-test.v")
	}
	cmd.Args = append(cmd.Args, flags...)
	cmd.Env = append(os.Environ(), insideVariable+"=1")
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:   syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET,
		Unshareflags: syscall.CLONE_NEWNS,
		UidMappings:  []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings:  []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		Pdeathsig:    syscall.SIGKILL,
	}
	return cmd
}
