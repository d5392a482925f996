package broker

import (
	"strings"
	"time"
)

// A step may put a message off. A sender is then refused as by a full queue, and whatever the hub
// itself is moving or delivering stays where it is and is tried again.

const (
	// A message that is put off waits for firstDeferral at least, and on its way out for up to lastDeferral.
	firstDeferral = time.Second
	lastDeferral  = 10 * time.Second
	// maxDeferredTasks is how many tasks may be put off again before the rest wait with them.
	maxDeferredTasks = 16
)

// deferralOf returns the delay of a delivery. Waiting as long as the message is old doubles the wait with no count to keep.
func deferralOf(received time.Time) time.Duration {
	return min(max(time.Since(received), firstDeferral), lastDeferral)
}

// StepSummary returns what a step's settlement says without the step's own words, which may quote the message.
func (s Settlement) StepSummary() string {
	summary, _, _ := strings.Cut(s.Detail, ": ")
	return summary
}
