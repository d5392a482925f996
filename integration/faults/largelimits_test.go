//go:build interop

package faults

import (
	"fmt"
	"strings"
	"testing"
)

// These have the tag only because each takes a second or so to reach.
func TestEachLargeLimitIsReachedAndThenRefused(t *testing.T) {
	t.Parallel()
	p := startLimited(t)
	reach(t, []limit{
		{"temporary destinations", 100_000, "100000", p.repeated("SEND\ndestination:/topic/a\nreply-to:/temp-topic/%d\n\n\x00")},
		{"replacements", 100_000, "100000", only("may have", p.rest(func(n int) (string, string) {
			return "POST /messages/import?destination=idle&replace_only=true", strings.ReplaceAll(series(n, `{"id":"1%d"}`), ",", "\n")
		}))},
		{"parts of one message", 100_000, "100000", p.stomp(func(n int) string { return sendFrame("/topic/json", "["+series(n, "%d")+"]") })},
		{"template loops", 1_000_000, "1000000", func(t *testing.T, n int) string {
			return request(t, p.hub, "guest", "PUT /queues/looped", fmt.Sprintf(`steps: [{timeout: 2m, transform: {template: "{{range %d}}{{end}}done"}}]`, n)) +
				request(t, p.hub, "guest", "POST /messages?destination=looped", "")
		}},
	})
	served(t, p.hub)
}

// only keeps the refusals that have a text, for a request that is refused for another cause at the limit.
func only(text string, try attempt) attempt {
	return func(t *testing.T, n int) string {
		if refusal := try(t, n); strings.Contains(refusal, text) {
			return refusal
		}
		return ""
	}
}
