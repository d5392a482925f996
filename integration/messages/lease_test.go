package messages

import (
	"testing"

	"github.com/sluicemq/sluice/integration/hubtest"
)

// A stream keeps its receiver alive, so only the messages' own leases run out.
func TestLeasesThatRunOutTogetherDeadLetterOnlyTheMessageToBlame(t *testing.T) {
	u := guestOf(t, "queues: {jobs: {max_deliveries: 1}}")
	u.fill("jobs", 3)
	stream, err := u.request("GET /events?destination=jobs&lease=1s", "")
	hubtest.Must(t, err)
	defer stream.Body.Close()
	u.hub.Await("a dead letter", func() bool { return u.held("dead") > 0 })
	// Its first failure was shared with the others, and its second was its own.
	hubtest.Contains(t, string(u.page("destination=dead").Messages[0].Properties), `"n":0`, "delivered 2 times")
}
