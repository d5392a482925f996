package flow

import (
	"fmt"
	"regexp"
)

const (
	defaultHoldAfter = 10
	// maxKinds bounds the kinds of failure that are counted.
	maxKinds = 64
)

// A FailureCounter counts, by kind, the messages that have failed since the last success. Many failures of one
// kind point to the far end or the flow's settings rather than to the messages. It is not safe for concurrent use.
type FailureCounter struct {
	// Limit is hold_after; with 0 nothing is held.
	Limit  int
	counts map[string]int
}

// NewFailureCounter returns a counter whose limit is the flow's hold_after.
func (s *Settings) NewFailureCounter() FailureCounter {
	if s.HoldAfter == nil {
		return FailureCounter{Limit: defaultHoldAfter}
	}
	return FailureCounter{Limit: *s.HoldAfter}
}

// Record counts a failure. It returns true if the limit has been reached, so that the message should be held
// instead of dead-lettered.
func (c *FailureCounter) Record(failure error) bool {
	kind := failureKind(failure)
	if c.counts[kind] >= c.Limit {
		return c.Limit > 0
	}
	if c.counts == nil {
		c.counts = map[string]int{}
	}
	if c.counts[kind] > 0 || len(c.counts) < maxKinds {
		c.counts[kind]++
	}
	return false
}

// Reset starts the count again.
func (c *FailureCounter) Reset() { c.counts = nil }

// variableParts matches what differs between the errors of two messages: quotations, and words with a digit, a
// dot, a slash or an @.
var variableParts = regexp.MustCompile(`"[^"]*"|'[^']*'|\S*[\d./@]\S*`)

// failureKind returns the same text for failures that are alike.
func failureKind(err error) string {
	if summary := Summary(err); summary != "" {
		return summary
	}
	return variableParts.ReplaceAllString(fmt.Sprintf("%.200s", err), "")
}
