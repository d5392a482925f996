package admin

import (
	"context"
	"net/http"
	"time"
)

// stoppingPatience is how long a write may wait for its client once the hub is stopping.
const stoppingPatience = 2 * time.Second

// writeWithin gives the client that long to take what write sends, and less during a stop, which it would hold up.
func (c *call) writeWithin(patience time.Duration, write func() error) error {
	if err := c.control.SetWriteDeadline(time.Now().Add(patience)); err != nil {
		return err
	}
	hurried := make(chan struct{})
	cancel := context.AfterFunc(c.stopping, func() {
		defer close(hurried)
		_ = c.control.SetWriteDeadline(time.Now().Add(stoppingPatience)) // it fails only with the connection
	})
	defer func() {
		if !cancel() {
			<-hurried // the controller must not be used after the handler has returned
		}
	}()
	return write()
}

// A steadyAnswer may take as long as it needs, provided that the client keeps reading.
type steadyAnswer struct {
	http.ResponseWriter
	call *call
}

func (a steadyAnswer) Write(p []byte) (n int, err error) {
	err = a.call.writeWithin(bodyPause, func() error {
		n, err = a.ResponseWriter.Write(p)
		return err
	})
	return n, err
}

// writeNow sends a part of an answer that may go on for as long as the client reads.
func (c *call) writeNow(w http.ResponseWriter, part []byte) error {
	return c.writeWithin(answerTimeout, func() error {
		if _, err := w.Write(part); err != nil {
			return err
		}
		return c.control.Flush()
	})
}
