package broker_test

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/broker/brokertest"
	"github.com/sluicemq/sluice/core/declare"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/core/vhosts"
)

// unlockForSteps runs test on a hub whose clock step moves. The hub has time to notice.
func withSteps(t *testing.T, config policy.Config, test func(t *testing.T, hub *brokertest.Hub, step func(time.Duration))) {
	synctest.Test(t, func(t *testing.T) {
		var offset atomic.Int64
		hub := brokertest.New(t, config, func(o *vhosts.Options) {
			o.Now = func() time.Time { return time.Now().Round(0).Add(time.Duration(offset.Load())) }
		})
		test(t, hub, func(by time.Duration) {
			offset.Add(int64(by))
			time.Sleep(2 * time.Second)
		})
	})
}

func TestTimeOutsIgnoreAStepOfTheClock(t *testing.T) {
	for _, by := range []time.Duration{24 * time.Hour, -24 * time.Hour} {
		config := queues(map[string]policy.Settings{"jobs": {AckTimeout: new(time.Minute)}})
		withSteps(t, config, func(t *testing.T, hub *brokertest.Hub, step func(time.Duration)) {
			c, worker := guest(t, hub), guest(t, hub).from(jobs)
			once := func() *message.Message {
				return &message.Message{Destination: jobs, Body: []byte("once"), DedupKey: "k"}
			}
			c.declare("brief", number("x-expires", 60_000))
			c.send(once())
			worker.expect("once")
			kept, forgotten := c.Begin(), c.Begin()
			for _, tx := range []*broker.Tx{kept, forgotten} {
				_, err := tx.Send(text(results, "in a transaction"))
				must(t, err)
			}

			step(by)
			c.send(once())
			worker.expect()
			must(t, kept.Commit())
			_, err := c.DeclareQueue(declare.QueueSpec{Name: "brief", Passive: true})
			must(t, err)

			time.Sleep(time.Minute)
			worker.answer(broker.Ack, worker.expect("once")...)
			time.Sleep(10 * time.Minute)
			if forgotten.Commit() == nil {
				t.Error("an idle transaction was not rolled back")
			}
			c.send(once())
			worker.expect("once")
		})
	}
}

func TestSchedulesAndExpiryFollowAStepOfTheClock(t *testing.T) {
	withSteps(t, policy.Config{}, func(t *testing.T, hub *brokertest.Hub, step func(time.Duration)) {
		c, worker := guest(t, hub), guest(t, hub).from(jobs)
		later, perishable := text(jobs, "later"), text(results, "perishable")
		later.DeliverAt, perishable.Expires = time.Now().Add(time.Hour), time.Now().Add(time.Hour)
		c.send(later, perishable)
		mourner := guest(t, hub).from(dead)

		step(-24 * time.Hour)
		time.Sleep(2 * time.Hour)
		c.send(text(jobs, "at once"))
		worker.expect("at once")
		mourner.expect()

		step(48 * time.Hour)
		worker.expect("later")
		mourner.expect("perishable")
	})
}
