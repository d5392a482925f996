package hubtest

import (
	"encoding/json"
	"slices"
)

// AwaitEmpty waits until a queue, such as /queue/orders, exists and has no message,
// unacknowledged ones included.
func (h *Hub) AwaitEmpty(queue string) {
	h.t.Helper()
	type destination struct {
		Name           string
		Ready, Pending int
	}
	h.Await(queue+" to be empty", func() bool {
		var status struct{ Destinations []destination }
		Must(h.t, json.Unmarshal([]byte(h.CLI("status", "--json")), &status))
		return slices.Contains(status.Destinations, destination{Name: queue})
	})
}

// Receive waits for one message and returns its body.
func (h *Hub) Receive(queue string) string {
	h.t.Helper()
	return h.CLI("receive", queue, "--raw", "--wait", Patience.String())
}
