package stomp

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/policy"
)

// filled returns a rig whose queue q holds the bodies, and a client.
func filled(t *testing.T, bodies ...string) (*rig, *peer) {
	t.Helper()
	r := newRig(t, policy.Config{})
	p := r.connect()
	for _, body := range bodies {
		p.send("/queue/q", body)
	}
	return r, p
}

func TestBodiesOfEverySizeArriveWhole(t *testing.T) {
	_, p := filled(t)
	var bodies []string
	for _, size := range []int{0, 1, 2040, largeBody, largeBody + 1, 5, 200_000, 3 << 20, 7} {
		body := strings.Repeat("\x00\n\xff\\", size)[:size]
		p.send("q", body, fmt.Sprint("content-length:", size))
		bodies = append(bodies, body)
	}
	p.do("SUBSCRIBE", "id:0", "destination:q")
	for _, body := range bodies {
		p.message(body, "destination:/queue/q", "subscription:0", "receipt", "redelivered")
	}
}

func TestPipelinedSendsKeepTheirOrderAndReceipts(t *testing.T) {
	const count = 5000
	r, p := filled(t)
	consumer := r.connect()
	consumer.do("SUBSCRIBE", "id:0", "destination:q", "ack:client-individual", "prefetch-count:100")
	var frames strings.Builder
	for i := range count {
		fmt.Fprintf(&frames, "SEND\ndestination:q\nn:%d\nreceipt:%[1]d\n\n%[1]d\x00", i)
	}
	p.raw(frames.String())
	for i := range count {
		p.expect("RECEIPT", fmt.Sprint("receipt-id:", i))
		consumer.frame("ACK", consumer.message(fmt.Sprint(i), fmt.Sprint("n:", i)))
	}
	consumer.disconnect()
	r.holds("q")
}

func TestAcknowledgementModes(t *testing.T) {
	for mode, left := range map[string][]string{"auto": {}, "client": {"c"}, "client-individual": {"a", "c"}} {
		r, p := filled(t, "a", "b", "c")
		p.do("SUBSCRIBE", "id:0", "destination:q", "ack:"+mode)
		ids := []string{p.message("a"), p.message("b"), p.message("c")}
		p.frame("ACK", "message-"+ids[1])
		p.disconnect()
		r.holds("q", left...)
	}
}

func TestNackRedeliversUnlessToldNotTo(t *testing.T) {
	r, p := filled(t, "a")
	p.do("SUBSCRIBE", "id:0", "destination:q", "ack:client-individual")
	p.frame("NACK", p.message("a"))
	p.do("NACK", p.message("a", "redelivered:true", "JMSXDeliveryCount:2"), "requeue:false")
	r.holds("q")
	p.do("SUBSCRIBE", "id:1", "destination:/queue/dead")
	p.message("a", "dead_reason:rejected", "dead_from:/queue/q")
}

// STOMP 1.2, "NACK": in client mode it covers all that was sent before.
func TestNackIsCumulativeInClientMode(t *testing.T) {
	_, p := filled(t, "a", "b", "c")
	p.do("SUBSCRIBE", "id:0", "destination:q", "ack:client")
	ids := []string{p.message("a"), p.message("b"), p.message("c")}
	p.frame("NACK", ids[1])
	p.message("a", "redelivered:true")
	p.message("b", "redelivered:true")
	p.disconnect()
}

func TestPrefetchInEachDialectAndByDefault(t *testing.T) {
	for _, header := range []string{"prefetch-count:1", "activemq.prefetchSize:1", "left:out"} {
		r := newRig(t, policy.Config{})
		if header == "left:out" {
			r.server.Settings.Prefetch = 1
		}
		p := r.connect()
		p.send("q", "a")
		p.send("q", "b")
		p.do("SUBSCRIBE", "id:0", "destination:q", "ack:client", header)
		id := p.message("a")
		r.holds("q", "b")
		p.frame("ACK", id)
		p.message("b")
	}
}

