package broker

import (
	"strings"
	"time"

	"github.com/sluicemq/sluice/core/refusal"
)

// A step may put a message off. A sender is then refused as by a full queue, and whatever the hub
// itself is moving or delivering stays where it is and is tried again.

const (
	// A message that is put off waits for firstDeferral at least, and on its way out for up to lastDeferral.
	firstDeferral = time.Second
	lastDeferral  = 10 * time.Second
	// maxDeferredTasks is how many chores may be put off again before the rest wait with them.
	maxDeferredTasks = 16
	// jobPatience bounds a move's waits in all, since its queue delivers nothing meanwhile.
	jobPatience = 30 * time.Second
)

// deferralOf returns the delay of a delivery. Waiting as long as the message is old doubles the wait with no count to keep.
func deferralOf(received time.Time) time.Duration {
	return min(max(time.Since(received), firstDeferral), lastDeferral)
}

// StepSummary returns what a step's verdict says without the step's own words, which may quote the message.
func (s Settlement) StepSummary() string {
	summary, _, _ := strings.Cut(s.Detail, ": ")
	return summary
}

// unlockAndWaitForStep lets go of the lock until a job may try its message again. It returns false if that is to be left instead.
func (h *host) unlockAndWaitForStep(j *job) bool {
	if j.by == nil || j.waited >= jobPatience || h.broker.draining.Load() {
		return false // nobody is served until recovery has finished the job
	}
	j.waited += firstDeferral
	h.flush()
	h.mu.Unlock()
	defer h.lock()
	select {
	case <-time.After(firstDeferral):
	case <-h.stop:
		j.waited = jobPatience
	}
	return true
}

// interrupt ends a reader of retained messages at one that was put off, so that it can come back there and miss nothing.
func (c *Consumer) interrupt(position uint64, why string) {
	s := c.session
	s.conn.withdraw(func(e *Event) bool { return e.Consumer == c })
	s.eachDelivery(func(d *delivery) {
		if d.consumer == c && !d.sent {
			s.forgetDelivery(d)
		}
	})
	c.revoke(refusal.New(refusal.Full, "position %d of %s cannot be delivered now: %s", position, c.queue.archive.of, why))
}
