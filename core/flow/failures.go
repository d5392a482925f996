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

// A FailureCounter counts, by their kind, the messages that have failed since one last passed. When message after
// message fails alike, the far end or the flow's settings are more likely at fault than the messages.
// It is not safe for concurrent use.
type FailureCounter struct {
	// Limit is hold_after; with 0 nothing is held.
	Limit  int
	counts map[string]int
}

// NewFailureCounter returns one for a flow with these settings.
func (s *Settings) NewFailureCounter() FailureCounter {
	if s.HoldAfter == nil {
		return FailureCounter{Limit: defaultHoldAfter}
	}
	return FailureCounter{Limit: *s.HoldAfter}
}

// Record counts a failure, and reports whether its message is to be held rather than dead-lettered.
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

// variableParts are what differs from one message's failure to the next: quotations, and words with a digit, a dot or a slash.
var variableParts = regexp.MustCompile(`"[^"]*"|'[^']*'|\S*[\d./@]\S*`)

// failureKind returns the same text for failures that are alike.
func failureKind(err error) string {
	if summary := Summary(err); summary != "" {
		return summary
	}
	return variableParts.ReplaceAllString(fmt.Sprintf("%.200s", err), "")
}
