package stomp_test

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/integration/hubtest"
)

func channel(t *testing.T, hub server) *amqp.Channel {
	t.Helper()
	conn, err := amqp.Dial(hub.AMQPURL())
	hubtest.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	ch, err := conn.Channel()
	hubtest.Must(t, err)
	return ch
}

// consume returns a function that waits for the queue's next message.
func consume(t *testing.T, ch *amqp.Channel, queue string) func() amqp.Delivery {
	t.Helper()
	deliveries, err := ch.Consume(queue, "", true, false, false, false, nil)
	hubtest.Must(t, err)
	return func() (d amqp.Delivery) {
		t.Helper()
		select {
		case d = <-deliveries:
		case <-time.After(hubtest.Patience):
			t.Fatalf("nothing came from %s", queue)
		}
		return d
	}
}

func TestBetweenSTOMPAndAMQP(t *testing.T) {
	t.Parallel()
	hub := hubtest.Start(t, "")

	t.Run("STOMP to AMQP", func(t *testing.T) {
		c, ch := connect(t, hub), channel(t, hub)
		c.do("SEND", "a\x00b", "destination:/queue/out", "content-type:text/csv", "correlation-id:c", "reply-to:answers",
			"priority:7", "persistent:true", "weight:10", `time:09\c00`)
		// A queue made over STOMP is durable and has no arguments.
		_, err := ch.QueueDeclare("out", true, false, false, false, nil)
		hubtest.Must(t, err)
		d := consume(t, ch, "out")()
		got := amqp.Publishing{
			Headers: d.Headers, ContentType: d.ContentType, CorrelationId: d.CorrelationId, ReplyTo: d.ReplyTo,
			Priority: d.Priority, DeliveryMode: d.DeliveryMode, Body: d.Body,
		}
		want := amqp.Publishing{
			Headers: amqp.Table{"weight": "10", "time": "09:00"}, ContentType: "text/csv", CorrelationId: "c", ReplyTo: "answers",
			Priority: 7, DeliveryMode: amqp.Persistent, Body: []byte("a\x00b"),
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Error(diff)
		}
	})

	t.Run("AMQP to STOMP", func(t *testing.T) {
		c, ch := connect(t, hub), channel(t, hub)
		c.do("SUBSCRIBE", "", "id:0", "destination:/topic/in.*")
		hubtest.Must(t, ch.Publish("amq.topic", "in.eu", false, false, amqp.Publishing{
			Headers:     amqp.Table{"count": int32(-3), "ratio": 0.5, "ok": true, "lines": "a\nb", "destination": "forged"},
			ContentType: "text/csv", CorrelationId: "c", ReplyTo: "answers", Priority: 7, DeliveryMode: amqp.Persistent,
			MessageId: "m", Type: "order", Timestamp: time.Unix(1700000000, 0), Expiration: "600000", Body: []byte("a\x00b"),
		}))
		c.message("a\x00b", "destination:/topic/in.eu", "count:-3", "ratio:0.5", "ok:true", "lines:a\nb", "content-type:text/csv",
			"correlation-id:c", "reply-to:answers", "priority:7", "persistent:true", "amqp-message-id:m", "type:order",
			"timestamp:1700000000", "expiration:600000")
	})

	t.Run("a STOMP caller and an AMQP server", func(t *testing.T) {
		c, ch := connect(t, hub), channel(t, hub)
		c.do("SEND", "ping", "destination:/queue/amqp-server", "reply-to:/temp-queue/r", "correlation-id:1")
		request := consume(t, ch, "amqp-server")()
		hubtest.Must(t, ch.Publish("", request.ReplyTo, false, false, amqp.Publishing{CorrelationId: request.CorrelationId, Body: []byte("pong")}))
		c.message("pong", "subscription:/temp-queue/r", "correlation-id:1")
	})

	t.Run("an AMQP caller and a STOMP server", func(t *testing.T) {
		c, ch := connect(t, hub), channel(t, hub)
		c.do("SUBSCRIBE", "", "id:0", "destination:/queue/stomp-server")
		private, err := ch.QueueDeclare("", false, true, true, false, nil)
		hubtest.Must(t, err)
		for _, replyTo := range []string{private.Name, "amq.rabbitmq.reply-to"} {
			reply := consume(t, ch, replyTo)
			hubtest.Must(t, ch.Publish("", "stomp-server", false, false, amqp.Publishing{ReplyTo: replyTo, Body: []byte("ping")}))
			c.do("SEND", "pong", "destination:"+c.message("ping").Get("reply-to"))
			hubtest.Must(t, c.err)
			if got := reply().Body; string(got) != "pong" {
				t.Errorf("%s got %q", replyTo, got)
			}
		}
	})
}