func TestUnsubscribeFollowsTheDialect(t *testing.T) {
	r, p := filled(t, "a")
	p.do("SUBSCRIBE", "id:0", "destination:q", "ack:client")
	id := p.message("a")
	p.do("UNSUBSCRIBE", "id:0")
	p.frame("ACK", id)
	r.holds("q", "a")

	p.do("SUBSCRIBE", "id:0", "destination:q", "ack:client", "prefetch-count:5")
	id = p.message("a", "redelivered:true")
	p.do("UNSUBSCRIBE", "id:0")
	r.holds("q")
	p.do("ACK", id)
	p.disconnect()
	r.holds("q")
}

func TestTransactions(t *testing.T) {
	r, p := filled(t, "in")
	p.do("SUBSCRIBE", "id:0", "destination:q", "ack:client")
	id := p.message("in")
	for _, end := range []string{"ABORT", "COMMIT"} {
		p.do("BEGIN", "transaction:t")
		p.send("out", end, "transaction:t")
		p.do("ACK", id, "transaction:t")
		r.holds("out")
		p.do(end, "transaction:t")
	}
	p.do("BEGIN", "transaction:t")
	p.send("out", "left open", "transaction:t")
	p.disconnect()
	r.holds("q")
	r.holds("out", "COMMIT")
}

func TestVersion10NeedsNoIDAndEscapesNothing(t *testing.T) {
	r, p := filled(t)
	p.send("q", "a", `url:http\c//x\\y`, "empty:", `lines:1\nack\c9`)
	old := r.connect("accept-version:1.0")
	old.do("SUBSCRIBE", "destination: /queue/q", "ack: client")
	old.frame("NACK", "message-"+old.message("a", `url:http://x\y`, "empty", "lines:1 ack:9", "subscription"))
	old.do("ACK", "message-"+old.message("a"))
	old.do("UNSUBSCRIBE", "destination:/queue/q")
	old.send("q", "b", `path:C:\new`)
	p.do("SUBSCRIBE", "id:0", "destination:q")
	p.message("b", `path:C:\new`)
}

func TestSelectorsPriorityExpiryAndDelay(t *testing.T) {
	r, p := filled(t)
	p.send("q", "light", "weight:9", "browser:end")
	p.send("q", "expired", "weight:10", "expires:1")
	p.send("q", "low", "weight:10", "priority:1")
	p.send("q", "high", "weight:100", "priority:9")
	start := time.Now()
	p.do("SUBSCRIBE", "id:0", "destination:q", "selector:weight > 9")
	p.message("high", "priority:9")
	p.message("low")
	for _, header := range []string{"x-delay:50", "AMQ_SCHEDULED_DELAY:50"} {
		p.raw(frameText("SEND", "late", []string{"destination:q", "weight:10", header}))
		p.message("late")
	}
	if took := time.Since(start); took < 100*time.Millisecond {
		t.Errorf("two delays of 50ms took %v", took)
	}
	r.holds("q", "light")
}

func TestADedupKeyMakesARepeatHarmless(t *testing.T) {
	r, p := filled(t)
	p.send("q", "once", "dedup-key:k")
	p.send("q", "twice", "dedup-key:k")
	r.holds("q", "once")
}

func TestAFullQueueRefusesTheSender(t *testing.T) {
	r := newRig(t, policy.Config{Defaults: policy.Settings{MaxMessages: new(int64(1))}})
	p := r.connect()
	p.send("q", "a")
	p.frame("SEND", "destination:q", "receipt:2")
	p.refused("is full", "receipt-id:2")
}

