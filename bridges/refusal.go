package bridges

import (
	"fmt"
	"regexp"

	"github.com/sluicemq/sluice/distribution"
)

// SafeErrorf formats an error that quotes no message, and so may be shown in full even for an encrypted one.
func SafeErrorf(format string, args ...any) error {
	err := fmt.Errorf(format, args...)
	return distribution.Summarize(err, err.Error())
}

// WithCode attaches a refusal's code as its summary, since the far broker's text may quote a message.
func WithCode(refusal error, code string) error {
	return distribution.Summarize(refusal, "the far broker answered "+code)
}

var aboutAnOutage = regexp.MustCompile(`(?i)\b(full|space|disk|memory|quota|stopp(ed|ing)|shut(ting)? ?down|paused|blocked|unavailable|timed? ?out|` +
	`too many|forced|internal|password is invalid|(invalid|bad) credentials|authentication fail\w+|(account|login|token) (\w+ )?(expired|locked|disabled))\b|` +
	`\blimit\b.*\breached|access to v(irtual )?host|CONNECTION_FORCED|ResourceAllocation|BrokerStopped|IOException`)

// IsOutage reports whether a refusal that has no telling code speaks of the far
// broker's state or of the account, and so is no message's fault.
func IsOutage(words string) bool { return aboutAnOutage.MatchString(words) }
