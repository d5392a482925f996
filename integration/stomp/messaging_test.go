package stomp_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/integration/hubtest"
)

// These tests follow docs/messaging.md, with its settings read from a file.

const individually = "ack:client-individual"

func (c *client) send(destination, body string, headers ...string) {
	c.do("SEND", body, append(headers, "destination:"+destination)...)
}

func (c *client) subscribe(destination string, headers ...string) {
	c.do("SUBSCRIBE", "", append(headers, "id:"+destination, "destination:"+destination)...)
}

// messages reads one message for each word.
func (c *client) messages(bodies string, headers ...string) {
	for _, body := range strings.Fields(bodies) {
		c.message(body, headers...)
	}
}

// done fails if a message is on its way.
func (c *client) done() { c.do("DISCONNECT", "") }

func TestPriorityAndGroupOrderSurviveAKill(t *testing.T) {
	t.Parallel()
	hub := hubtest.Start(t, "")
	c := connect(t, hub)
	c.send("ranked", "low", "priority:3")
	c.send("ranked", "plain")
	c.send("ranked", "fleeting", "priority:9", "persistent:false")
	c.send("ranked", "high", "priority:5")
	c.send("grouped", "first", "JMSXGroupID:a", "priority:0")
	c.send("grouped", "second", "JMSXGroupID:a", "priority:9")
	c.subscribe("grouped", individually)
	c.messages("first second")
	hubtest.Must(t, c.err)
	hub.Kill()
	hub.Start()

	c = connect(t, hub)
	c.subscribe("ranked")
	c.messages("high plain low")
	c.subscribe("grouped")
	c.messages("first second", "redelivered:true")
}

func TestDeadLettersSayWhyAndGoWhereTheyAreSent(t *testing.T) {
	t.Parallel()
	hub := hubtest.Start(t, `
queues:
  brief: {ttl: 50ms}
  retried: {max_deliveries: 3, redelivery_delay: 100ms, redelivery_backoff: 2, joram_errors: true}
  slow: {ack_timeout: 100ms, max_deliveries: 1}
  spills: {max_messages: 1, when_full: dead-letter}
  guarded: {dead_letter_on: not_writable}
  own: {dead_letter: /queue/own.dead}
users:
  ops: {password: p, admin: true}
  picky: {password: p, read: "*", max_deliveries: 1, dead_letter: /queue/picky.dead}
anonymous: ops
`)
	c, dead := connect(t, hub), connect(t, hub)
	dead.subscribe("dead")

	c.send("brief", "a", "colour:red")
	dead.message("a", "dead_reason:expired", "dead_from:/queue/brief", "colour:red")
	c.send("any", "b", "expiration:50")
	dead.message("b", "dead_reason:expired", "expiration:")

	c.send("retried", "c")
	start := time.Now()
	c.subscribe("retried", individually)
	for _, count := range []string{"", "2", "3"} {
		c.write("NACK", "", "id:"+c.message("c", "JMSXDeliveryCount:"+count).Get("ack"))
	}
	dead.message("c", "dead_reason:undeliverable", "JMS_JORAM_ERRORCOUNT:1", "JMS_JORAM_ERRORCODE_1:2")
	if took := time.Since(start); took < 300*time.Millisecond {
		t.Errorf("delays of 100 and 200 ms took %v", took)
	}

	c.send("slow", "d")
	c.subscribe("slow", individually)
	late := c.message("d").Get("ack")
	dead.message("d", "dead_reason:undeliverable", "dead_from:/queue/slow")
	c.do("ACK", "", "id:"+late)

	c.send("spills", "stays")
	c.send("spills", "e")
	dead.message("e", "dead_reason:full")

	for _, queue := range []string{"guarded", "any"} {
		picky := connect(t, hub, "login:picky", "passcode:p")
		picky.write("SEND", queue, "destination:"+queue)
		picky.read("ERROR")
	}

	c.send("mine", "f")
	c.send("own", "g")
	picky := connect(t, hub, "login:picky", "passcode:p")
	picky.subscribe("mine", individually)
	picky.message("f")
	picky.subscribe("own", individually)
	picky.write("NACK", "", "id:"+picky.message("g").Get("ack"), "requeue:false")
	picky.done()
	c.subscribe("own.dead")
	c.message("g", "dead_reason:rejected")
	c.subscribe("picky.dead")
	c.message("guarded", "dead_reason:not_writable", "JMSXUserID:picky")
	c.message("f", "dead_reason:undeliverable")
	c.done()
	dead.done()
}

