//go:build unix

package exec

import (
	"os"
	"os/exec"
	"syscall"
)

// isolate gives the program a process group, so that kill reaches its children, and
// a Ctrl-C meant for the hub does not end it in the middle of a message.
func isolate(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} }

// kill leaves a group alone once its leader has been reaped, since the number may be another's by then.
func kill(p *os.Process) {
	if p.Signal(syscall.Signal(0)) == nil {
		_ = syscall.Kill(-p.Pid, syscall.SIGKILL) // it may have just ended
		_ = p.Kill()                              // it may have left the group
	}
}
