package hubtest

import (
	"flag"
	"fmt"
	"io"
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
// The test is skipped if the kernel refuses them, or if it skips in that process.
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
	var output logBuffer
	cmd := TestCommand(t, t.Name())
	cmd.Stdout = io.MultiWriter(t.Output(), &output)
	cmd.Stderr = cmd.Stdout
	if err := cmd.Run(); err != nil {
		t.Fatalf("the test in its own namespaces: %v", err)
	}
	if Skipped(output.String(), t.Name()) {
		t.SkipNow()
	}
	return false
}

// TestCommand prepares a run of one test of this package, which must begin with
// InOwnNamespaces. It gets this run's flags, and then those given.
func TestCommand(t *testing.T, name string, flags ...string) *exec.Cmd {
	t.Helper()
	attributes := namespaceAttributes(t)
	Binary(t) // while modules can still be fetched
	cmd := exec.Command(os.Args[0], "-test.v", "-test.run=^"+name+"$")
	flag.Visit(func(f *flag.Flag) {
		if !strings.HasPrefix(f.Name, "test.") || f.Name == "test.timeout" {
			cmd.Args = append(cmd.Args, fmt.Sprintf("-%s=%s", f.Name, f.Value))
		}
	})
	cmd.Args = append(cmd.Args, flags...)
	cmd.Env = append(os.Environ(), insideVariable+"=1")
	cmd.SysProcAttr = attributes
	return cmd
}

// Skipped reports whether the output of a TestCommand says that its test was skipped.
func Skipped(output, name string) bool { return strings.Contains(output, "--- SKIP: "+name+" ") }

// namespaceAttributes returns how to start a process that may configure a network of its own.
// Root can do without a user namespace where the kernel has those turned off.
func namespaceAttributes(t *testing.T) *syscall.SysProcAttr {
	t.Helper()
	ip, err := exec.LookPath("ip")
	Must(t, err)
	asRoot := syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Unshareflags: syscall.CLONE_NEWNS, Pdeathsig: syscall.SIGKILL}
	asUser := asRoot
	asUser.Cloneflags |= syscall.CLONE_NEWUSER
	asUser.UidMappings = []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}}
	asUser.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}}
	var refusals []string
	for _, attributes := range []*syscall.SysProcAttr{&asUser, &asRoot} {
		probe := exec.Command(ip, "link", "set", "lo", "up")
		probe.SysProcAttr = attributes
		output, err := probe.CombinedOutput()
		if err == nil {
			return attributes
		}
		refusals = append(refusals, strings.TrimSpace(fmt.Sprintf("%v %s", err, output)))
	}
	t.Skipf("this test needs network and mount namespaces, which the kernel refuses: %s", strings.Join(refusals, "; "))
	return nil
}
