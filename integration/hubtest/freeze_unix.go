//go:build unix

package hubtest

import "syscall"

// Freeze suspends the program with SIGSTOP. Its sockets stay open.
func (p *Process) Freeze() {
	p.t.Helper()
	p.Signal(syscall.SIGSTOP)
}

// Thaw lets a frozen program go on.
func (p *Process) Thaw() {
	p.t.Helper()
	p.Signal(syscall.SIGCONT)
}
