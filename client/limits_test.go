package client_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/core/message"
)

func TestASendWaitsWhileTooManyAreUnanswered(t *testing.T) {
	h := start(t, nil)
	c := h.dial(nil)
	h.mute()
	for range 4096 {
		must(t, c.Post(h.ctx, "jobs", client.Text("a"), nil))
	}
	wantWaitForRoom(t, h, c)
	if got := h.core.Load().Destination(message.Queue("jobs")).Ready; got != 4097 {
		t.Errorf("the queue has %d messages", got)
	}
}

func TestASendWaitsWhileTooMuchIsUnanswered(t *testing.T) {
	h := start(t, nil)
	c := h.dial(nil)
	h.mute()
	for range 16 {
		must(t, c.Post(h.ctx, "jobs", client.Bytes(make([]byte, 2<<20)), nil))
	}
	wantWaitForRoom(t, h, c)
}

// wantWaitForRoom checks that one more send waits, and that sends go on after a reconnect.
func wantWaitForRoom(t *testing.T, h *hub, c *client.Client) {
	t.Helper()
	brief, cancel := context.WithTimeout(h.ctx, 50*time.Millisecond)
	defer cancel()
	if err := c.Post(brief, "jobs", client.Text("given up"), nil); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("one more gave %v", err)
	}
	h.cut()
	h.send(c, "jobs", "with room again")
}
