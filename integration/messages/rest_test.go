package messages

import (
	"bufio"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/integration/hubtest"
	"github.com/sluicemq/sluice/internal/api"
)

func TestAMessageWhoseAnswerWasLostComesBackToAClientThatGoesOn(t *testing.T) {
	t.Parallel()
	guest := guestOf(t, "")
	for range 2 {
		guest.do(200, "POST /messages?destination=q", "once", "Idempotency-Key", "k")
	}
	receiver := guest.receiver("destination=q&lease=5s")
	hubtest.Contains(t, guest.do(200, receiver+"/fetch?count=9&wait=1m", ""), `"tag":1`)
	hubtest.Contains(t, guest.do(200, receiver+"/fetch?wait=1m", ""), `"tag":2`, `"redelivered":true`)
	hubtest.Contains(t, guest.do(409, receiver+"/ack", `{"tags": [1, 2]}`), "tags [1]")
	if left := guest.held("q"); left != 0 {
		t.Errorf("%d messages are left", left)
	}
}

func TestReleaseCountsAFailureAndRejectDeadLetters(t *testing.T) {
	t.Parallel()
	guest := guestOf(t, "queues: {q: {max_deliveries: 1}}")
	guest.fill("q", 4)
	guest.do(200, guest.receiver("destination=q&name=w&lease=1h")+"/fetch?wait=1m", "")
	// The namesake gets the first message at once, and that was no failure.
	receiver := guest.receiver("destination=q&name=w&lease=1h")
	for n := range 3 {
		hubtest.Contains(t, guest.do(200, receiver+"/fetch?wait=1m", ""), fmt.Sprintf(`"body":"%d"`, n))
	}
	guest.do(204, receiver+"/release", `{"tags": [1]}`)
	guest.do(204, receiver+"/reject?detail=unreadable", `{"tags": [2]}`)
	guest.do(204, receiver+"/release?delay=1h", `{"tags": [3]}`)
	hubtest.Eventually(t, "two dead letters", func() bool { return guest.held("dead") == 2 })
	dead := guest.page("destination=dead")
	hubtest.Contains(t, string(dead.Messages[0].Properties), `"undeliverable"`, `"n":0`)
	hubtest.Contains(t, string(dead.Messages[1].Properties), `"dead_detail":"unreadable"`)
	hubtest.Contains(t, guest.do(200, "GET /messages?destination=q&selector=n=2", ""), `"state":"delayed"`)
}

func TestAStreamKeepsToItsPrefetchAndGivesBackTheRest(t *testing.T) {
	t.Parallel()
	guest := guestOf(t, "")
	guest.fill("q", 3)
	guest.do(403, "GET /events?destination=q", "", "Sec-Fetch-Site", "cross-site")
	response, err := guest.request("GET /events?destination=q&prefetch=1&lease=1h", "")
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	lines := bufio.NewScanner(response.Body)
	next := func() string {
		for lines.Scan() {
			if data, found := strings.CutPrefix(lines.Text(), "data: "); found {
				return data
			}
		}
		return fmt.Sprint("the stream ended: ", lines.Err())
	}
	id := parse[api.Receiver](t, next()).ID
	hubtest.Contains(t, next(), `"tag":1`, `"body":"0"`)
	hubtest.Contains(t, guest.do(200, "GET /messages?destination=q&selector=n=1", ""), `"state":"visible"`)
	guest.do(204, "POST /receivers/"+id+"/ack", `{"tags": [1]}`)
	hubtest.Contains(t, next(), `"tag":2`, `"body":"1"`)
	guest.hub.Stop()
	hubtest.Contains(t, next(), `"status":503`)
	guest.hub.Start()
	if got := guest.bodies("q"); !slices.Equal(got, []string{"1", "2"}) {
		t.Errorf("got %v", got)
	}
}

func TestRESTLinksDoubleAndLoseNothingWhenEitherHubIsKilled(t *testing.T) {
	t.Parallel()
	const count = 6000
	far := guestOf(t, "queues: {there: {}}")
	near := guestOf(t, fmt.Sprintf(`flows:
  push: {from: /queue/out, retry: 50ms, to: {url: "rest+http://guest:guest@%s", destination: there, window: 50}}
  pull: {from: {url: "rest+http://guest:guest@%[1]s", destination: there, prefetch: 50}, to: /queue/back}
`, far.hub.Addr("http")))
	near.fill("out", count)
	for i, victim := range []user{far, near} {
		hubtest.Eventually(t, "some have come back", func() bool { return near.held("back") > (i+1)*count/4 })
		victim.hub.Kill()
		victim.hub.Start()
	}
	hubtest.Eventually(t, "all have come back", func() bool { return near.held("out") == 0 && far.held("there") == 0 })
	if got := near.bodies("back"); !slices.Equal(got, sequence(0, count)) {
		t.Errorf("%d messages came back, want %d in order", len(got), count)
	}
}
