package stomp_test

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/integration/hubtest"
)

// Each of these cases holds on the broker whose dialect it uses, too: see peers_test.go.
type dialectCases map[string]func(*testing.T, server)

func (cases dialectCases) run(t *testing.T, s server) {
	for name, each := range cases {
		t.Run(name, func(t *testing.T) { each(t, s) })
	}
}

func TestWhatProgramsForRabbitMQAndActiveMQAskFor(t *testing.T) {
	t.Parallel()
	hub := hubtest.Start(t, "")
	rabbitMQCases.run(t, hub)
	activeMQCases.run(t, hub)
}

func guest(t *testing.T, s server, headers ...string) *client {
	t.Helper()
	return connect(t, s, append(headers, "login:guest", "passcode:guest", "host:/")...)
}

func subscriber(t *testing.T, s server, destination string, headers ...string) *client {
	t.Helper()
	c := guest(t, s)
	c.do("SUBSCRIBE", "", append(headers, "id:0", "destination:"+destination)...)
	hubtest.Must(t, c.err)
	return c
}

// hasty is subscriber with no receipt, after which ActiveMQ is slow to start on the backlogs of several queues.
func hasty(t *testing.T, s server, destination string) *client {
	t.Helper()
	c := guest(t, s)
	c.write("SUBSCRIBE", "", "id:0", "destination:"+destination)
	return c
}

func send(t *testing.T, s server, destination, body string, headers ...string) {
	t.Helper()
	c := guest(t, s)
	c.do("SEND", body, append(headers, "destination:"+destination, "persistent:true")...)
	c.do("DISCONNECT", "")
	hubtest.Must(t, c.err)
}

// unordered reads as many messages as there are bodies.
func (c *client) unordered(t *testing.T, bodies ...string) {
	t.Helper()
	var got []string
	for range bodies {
		got = append(got, string(c.read("MESSAGE").Body))
	}
	slices.Sort(got)
	if !slices.Equal(got, slices.Sorted(slices.Values(bodies))) {
		t.Fatalf("got %q and the error %v, want %q", got, c.err, bodies)
	}
}

// waiting returns how many messages a queue has ready, or -1 if there is no such queue.
func waiting(t *testing.T, s server, queue string) int {
	t.Helper()
	conn, err := amqp.Dial(s.AMQPURL())
	hubtest.Must(t, err)
	defer conn.Close()
	ch, err := conn.Channel()
	hubtest.Must(t, err)
	q, err := ch.QueueDeclarePassive(queue, false, false, false, false, nil)
	if refusal, ok := err.(*amqp.Error); ok && refusal.Code == amqp.NotFound {
		return -1
	}
	return q.Messages
}

func awaitWaiting(t *testing.T, s server, queue string, want int) {
	t.Helper()
	hubtest.Eventually(t, "the count of "+queue, func() bool { return waiting(t, s, queue) == want })
}

func declare(t *testing.T, s server, queue string, arguments amqp.Table) {
	t.Helper()
	_, err := channel(t, s).QueueDeclare(queue, true, false, false, false, arguments)
	hubtest.Must(t, err)
}

func kept(queue string, more ...string) []string {
	return append(more, "x-queue-name:"+queue, "durable:true", "auto-delete:false", "exclusive:false")
}