func TestQueueLimits(t *testing.T) {
	t.Parallel()
	hub := hubtest.Start(t, `
queues:
  "ring*": {max_messages: 2, when_full: drop-oldest}
  ring.big: {max_messages: 3}
  small: {max_bytes: 10B}
`)
	c := connect(t, hub)
	for _, body := range strings.Fields("1 2 3 4") {
		c.send("ring", body)
		c.send("ring.big", body)
	}
	c.subscribe("ring")
	c.messages("3 4")
	c.subscribe("ring.big")
	c.messages("2 3 4")
	c.subscribe("dead")
	c.send("small", "123456")
	c.write("SEND", "123456", "destination:small")
	c.read("ERROR", "message:/queue/small is full: 1 messages of 6 B are waiting")
}

func TestDispatchSettings(t *testing.T) {
	t.Parallel()
	hub := hubtest.Start(t, `
defaults: {dispatch: ordered}
queues:
  turns: {dispatch: round-robin}
  local: {dispatch: local-first}
  single: {dispatch: round-robin, single_active_consumer: true}
  units: {dispatch: round-robin, unit_of_order: true}
`)
	sender := connect(t, hub)
	for queue, shares := range map[string][2]string{
		"turns": {"1 3", "2 4"}, "local": {"1 3", "2 4"}, "unnamed": {"1 2 3", "4"}, "single": {"1 2 3", ""},
	} {
		consumers := []*client{connect(t, hub), connect(t, hub)}
		for _, c := range consumers {
			c.subscribe(queue, individually, "prefetch-count:3")
		}
		for _, body := range strings.Fields("1 2 3 4") {
			sender.send(queue, body)
		}
		for i, c := range consumers {
			c.messages(shares[i])
		}
		if queue == "single" {
			consumers[0].done()
			consumers[1].messages("1 2 3", "redelivered:true")
		}
	}

	one, other := connect(t, hub), connect(t, hub)
	one.subscribe("units", individually)
	other.subscribe("units", individually)
	for _, body := range strings.Fields("a1 a2 b1") {
		sender.send("units", body, "JMSXGroupID:"+body[:1])
	}
	held := one.message("a1").Get("ack")
	other.message("b1")
	one.send("elsewhere", "the receipt comes before any second message")
	one.write("ACK", "", "id:"+held)
	one.message("a2")
	other.done()
}

func TestATopicsParentAndSettings(t *testing.T) {
	t.Parallel()
	hub := hubtest.Start(t, `
topics:
  alerts: {max_messages: 2, when_full: drop-oldest}
  "alerts.disk*": {parent: /topic/alerts}
  full: {parent: /topic/alerts.disk}
`)
	const durable = "durable-subscription-name:pager"
	c := connect(t, hub)
	c.subscribe("/topic/alerts", durable)
	c.done()
	c = connect(t, hub)
	for _, topic := range strings.Fields("alerts alerts.disk full alerts.cpu") {
		c.send("/topic/"+topic, topic)
	}
	c.subscribe("/subscription/pager")
	c.message("alerts.disk", "destination:/topic/alerts.disk")
	c.message("full", "destination:/topic/full")
	c.done()
}

func TestARepeatingMessage(t *testing.T) {
	t.Parallel()
	c := connect(t, hubtest.Start(t, ""))
	c.send("ticks", "tick", "AMQ_SCHEDULED_DELAY:20", "AMQ_SCHEDULED_PERIOD:20", "AMQ_SCHEDULED_REPEAT:2")
	c.subscribe("ticks")
	c.messages("tick tick tick")
	c.do("SUBSCRIBE", "", "id:b", "destination:ticks", "browser:true")
	c.message("", "browser:end")
}

func TestAtTheDiskLimitSendersWaitForConsumers(t *testing.T) {
	t.Parallel()
	hub := hubtest.Start(t, "limits: {disk: 8MiB, memory: 1MiB}")
	body := func(n int) string { return fmt.Sprint(n, strings.Repeat(".", 64<<10)) }
	try := func(n int) error {
		c := connect(t, hub)
		c.send("bulk", body(n))
		defer func() { c.err = nil }()
		_ = c.conn.Close()
		return c.err
	}
	// Twice, since the second filling finds what the first left behind.
	for _, least := range []int{100, 0} {
		sent := 0
		var refusal error
		for ; sent < 200; sent++ {
			refusal = try(sent)
			if refusal != nil {
				break
			}
		}
		if refusal == nil || !strings.Contains(refusal.Error(), "limits.disk") || sent < least {
			t.Fatalf("after %d messages of 64 KiB: %v", sent, refusal)
		}
		c := connect(t, hub)
		c.subscribe("bulk", individually)
		for n := range sent {
			c.write("ACK", "", "id:"+c.message(body(n)).Get("ack"))
		}
		c.done()
		hubtest.Must(t, c.err)
		hub.Await("room", func() bool { return try(0) == nil })
		hub.CLI("receive", "bulk", "--count", "1")
	}
}