func TestWhichConsumerIsPreferred(t *testing.T) {
	for _, header := range []string{"activemq.exclusive:true", "activemq.priority:5", "x-priority:5"} {
		r, p := filled(t)
		other, preferred := r.connect(), r.connect()
		other.do("SUBSCRIBE", "id:0", "destination:q")
		preferred.do("SUBSCRIBE", "id:0", "destination:q", header)
		for _, body := range []string{"a", "b", "c"} {
			p.send("q", body)
			preferred.message(body)
		}
		preferred.disconnect()
		p.send("q", "d")
		other.message("d")
	}
	r, p := filled(t)
	r.connect().do("SUBSCRIBE", "id:0", "destination:q", "exclusive:true")
	p.frame("SUBSCRIBE", "id:0", "destination:q")
	p.refused("exclusive")
}

func TestTopicsWildcardsAndNoLocal(t *testing.T) {
	r, p := filled(t)
	var subscribers []*peer
	for _, topic := range []string{"/topic/a.b.c", "/topic/a.*.c", "/topic/a.>", "/topic/#", "/exchange/amq.topic/a.#"} {
		subscribers = append(subscribers, r.connect())
		subscribers[len(subscribers)-1].do("SUBSCRIBE", "id:0", "destination:"+topic)
	}
	p.do("SUBSCRIBE", "id:0", "destination:/topic/a.b.c", "activemq.noLocal:true")
	p.send("/topic/a.b.c", "own")
	r.connect().send("/topic/a.b.c", "foreign")
	p.message("foreign")
	for _, each := range subscribers {
		each.message("own", "destination:/topic/a.b.c")
	}
}

func TestRabbitMQDestinations(t *testing.T) {
	r, p := filled(t)
	consumer := r.connect()
	consumer.do("SUBSCRIBE", "id:0", "destination:/exchange/amq.direct/a%2Fb")
	p.send("/exchange/amq.direct/other", "unrouted")
	p.send("/exchange/amq.direct/a%2Fb", "routed")
	consumer.message("routed", "destination:/exchange/amq.direct/a/b")
	p.send("/queue/x/y", "a")
	p.send("/amq/queue/x%2Fy", "b")
	p.send("/reply-queue/x/y", "c")
	r.holds("/amq/queue/x%2Fy", "a", "b", "c")
}

func TestACompositeSendReachesAllOrNone(t *testing.T) {
	r := newRig(t, policy.Config{Hosts: map[string]policy.HostConfig{"/": {Queues: map[string]policy.Settings{"b": {MaxMessages: new(int64(1))}}}}})
	p, listener := r.connect(), r.connect()
	listener.do("SUBSCRIBE", "id:0", "destination:/topic/t")
	p.do("BEGIN", "transaction:t")
	p.send("/queue/a,/queue/b", "aborted", "transaction:t")
	p.do("ABORT", "transaction:t")
	p.send("/queue/a, /queue/b,/topic/t", "all")
	listener.message("all", "destination:/topic/t")
	p.frame("SEND", "destination:/queue/a,/queue/b")
	p.refused("/queue/b is full")
	r.holds("a", "all")
	r.holds("b", "all")
}

func TestOnlyAReplyToAGoneCallerIsDropped(t *testing.T) {
	r := newRig(t, policy.Config{})
	for _, gone := range []string{"amq.gen-x", "amq.rabbitmq.reply-to.x", "sluice.temp.x", "/topic/sluice.temp.x"} {
		r.connect().send(gone, "late")
	}
	for name, cause := range map[string]string{"amq.orders": "cannot be created", "sluice.orders": "cannot be created", "/topic/sluice.orders": "reserved"} {
		p := r.connect()
		p.frame("SEND", "destination:"+name)
		p.refused(cause)
	}
}

