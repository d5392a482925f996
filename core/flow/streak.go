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

// A Streak counts, by their kind, the messages that have failed since one last passed. When message after
// message fails alike, the far end or the flow's settings are more likely at fault than the messages.
// It is not safe for concurrent use.
type Streak struct {
	// Limit is hold_after; with 0 nothing is held.
	Limit  int
	counts map[string]int
}

// NewStreak returns one for a flow with these settings.
func (s *Settings) NewStreak() Streak {
	if s.HoldAfter == nil {
		return Streak{Limit: defaultHoldAfter}
	}
	return Streak{Limit: *s.HoldAfter}
}

// Holds counts a failure, and reports whether its message is to be held rather than dead-lettered.
func (s *Streak) Holds(failure error) bool {
	kind := kindOf(failure)
	if s.counts[kind] >= s.Limit {
		return s.Limit > 0
	}
	if s.counts == nil {
		s.counts = map[string]int{}
	}
	if s.counts[kind] > 0 || len(s.counts) < maxKinds {
		s.counts[kind]++
	}
	return false
}

// Reset starts the count again.
func (s *Streak) Reset() { s.counts = nil }

// particulars are what differs from one message's failure to the next: quotations, and words with a digit, a dot or a slash.
var particulars = regexp.MustCompile(`"[^"]*"|'[^']*'|\S*[\d./@]\S*`)

// kindOf returns the same text for failures that are alike.
func kindOf(err error) string {
	if summary := Summary(err); summary != "" {
		return summary
	}
	return particulars.ReplaceAllString(fmt.Sprintf("%.200s", err), "")
}
