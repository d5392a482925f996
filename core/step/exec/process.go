package exec

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"time"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/step"
)

const (
	// grace is how long a program has to leave once its input has ended.
	grace      = 2 * time.Second
	maxLogLine = 4 << 10
)

var errGone = errors.New("the program ended without answering")

// A process is one run of the program. One goroutine uses it at a time.
type process struct {
	cmd     *exec.Cmd
	input   io.WriteCloser
	output  *os.File
	answers *bufio.Scanner
	maxLine int
	seq     uint64
	exited  chan struct{}
}

func start(s *settings, env step.Env) (_ *process, err error) {
	p := &process{cmd: exec.Command(s.program, s.Command[1:]...), exited: make(chan struct{})}
	p.cmd.Dir, p.cmd.WaitDelay, p.cmd.Stderr = s.Dir, grace, &logWriter{log: env.Log}
	p.cmd.Env = p.cmd.Environ()
	for name, value := range s.Env {
		p.cmd.Env = append(p.cmd.Env, name+"="+value)
	}
	isolate(p.cmd)
	// Not StdoutPipe, which Wait would close on an answer that has yet to be read.
	output, far, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer far.Close()
	p.output, p.cmd.Stdout = output, far
	if p.input, err = p.cmd.StdinPipe(); err == nil {
		err = p.cmd.Start()
	}
	if err != nil {
		output.Close()
		return nil, fmt.Errorf("cannot start the program: %w", err)
	}
	go func() {
		defer close(p.exited)
		_ = p.cmd.Wait() // ProcessState has the outcome
	}()
	p.maxLine = int(2*env.MaxSize) + 1<<20 // room for base64 and escapes
	p.answers = bufio.NewScanner(output)
	p.answers.Buffer(nil, p.maxLine)
	return p, nil
}

// ask returns the program's answer. After an error the process is of no more use.
func (p *process) ask(ctx context.Context, m *message.Message) (_ *answer, err error) {
	disarm := context.AfterFunc(ctx, func() {
		p.input.Close()
		p.output.Close()
	})
	defer func() {
		if !disarm() {
			err = fmt.Errorf("the program did not answer in time: %w", ctx.Err())
		}
	}()
	p.seq++
	line, err := json.Marshal(newRequest(p.seq, m))
	if err != nil {
		return nil, err
	}
	if _, err := p.input.Write(append(line, '\n')); err != nil {
		return nil, errGone
	}
	if !p.answers.Scan() {
		if errors.Is(p.answers.Err(), bufio.ErrTooLong) {
			return nil, fmt.Errorf("the program's answer is longer than %d bytes", p.maxLine)
		}
		return nil, errGone
	}
	return parseAnswer(p.answers.Bytes(), p.seq)
}

// end stops the process because of cause, and returns that with what more is known.
func (p *process) end(ctx context.Context, cause error) error {
	if p.stop(ctx); errors.Is(cause, errGone) {
		return fmt.Errorf("%w (%s); the hub's log has its standard error", cause, p.cmd.ProcessState)
	}
	return cause
}

// stop ends the program's input, and after a while the program and its children.
func (p *process) stop(ctx context.Context) {
	p.input.Close()
	p.output.Close()
	select {
	case <-p.exited:
	case <-ctx.Done():
	case <-time.After(grace):
	}
	kill(p.cmd.Process)
	<-p.exited
}

// A logWriter makes a log entry of each line.
type logWriter struct {
	log  *slog.Logger
	line []byte
}

func (w *logWriter) Write(data []byte) (int, error) {
	for piece := range bytes.Lines(data) {
		w.line = append(w.line, piece[:min(len(piece), maxLogLine-len(w.line))]...)
		if piece[len(piece)-1] == '\n' {
			w.log.Warn("the step's program wrote to standard error", "text", string(bytes.TrimRight(w.line, "\r\n")))
			w.line = w.line[:0]
		}
	}
	return len(data), nil
}