var rabbitMQCases = dialectCases{
	"x-queue-name reads the queue that AMQP has": func(t *testing.T, s server) {
		declare(t, s, "audit", nil)
		send(t, s, "/queue/audit", "backlog")
		c := subscriber(t, s, "/exchange/amq.direct/k", kept("audit")...)
		c.message("backlog")
		c.do("DISCONNECT", "")
		send(t, s, "/exchange/amq.direct/k", "routed")
		hubtest.Contains(t, string(consume(t, channel(t, s), "audit")().Body), "routed")
	},
	"another topic adds a binding and keeps the backlog": func(t *testing.T, s server) {
		subscriber(t, s, "/topic/first", kept("both")...).do("DISCONNECT", "")
		send(t, s, "/topic/first", "backlog")
		c := subscriber(t, s, "/topic/second", kept("both", "selector:n IS NULL")...)
		send(t, s, "/topic/second", "2")
		send(t, s, "/topic/first", "1")
		c.message("backlog")
		c.message("2", "destination:/topic/second")
		c.message("1", "destination:/topic/first")
		declare(t, s, "both", nil)
	},
	"a named queue is auto-delete unless it says otherwise": func(t *testing.T, s server) {
		subscriber(t, s, "/topic/t", "x-queue-name:brief").do("DISCONNECT", "")
		awaitWaiting(t, s, "brief", -1)
		subscriber(t, s, "/topic/t", "x-queue-name:lasting", "auto-delete:false").do("DISCONNECT", "")
		send(t, s, "/topic/t", "a")
		awaitWaiting(t, s, "lasting", 1)
	},
	"only an UNSUBSCRIBE from a topic that names the queue deletes it": func(t *testing.T, s server) {
		subscriber(t, s, "/topic/u", kept("stays")...).do("UNSUBSCRIBE", "", "id:0", "durable:true", "auto-delete:false")
		subscriber(t, s, "/exchange/amq.direct/u", kept("stays")...).do("UNSUBSCRIBE", "", kept("stays", "id:0")...)
		send(t, s, "/topic/u", "a")
		awaitWaiting(t, s, "stays", 1)
		subscriber(t, s, "/topic/v", kept("goes")...).do("UNSUBSCRIBE", "", "id:0", "durable:true", "x-queue-name:goes")
		awaitWaiting(t, s, "goes", -1)
	},
	"durable:true alone removes a durable subscription": func(t *testing.T, s server) {
		subscriber(t, s, "/topic/w", "durable:true", "auto-delete:false").do("UNSUBSCRIBE", "", "id:0", "durable:true")
		send(t, s, "/topic/w", "missed")
		c := subscriber(t, s, "/topic/w", "durable:true", "auto-delete:false")
		send(t, s, "/topic/w", "new")
		c.message("new")
	},
	"a SEND's arguments make a delay queue": func(t *testing.T, s server) {
		c := subscriber(t, s, "/queue/work")
		send(t, s, "/queue/delay", "late", "x-message-ttl:20", "x-dead-letter-exchange:", "x-dead-letter-routing-key:work")
		c.message("late", "x-first-death-reason:expired")
		declare(t, s, "delay", amqp.Table{"x-message-ttl": 20, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "work"})
	},
	"a SUBSCRIBE's arguments hold for its queue": func(t *testing.T, s server) {
		for destination, headers := range map[string][]string{
			"/queue/newest":  {"x-max-length:1"},
			"/topic/newest":  {"x-max-length:1", "durable:true", "auto-delete:false"},
			"/topic/newest2": kept("newest2", "x-max-length:1"),
		} {
			subscriber(t, s, destination, headers...).do("DISCONNECT", "")
			send(t, s, destination, "old", "x-max-length:1")
			send(t, s, destination, "new", "x-max-length:1")
			subscriber(t, s, destination, headers...).message("new")
		}
		subscriber(t, s, "/queue/quorum", "x-queue-type:quorum")
		declare(t, s, "quorum", amqp.Table{"x-queue-type": "quorum"})
	},
	"flags end a queue with its client": func(t *testing.T, s server) {
		for _, header := range []string{"auto-delete:true", "exclusive:true", "durable:false"} {
			subscriber(t, s, "/queue/flagged", header).do("DISCONNECT", "")
			awaitWaiting(t, s, "flagged", -1)
		}
	},
	"a stream is declared, filtered and read from an offset": func(t *testing.T, s server) {
		stream := []string{"x-queue-type:stream", "x-max-age:1D", "durable:true", "auto-delete:false"}
		reader := []string{"ack:client", "prefetch-count:10"}
		live := subscriber(t, s, "/queue/ledger", slices.Concat(stream, reader)...)
		send(t, s, "/amq/queue/ledger", "a", "x-stream-filter-value:eu")
		send(t, s, "/amq/queue/ledger", "b", "x-stream-filter-value:us")
		send(t, s, "/amq/queue/ledger", "c")
		live.message("a", "x-stream-offset:0", "x-stream-filter-value:eu")
		hubtest.Must(t, live.err)
		for headers, offsets := range map[string][]int{
			"x-stream-offset:first": {0, 1, 2}, "x-stream-offset:last": {2}, "x-stream-offset:offset=1": {1, 2}, "x-stream-offset:timestamp=1000000000": {0, 1, 2},
			"x-stream-offset:first x-stream-filter:asia,us x-stream-match-unfiltered:true": {1, 2},
		} {
			c := subscriber(t, s, "/amq/queue/ledger", append(strings.Fields(headers), reader...)...)
			for _, offset := range offsets {
				c.message("abc"[offset:offset+1], "x-stream-offset:"+strconv.Itoa(offset))
			}
			hubtest.Must(t, c.err)
		}
	},
	"a subscriber to a topic names a stream to collect it": func(t *testing.T, s server) {
		headers := []string{"x-queue-name:quotes", "x-queue-type:stream", "durable:true", "auto-delete:false", "ack:client", "prefetch-count:10", "x-stream-offset:first"}
		subscriber(t, s, "/topic/quotes.*", headers...).do("DISCONNECT", "")
		send(t, s, "/topic/quotes.eu", "a")
		for range 2 {
			c := subscriber(t, s, "/topic/quotes.*", headers...)
			c.message("a", "x-stream-offset:0")
			hubtest.Must(t, c.err)
		}
	},
	"what contradicts the queue, or is for a stream, is refused": func(t *testing.T, s server) {
		declare(t, s, "plain", nil)
		for header, queue := range map[string]string{
			"x-max-length:5": "plain", "auto-delete:true": "plain", "x-message-ttl:soon": "new", "x-max-age:1D": "new", "x-stream-filter:a": "plain",
		} {
			c := guest(t, s)
			c.write("SUBSCRIBE", "", "id:0", "destination:/queue/"+queue, header)
			c.read("ERROR")
		}
	},
}

