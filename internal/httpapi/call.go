package httpapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/sluicemq/sluice/internal/api"
)

const (
	// bodyPause is how long a body may pause, as one piped from a slow program does.
	bodyPause = 5 * time.Minute
	// stoppingTimeout is how long a write may wait for its client once the hub is stopping.
	stoppingTimeout = 2 * time.Second
	// maxDiscarded bounds what DiscardBody reads.
	maxDiscarded = 1 << 30
)

// A Call is one request and the way to answer it.
type Call struct {
	Request *http.Request
	// Response has the server's own deadline. Use Writer or WriteNow for a long answer.
	Response http.ResponseWriter
	// Stopping ends when the hub begins to stop.
	Stopping context.Context
	control  *http.ResponseController
}

// NewCall returns the call for a handler's arguments.
func NewCall(stopping context.Context, w http.ResponseWriter, r *http.Request) *Call {
	return &Call{Request: r, Response: w, Stopping: stopping, control: http.NewResponseController(w)}
}

// UntilStopping returns the request's context, made to end also when the hub stops.
func (c *Call) UntilStopping() (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(c.Request.Context())
	forget := context.AfterFunc(c.Stopping, cancel)
	return ctx, func() { forget(); cancel() }
}

var sameOrigin = http.NewCrossOriginProtection()

// CheckOrigin refuses a request that a web page of another origin has made, if method is one that changes things.
func (c *Call) CheckOrigin(method string) error {
	r := *c.Request
	r.Method = method
	if sameOrigin.Check(&r) != nil {
		return Errorf(http.StatusForbidden, "the request comes from a page of another origin")
	}
	return nil
}

// Body returns the request's body, which may take as long as it needs provided that it keeps coming.
func (c *Call) Body() io.Reader { return longBody{c} }

type longBody struct{ *Call }

func (b longBody) Read(p []byte) (int, error) {
	now := time.Now()
	if err := errors.Join(b.control.SetReadDeadline(now.Add(bodyPause)), b.control.SetWriteDeadline(now.Add(AnswerTimeout))); err != nil {
		return 0, err
	}
	return b.Request.Body.Read(p)
}

// DiscardBody reads on after a refusal, since a client that is cut off while it
// still sends may never see the answer.
func (c *Call) DiscardBody() { _, _ = io.CopyN(io.Discard, c.Body(), maxDiscarded) }

// Writer returns the answer, which may take as long as it needs provided that the client keeps reading.
func (c *Call) Writer() http.ResponseWriter { return longAnswer{c.Response, c} }

type longAnswer struct {
	http.ResponseWriter
	call *Call
}

func (a longAnswer) Write(p []byte) (n int, err error) {
	err = a.call.writeWithin(bodyPause, func() error {
		n, err = a.ResponseWriter.Write(p)
		return err
	})
	return n, err
}

// WriteNow sends a part of the answer without waiting for a buffer to fill.
func (c *Call) WriteNow(part []byte) error {
	return c.writeWithin(AnswerTimeout, func() error {
		if _, err := c.Response.Write(part); err != nil {
			return err
		}
		return c.control.Flush()
	})
}

// writeWithin gives the client that long to take what write sends, and less during a stop, which it would hold up.
func (c *Call) writeWithin(timeout time.Duration, write func() error) error {
	if err := c.control.SetWriteDeadline(time.Now().Add(timeout)); err != nil {
		return err
	}
	shortened := make(chan struct{})
	cancel := context.AfterFunc(c.Stopping, func() {
		defer close(shortened)
		_ = c.control.SetWriteDeadline(time.Now().Add(stoppingTimeout)) // it fails only with the connection
	})
	defer func() {
		prevented := cancel()
		if !prevented {
			<-shortened // the controller must not be used after the handler has returned
		}
	}()
	return write()
}

// AppendEvent appends a server-sent event.
func AppendEvent[T api.Message | api.Receiver | api.Refusal](b []byte, name string, data T) []byte {
	line, _ := json.Marshal(data) // these types always encode, and on one line
	return fmt.Appendf(b, "event: %s\ndata: %s\n\n", name, line)
}
