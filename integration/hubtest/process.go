package hubtest

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Process is a running program. It is killed, with its children, when the test ends.
type Process struct {
	t      T
	name   string
	cmd    *exec.Cmd
	log    logBuffer
	exited chan struct{}
}

// Spawn starts cmd in the background. Whichever of its standard output and error
// is unset goes to the log. A missing program fails the test.
func Spawn(t T, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{t: t, name: filepath.Base(cmd.Path), cmd: cmd, exited: make(chan struct{})}
	if cmd.Stdout == nil {
		cmd.Stdout = &p.log
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &p.log
	}
	cmd.WaitDelay = 10 * time.Second
	isolate(cmd)
	err := cmd.Start()
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, os.ErrNotExist) {
		t.Fatalf("%v; integration/install installs the programs that tests need", err)
	}
	Must(t, err)
	go func() {
		_ = cmd.Wait() // Wait reports the exit code
		close(p.exited)
	}()
	t.Cleanup(func() {
		p.Kill()
		if log := p.Log(); t.Failed() && log != "" {
			t.Logf("log of %s (pid %d):\n%s", p.name, p.Pid(), log[max(0, len(log)-32<<10):])
		}
	})
	return p
}

// Pid returns the process id.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Log returns what the program has printed so far.
func (p *Process) Log() string { return p.log.String() }

// Running reports whether the program has yet to exit.
func (p *Process) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// Await is Eventually, except that it fails at once if the program exits first.
func (p *Process) Await(what string, done func() bool) {
	p.t.Helper()
	Eventually(p.t, what, func() bool {
		running := p.Running()
		if done() {
			return true
		}
		if !running {
			p.t.Fatalf("%s ended (%s) while waiting for %s", p.name, p.cmd.ProcessState, what)
		}
		return false
	})
}

// AwaitPort waits until addr accepts TCP connections.
func (p *Process) AwaitPort(addr string) {
	p.t.Helper()
	p.Await(addr+" to accept connections", func() bool { return accepts(addr) })
}

// AwaitLog waits until the log contains text.
func (p *Process) AwaitLog(text string) {
	p.t.Helper()
	p.Await("the log to say "+text, func() bool { return strings.Contains(p.Log(), text) })
}

// Signal sends a signal to the program alone.
func (p *Process) Signal(signal os.Signal) {
	p.t.Helper()
	if err := p.cmd.Process.Signal(signal); err != nil {
		p.t.Fatalf("%s: sending %q: %v", p.name, signal, err)
	}
}

// Wait waits for the program to exit and returns its code, or -1 if a signal ended it.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(Patience):
		p.t.Fatalf("%s did not exit within %s", p.name, Patience)
	}
	return p.cmd.ProcessState.ExitCode()
}

// Terminate sends SIGTERM and returns what Wait does.
func (p *Process) Terminate() int {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	return p.Wait()
}

// Kill ends the program and its children with SIGKILL, if it still runs, and waits for it.
func (p *Process) Kill() {
	if p.Running() {
		kill(p.cmd.Process)
	}
	<-p.exited
}

// Result is what a finished program left.
type Result struct {
	Stdout, Stderr string
	Code           int
}

// Run runs cmd to its end, whatever its exit code.
func Run(t T, cmd *exec.Cmd) Result {
	t.Helper()
	var stdout logBuffer
	cmd.Stdout = &stdout
	p := Spawn(t, cmd)
	code := p.Wait()
	return Result{Stdout: stdout.String(), Stderr: p.Log(), Code: code}
}

// Output runs cmd, fails the test unless it exits 0, and returns its standard output.
func Output(t T, cmd *exec.Cmd) string {
	t.Helper()
	result := Run(t, cmd)
	if result.Code != 0 {
		t.Fatalf("%s exited %d\n%s%s", cmd, result.Code, result.Stdout, result.Stderr)
	}
	return result.Stdout
}

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}
