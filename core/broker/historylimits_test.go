package broker_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/core/broker/brokertest"
	"github.com/sluicemq/sluice/core/bulk"
	"github.com/sluicemq/sluice/core/history"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/pipeline"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/core/step"
)

func TestSixteenTrackedDestinationsFollowOneMessage(t *testing.T) {
	run(t, queues(map[string]policy.Settings{"*": {Track: &twoHours}}), func(t *testing.T, hub *brokertest.Hub) {
		c := guest(t, hub)
		stop := func(n int) message.Destination { return message.Queue(fmt.Sprint("stop", n)) }
		c.send(text(stop(1), "x"))
		for n := 1; n <= 17; n++ {
			c.change(bulk.Change{Action: bulk.Move, In: stop(n), To: stop(n + 1)}, 1, 0)
		}
		for n, want := range map[int]int{16: 1, 17: 0} {
			journeys, err := c.Journeys(t.Context(), history.JourneyQuery{Of: stop(n)})
			must(t, err)
			equal(t, fmt.Sprint("the journeys at stop ", n), len(journeys), want)
		}
	})
}

func TestAJourneyListsSixtyFourSteps(t *testing.T) {
	var chain pipeline.Chain
	for n := range 65 {
		chain = append(chain, &pipeline.Step{Name: fmt.Sprint(n), Step: step.Func(func(_ context.Context, m *message.Message) ([]*message.Message, error) { return step.Pass(m) }), Timeout: time.Second})
	}
	run(t, queues(map[string]policy.Settings{"jobs": {Track: &twoHours, Steps: chain}}), func(t *testing.T, hub *brokertest.Hub) {
		c := guest(t, hub)
		c.send(text(jobs, "x"))
		equal(t, "the journey", c.journey(""), "accepted jobs, "+strings.Repeat("step jobs, ", 64)+"queued jobs")
	})
}
