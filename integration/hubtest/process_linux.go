package hubtest

import (
	"os"
	"os/exec"
	"syscall"
)

// isolate gives cmd a process group for kill to end, and has the kernel end it if
// the test binary dies without cleaning up.
func isolate(cmd *exec.Cmd) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Setpgid = true
	cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
}

// kill also names the process itself, which may have left its group.
func kill(p *os.Process) {
	_ = syscall.Kill(-p.Pid, syscall.SIGKILL)
	_ = p.Kill()
}