var activeMQCases = dialectCases{
	"a virtual topic feeds each consumer queue": func(t *testing.T, s server) {
		send(t, s, "/topic/VirtualTopic.Orders", "before any")
		for _, queue := range []string{"A.VirtualTopic.Orders", "B.VirtualTopic.Orders", "C.VirtualTopic.>", "D.VirtualTopic.Other"} {
			subscriber(t, s, "/queue/Consumer."+queue).do("DISCONNECT", "")
		}
		plain := subscriber(t, s, "/topic/VirtualTopic.Orders")
		send(t, s, "/topic/VirtualTopic.Orders", "order")
		send(t, s, "/topic/VirtualTopic.Other", "other")
		plain.message("order", "destination:/topic/VirtualTopic.Orders")
		for _, queue := range []string{"/queue/Consumer.A.VirtualTopic.Orders", "/queue/Consumer.B.VirtualTopic.Orders"} {
			subscriber(t, s, queue).message("order", "destination:"+queue, "original-destination:/topic/VirtualTopic.Orders")
		}
		subscriber(t, s, "/queue/Consumer.C.VirtualTopic.>").unordered(t, "order", "other")
		subscriber(t, s, "/queue/Consumer.D.VirtualTopic.Other").message("other")
	},
	"a wildcard reads the queues that match, later ones too": func(t *testing.T, s server) {
		for _, queue := range []string{"w", "w.a", "w.a.b"} {
			send(t, s, "/queue/"+queue, queue)
		}
		one := hasty(t, s, "/queue/w.*")
		one.message("w.a", "destination:/queue/w.a")
		send(t, s, "/queue/w.later", "later")
		one.message("later", "destination:/queue/w.later")
		one.do("DISCONNECT", "")
		hasty(t, s, "/queue/w.>").unordered(t, "w", "w.a.b")
	},
	"a SEND to a wildcard goes to the queue of that very name": func(t *testing.T, s server) {
		c := subscriber(t, s, "/queue/s.a")
		send(t, s, "/queue/s.*", "wild")
		send(t, s, "/queue/s.a", "own")
		c.message("own")
		hasty(t, s, "/queue/s.*").message("wild", "destination:/queue/s.*")
	},
	"a composite is sent to and read": func(t *testing.T, s server) {
		send(t, s, "/queue/c1,c2,/queue/c1", "both")
		c := hasty(t, s, "/queue/c1,/queue/c2")
		c.unordered(t, "both", "both")
		send(t, s, "/queue/c2", "end")
		c.message("end", "destination:/queue/c2")
	},
	"topics that overlap give one copy, durably too": func(t *testing.T, s server) {
		subscribe := []string{"id:0", "destination:/topic/d.*,/topic/d.a,/topic/e", "activemq.subscriptionName:s"}
		c := guest(t, s, "client-id:app")
		c.do("SUBSCRIBE", "", subscribe...)
		c.do("UNSUBSCRIBE", "", "id:0")
		send(t, s, "/topic/d.a", "1")
		send(t, s, "/topic/e", "2")
		c.do("SUBSCRIBE", "", subscribe...)
		c.unordered(t, "1", "2")
	},
	"options are no part of a name": func(t *testing.T, s server) {
		send(t, s, "/queue/o?consumer.prefetchSize=1", "a")
		send(t, s, "/queue/o", "b")
		c := subscriber(t, s, "/queue/o?consumer.dispatchAsync=true")
		c.message("a", "destination:/queue/o")
		c.message("b")
	},
	"a negative JMSXGroupSeq closes a group": func(t *testing.T, s server) {
		first, second := subscriber(t, s, "/queue/g", "ack:client"), subscriber(t, s, "/queue/g", "ack:client")
		for _, sequence := range []string{"1", "-1", "2"} {
			send(t, s, "/queue/g", sequence, "JMSXGroupID:g", "JMSXGroupSeq:"+sequence)
		}
		first.message("1")
		first.message("-1")
		second.message("2")
	},
	"headers may have their names in JMS": func(t *testing.T, s server) {
		send(t, s, "/queue/j", "a", "JMSPriority:7", "JMSCorrelationID:c", "JMSType:t", "JMSExpiration:9999999999999")
		subscriber(t, s, "/queue/j").message("a", "priority:7", "correlation-id:c", "type:t", "expires:9999999999999")
	},
}
