package exec

import (
	"bytes"
	"log/slog"
	"strings"
	"sync"
)

const (
	maxLogLine = 4 << 10
	// maxTail leaves room in a dead letter's detail for the error itself.
	maxTail = 1500
)

// An errorOutput takes a program's standard error, and makes a log entry of each line. A program
// that has been given an encrypted message may repeat it at any time, so from then on only the end is
// kept, in memory.
type errorOutput struct {
	log *slog.Logger

	mu               sync.Mutex
	line, tail       []byte
	withheld, warned bool
}

func (o *errorOutput) Write(data []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.withheld {
		o.tail = append(o.tail, data...)
		o.tail = o.tail[max(len(o.tail)-maxTail, 0):]
		if !o.warned {
			o.warned = true
			o.log.Warn("the step's program wrote to standard error; that is withheld, since it has been given an encrypted message")
		}
		return len(data), nil
	}
	for piece := range bytes.Lines(data) {
		o.line = append(o.line, piece[:min(len(piece), maxLogLine-len(o.line))]...)
		if piece[len(piece)-1] == '\n' {
			o.log.Warn("the step's program wrote to standard error", "text", string(bytes.TrimRight(o.line, "\r\n")))
			o.line = o.line[:0]
		}
	}
	return len(data), nil
}

func (o *errorOutput) withhold() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.withheld = true
}

// lastOutput returns the last of what has been withheld.
func (o *errorOutput) lastOutput() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return strings.ToValidUTF8(string(bytes.TrimSpace(o.tail)), "")
}
