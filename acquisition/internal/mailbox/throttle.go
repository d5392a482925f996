package mailbox

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/sluicemq/sluice/acquisition"
)

// defaultPause is for a server that does not say how long to wait.
const defaultPause = 5 * time.Minute

var (
	// throttled has Microsoft 365's words and Gmail's.
	throttled = regexp.MustCompile(`(?i)request is throttled|\[throttled\]|exceeded command or bandwidth limits`)
	backoff   = regexp.MustCompile(`(?i)backoff time: (\d{1,12}) milliseconds`)
)

// Throttled returns an error that pauses the flow if a server's refusal asks for that, and else nil.
func Throttled(refusal string) error {
	if !throttled.MatchString(refusal) {
		return nil
	}
	pause := defaultPause
	if found := backoff.FindStringSubmatch(refusal); found != nil {
		milliseconds, _ := strconv.ParseInt(found[1], 10, 64) // backoff has counted the digits
		pause = time.Duration(milliseconds) * time.Millisecond
	}
	return acquisition.Defer(fmt.Errorf("the server throttles the account, so the flow waits %v: %.200q", pause.Round(time.Second), strings.TrimSpace(refusal)), pause)
}
