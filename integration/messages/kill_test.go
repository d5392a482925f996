package messages

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/internal/archive"
)

func TestAKillDuringAMoveOrADeleteLeavesAllOrNothing(t *testing.T) {
	const count, picked = 50_000, 49_990
	for action, keys := range map[string]string{"move": `, "to": "to"`, "delete": ""} {
		t.Run(action, func(t *testing.T) {
			t.Parallel()
			// A kill can miss the middle of the change, which the log then shows.
			for try := 0; ; try++ {
				guest := guestOf(t, "")
				guest.fill("from", count)
				guest.killWhileShrinking("from", count, "POST /messages/"+action, fmt.Sprintf(`{"destination": "from", "selector": "n < %d"%s}`, picked, keys))
				guest.hub.Start()
				wantFrom, wantTo := sequence(0, count), []string(nil)
				if guest.held("from") != count {
					wantFrom = sequence(picked, count)
					if action == "move" {
						wantTo = sequence(0, picked)
					}
				}
				if from, to := guest.bodies("from"), guest.bodies("to"); !slices.Equal(from, wantFrom) || !slices.Equal(to, wantTo) {
					t.Fatalf("the queues have %d and %d messages, want %d and %d in order", len(from), len(to), len(wantFrom), len(wantTo))
				}
				if strings.Contains(guest.hub.Log(), "finishing an interrupted move or delete") {
					t.Logf("kill %d fell inside the change", try+1)
					return
				}
				guest.hub.Kill()
				if try == 30 {
					t.Fatal("no kill fell inside the change")
				}
			}
		})
	}
}

// killWhileShrinking kills the hub once a request has begun to empty a queue.
func (u user) killWhileShrinking(queue string, count int, line, body string) {
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		if response, err := u.request(line, body); err == nil {
			response.Body.Close()
		}
	}()
	u.hub.Await("the queue shrinks", func() bool {
		for range 1000 { // faster than Await polls
			if u.held(queue) < count*2/3 {
				return true
			}
		}
		return false
	})
	u.hub.Kill()
	<-ended
}

func sequence(from, to int) (all []string) {
	for n := from; n < to; n++ {
		all = append(all, fmt.Sprint(n))
	}
	return all
}

func (u user) bodies(queue string) (all []string) {
	if u.held(queue) == 0 {
		return nil
	}
	for entry, err := range archive.Read(strings.NewReader(u.hub.CLI("export", queue)), 100) {
		if err != nil {
			u.t.Fatal(err)
		}
		all = append(all, string(entry.Message.Body))
	}
	return all
}