func TestDurableSubscriptions(t *testing.T) {
	long := strings.Repeat("n", 300)
	for name, c := range map[string]struct {
		subscribe, remove []string
		attached          bool
	}{
		"ActiveMQ":    {[]string{"activemq.subscriptionName:s"}, []string{"id:unknown", "activemq.subscriptionName:s"}, false},
		"Artemis":     {[]string{"durable-subscription-name:s"}, []string{"id:0", "durable-subscription-name:s"}, true},
		"a long name": {[]string{"activemq.subscriptionName:" + long}, []string{"activemq.subscriptionName:" + long}, true},
		"RabbitMQ":    {[]string{"durable:true", "auto-delete:false"}, []string{"id:0", "durable:true", "auto-delete:false"}, true},
		"older":       {[]string{"persistent:true"}, []string{"id:0", "destination:/topic/t", "persistent:true"}, false},
	} {
		t.Run(name, func(t *testing.T) {
			r, sender := filled(t)
			subscribe := append(c.subscribe, "id:0", "destination:/topic/t")
			p := r.connect("client-id:app")
			p.do("SUBSCRIBE", subscribe...)
			p.do("UNSUBSCRIBE", "id:0")
			p.disconnect()
			sender.send("/topic/t", "kept")

			p = r.connect("client-id:app")
			p.do("SUBSCRIBE", subscribe...)
			p.message("kept")
			if !c.attached {
				p.do("UNSUBSCRIBE", "id:0")
			}
			p.do("UNSUBSCRIBE", c.remove...)
			sender.send("/topic/t", "missed")
			p.do("SUBSCRIBE", subscribe...)
			sender.send("/topic/t", "new")
			p.message("new")
		})
	}
}

func TestClientIDsKeepEqualNamesApart(t *testing.T) {
	r, sender := filled(t)
	first, second := r.connect("client-id:a:b"), r.connect("client-id:a")
	first.do("SUBSCRIBE", "id:0", "destination:/topic/t", "activemq.subscriptionName:c")
	second.do("SUBSCRIBE", "id:0", "destination:/topic/t", `activemq.subscriptionName:b\cc`)
	sender.send("/topic/t", "both")
	first.message("both")
	second.message("both")
}

func TestSharedSubscriptionsSplitTheMessages(t *testing.T) {
	for _, headers := range [][]string{{"x-queue-name:pool"}, {"durable:true", "auto-delete:false"}, {"durable-subscription-name:pool"}} {
		r, sender := filled(t)
		for _, body := range []string{"a", "b"} {
			p := r.connect()
			p.do("SUBSCRIBE", append(headers, "id:0", "destination:/topic/t", "ack:client", "prefetch-count:1")...)
			if body == "a" {
				sender.send("/topic/t", "a")
				sender.send("/topic/t", "b")
			}
			p.message(body)
		}
	}
}

func TestRequestAndReply(t *testing.T) {
	for _, c := range []struct{ replyTo, subscription string }{
		{"/temp-queue/r", "/temp-queue/r"}, {"/temp-queue/r", "own"}, {"/temp-topic/r", "own"},
	} {
		r, server := filled(t)
		server.do("SUBSCRIBE", "id:0", "destination:q")
		for _, caller := range []*peer{r.connect(), r.connect()} {
			if c.subscription == "own" {
				caller.do("SUBSCRIBE", "id:own", "destination:"+c.replyTo)
			}
			for _, body := range []string{"first", "second"} {
				caller.send("q", "ping", "reply-to:"+c.replyTo)
				server.send(server.expect("MESSAGE").Get("reply-to"), body)
				caller.message(body, "subscription:"+c.subscription, "destination:"+c.replyTo)
			}
		}
	}
}

func TestAReplyQueueIsPrivateAndEndsWithItsConnection(t *testing.T) {
	r, caller := filled(t)
	caller.send("q", "ping", "reply-to:/temp-queue/r")
	caller.do("SUBSCRIBE", "id:late", "destination:/temp-queue/r")
	address := r.Receive(message.Queue("q"), 1)[0].ReplyTo
	server, thief := r.connect(), r.connect()
	thief.frame("SUBSCRIBE", "id:0", "destination:"+address)
	thief.refused("another connection's")
	for _, body := range []string{"a", "b"} {
		server.send(address, body)
		caller.message(body, "subscription:late")
	}
	caller.disconnect()
	server.send(address, "too late")
	if status := r.Destination(message.Queue(address)); status.Destination != (message.Destination{}) {
		t.Errorf("the queue is still there: %+v", status)
	}
}
