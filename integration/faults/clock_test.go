//go:build interop

package faults

import (
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/integration/hubtest"
)

const day = 24 * time.Hour

// withOwnClock starts a hub, and returns a function that sets its clock, as a
// distance from the machine's. That returns once the hub's timers have seen the step.
func withOwnClock(t *testing.T, config string) (hub *hubtest.Hub, set func(time.Duration)) {
	t.Helper()
	hub = hubtest.New(t, config)
	hub.Binary = hubtest.Build(t, "./integration/faults/steppedhub")
	hub.Start()
	return hub, func(offset time.Duration) {
		t.Helper()
		hubtest.WriteFile(t, filepath.Join(hub.Dir, "clock"), offset.String())
		hub.AwaitLog(fmt.Sprintf("the clock is off by %s.", offset))
		login(t, hub).sendWith("/queue/tick", "x-delay:1", numbered(0, 16))
		drain(t, hub, "/queue/tick", 1, 16)
	}
}

func (c *client) sendWith(to, headers, body string) {
	c.t.Helper()
	c.send(to+"\n"+headers, body)
}

func listen(t *testing.T, hub *hubtest.Hub, to string) *client {
	t.Helper()
	c := login(t, hub)
	c.subscribe(to, "")
	return c
}

func (c *client) expect(bodies ...string) {
	c.t.Helper()
	for _, want := range bodies {
		if got := c.take(); got != want {
			c.t.Fatalf("got %.40q, want %.40q", got, want)
		}
	}
}

// expectNothing shows that a queue has nothing to deliver, by a message that would come behind it.
func (c *client) expectNothing(sender *client, queue string) {
	c.t.Helper()
	sender.send(queue, "nothing")
	c.expect("nothing")
}

func TestSchedulesAndExpiryFollowTheClock(t *testing.T) {
	t.Parallel()
	hub, set := withOwnClock(t, "queues: {retried: {redelivery_delay: 1h}}")
	sender, worker, mourner := login(t, hub), listen(t, hub, "/queue/jobs"), listen(t, hub, "/queue/dead")
	sender.sendWith("/queue/jobs", "x-delay:3600000", "first")
	sender.sendWith("/queue/jobs", fmt.Sprint("scheduleDate:", time.Now().Add(2*time.Hour).UnixMilli()), "second")
	sender.sendWith("/queue/unread", "expiration:3600000", "perishable")
	sender.send("/queue/retried", "again")
	retrier := listen(t, hub, "/queue/retried")
	hubtest.Contains(t, retrier.ask("NACK\nreceipt:r\nid:"+ackHeader.FindStringSubmatch(retrier.next())[1]+"\n\n\x00"), "RECEIPT")

	set(-day)
	worker.expectNothing(sender, "/queue/jobs")
	mourner.expectNothing(sender, "/queue/dead")
	retrier.expectNothing(sender, "/queue/retried")
	sender.sendWith("/queue/jobs", "x-delay:3600000", "an hour after yesterday")

	set(-time.Hour)
	worker.expect("an hour after yesterday")
	worker.expectNothing(sender, "/queue/jobs")

	set(day)
	worker.expect("first", "second")
	mourner.expect("perishable")
	retrier.expect("again")
}

func TestAScheduleDoesNotMakeUpForAStep(t *testing.T) {
	t.Parallel()
	hub, set := withOwnClock(t, "")
	sender, worker := login(t, hub), listen(t, hub, "/queue/hourly")
	sender.sendWith("/queue/hourly", "AMQ_SCHEDULED_PERIOD:3600000\nAMQ_SCHEDULED_REPEAT:-1", "chime")
	worker.expect("chime")
	set(3650*day + time.Minute)
	worker.expect("chime") // of 87,600 that were missed
	served(t, hub)
	worker.expectNothing(sender, "/queue/hourly")
	peakBelow(t, hub, 200)
}

func TestNoStepOfTheClockEndsATimeOutEarly(t *testing.T) {
	t.Parallel()
	hub, set := withOwnClock(t, "queues: {held: {ack_timeout: 1h}}\nlimits: {transaction_idle: 1h, dedup_window: 1h}")
	conn, err := amqp.Dial(hub.AMQPURL())
	hubtest.Must(t, err)
	defer conn.Close()
	channel, err := conn.Channel()
	hubtest.Must(t, err)
	_, err = channel.QueueDeclare("brief", true, false, false, false, amqp.Table{"x-expires": 3_600_000})
	hubtest.Must(t, err)
	hubtest.Must(t, channel.Tx())
	hubtest.Must(t, channel.Publish("", "brief", false, false, amqp.Publishing{Body: []byte(numbered(0, 16))}))
	_, err = channel.QueueDeclarePassive("brief", true, false, false, false, nil)
	hubtest.Must(t, err)
	sendOnce := func() {
		if refusal := request(t, hub, "guest", "POST /messages?destination=held&dedup_key=k", "once"); refusal != "" {
			t.Fatal(refusal)
		}
	}
	sendOnce()
	sender, worker := login(t, hub), listen(t, hub, "/queue/held")
	held := worker.next()

	for _, offset := range []time.Duration{day, -day} {
		set(offset)
		time.Sleep(1200 * time.Millisecond) // time-outs are looked at once a second
		sendOnce()
		worker.expectNothing(sender, "/queue/held")
	}
	hubtest.Contains(t, worker.ask("ACK\nreceipt:r\nid:"+ackHeader.FindStringSubmatch(held)[1]+"\n\n\x00"), "RECEIPT")
	_, err = channel.QueueDeclarePassive("brief", true, false, false, false, nil)
	hubtest.Must(t, err)
	hubtest.Must(t, channel.TxCommit())
	drain(t, hub, "/queue/brief", 1, 16)
}

func TestTrafficOutlastsStepsOfTheClockAndAKill(t *testing.T) {
	t.Parallel()
	const size = 4 << 10
	hub, set := withOwnClock(t, "limits: {memory: 4MiB}")
	sender, worker := login(t, hub), listen(t, hub, "/queue/live")
	var confirmed atomic.Int64
	var stop atomic.Bool
	var sending sync.WaitGroup
	finish := func() {
		stop.Store(true)
		sending.Wait()
	}
	defer finish()
	sending.Go(func() {
		for n := 0; !stop.Load(); n++ {
			for _, queue := range []string{"/queue/live", "/queue/backlog"} {
				if answer := sender.ask(sendFrame(queue, numbered(n, size))); !strings.HasPrefix(answer, "RECEIPT") {
					t.Errorf("message %d got %q", n, answer)
					return
				}
			}
			confirmed.Add(1)
		}
	})

	taken := 0
	for _, offset := range []time.Duration{time.Hour, -time.Hour, 3650 * day, -3650 * day, day, -day} {
		set(offset)
		served(t, hub)
		for end := int(confirmed.Load()) + 20; taken < end; taken++ {
			worker.expect(numbered(taken, size))
		}
	}
	finish()
	peakBelow(t, hub, 200)

	// The next start finds messages from its own future, and puts new ones behind them.
	hub.Kill()
	hubtest.WriteFile(t, filepath.Join(hub.Dir, "clock"), (-7300 * day).String())
	hub.Start()
	count := int(confirmed.Load())
	login(t, hub).send("/queue/backlog", numbered(count, size))
	drain(t, hub, "/queue/backlog", count+1, size)
}
