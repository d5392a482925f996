// Package exec is the step that hands each message to a long-lived program, as a
// line of JSON, and takes a line back. It is not API.
package exec

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/step"
)

// Kind is the key exec.
var Kind = step.Kind{
	Name: "exec", Doc: "Hands each message to a long-lived program. Only the file can have this step. The value of `command` may stand in place of the mapping.",
	New: func() step.Settings { return new(settings) },
}

const maxProcesses = 256

type settings struct {
	Command   []string          `yaml:"command" setting:"required,shorthand,program" doc:"The program and its arguments. No shell reads them."`
	Dir       string            `yaml:"dir" setting:"path" default:"." doc:"The folder that it runs in."`
	Env       map[string]string `yaml:"env" setting:"program,secret" doc:"Variables to add to the hub's environment."`
	Processes int               `yaml:"processes" default:"1" doc:"How many copies may run, each working on one message at a time."`

	program string
}

func (s *settings) Validate() (err error) {
	if s.Processes < 1 || s.Processes > maxProcesses {
		return fmt.Errorf("processes: expected 1 to %d", maxProcesses)
	}
	if len(s.Command) == 0 {
		return errors.New("command: name a program")
	}
	if info, err := os.Stat(s.Dir); err != nil || !info.IsDir() {
		return fmt.Errorf("dir: %s is not a folder", s.Dir)
	}
	name := s.Command[0]
	if name != filepath.Base(name) && !filepath.IsAbs(name) {
		name = filepath.Join(s.Dir, name)
	}
	s.program, err = exec.LookPath(name)
	if err != nil {
		advice := "a name without a slash is looked for on the PATH"
		if strings.Contains(s.Command[0], " ") {
			advice = "write a command with arguments as a list, such as [python3, step.py]"
		}
		return fmt.Errorf("command: cannot run %s: %w; %s", s.Command[0], errors.Unwrap(err), advice)
	}
	if len(s.Command) > 1 && isScript(s.Command[1]) {
		script := s.Command[1]
		if !filepath.IsAbs(script) {
			script = filepath.Join(s.Dir, script)
		}
		if _, err := os.Stat(script); err != nil {
			return fmt.Errorf("command: cannot find the script %s", script)
		}
	}
	return nil
}

func isScript(argument string) bool {
	switch filepath.Ext(argument) {
	case ".py", ".php", ".rb", ".pl", ".js", ".sh":
		return !strings.HasPrefix(argument, "-")
	}
	return false
}

// A pool has a slot for each process. One starts when a message first needs it.
type pool struct {
	settings *settings
	env      step.Env
	idle     chan *process // nil for a slot with no process
	closed   chan struct{}
	close    sync.Once
}

func (s *settings) Open(env step.Env) (step.Step, error) {
	p := &pool{settings: s, env: env, idle: make(chan *process, s.Processes), closed: make(chan struct{})}
	for range s.Processes {
		p.idle <- nil
	}
	return p, nil
}

func (p *pool) Run(ctx context.Context, m *message.Message) ([]*message.Message, error) {
	var worker *process
	select {
	case worker = <-p.idle:
		defer func() { p.idle <- worker }()
	case <-p.closed: // a message that began its chain before a reload gets a process to itself
		defer func() {
			if worker != nil {
				worker.stop(ctx)
			}
		}()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	for {
		fresh := worker == nil
		if fresh {
			var err error
			worker, err = start(p.settings, p.env)
			if err != nil {
				return nil, err
			}
		}
		reply, err := worker.ask(ctx, m)
		if err == nil {
			return reply.results(m, p.env.MaxSize)
		}
		stopped := worker.end(ctx, err)
		p.env.Log.Warn("the step's program has stopped, and starts again when it is next needed", "error", stopped)
		// One that has served before may have left while idle, through no fault of this message.
		worker = nil
		if fresh || !errors.Is(err, errExited) || ctx.Err() != nil {
			return nil, stopped
		}
	}
}

// Close waits for the messages that are being worked on, then ends the processes.
func (p *pool) Close() error {
	p.close.Do(func() {
		var stopped sync.WaitGroup
		for range p.settings.Processes {
			if worker := <-p.idle; worker != nil {
				stopped.Go(func() { worker.stop(context.Background()) })
			}
		}
		close(p.closed)
		stopped.Wait()
	})
	return nil
}
