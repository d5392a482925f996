package amqp

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/protocols/amqp/internal/wire"
)

func TestPropertiesComeBackAsSentAfterACrash(t *testing.T) {
	r := newRig(t, policy.Config{})
	c, when := r.client(), time.Unix(1_800_000_000, 0)
	c.declare("q", nil)
	rich := amqp.Publishing{
		ContentType: "a/b", ContentEncoding: "gzip", DeliveryMode: 2, Priority: 4, CorrelationId: "c", ReplyTo: "r", Expiration: "600000",
		MessageId: "m", Timestamp: when, Type: "t", UserId: "guest", AppId: "a", Body: bytes.Repeat([]byte{0, 0xce}, 1<<20),
		Headers: amqp.Table{
			"t": true, "b": int8(-1), "B": byte(2), "s": int16(-3), "I": int32(4), "l": int64(5), "f": float32(1.5), "d": 2.5,
			"D": amqp.Decimal{Scale: 2, Value: 125}, "S": "é", "x": []byte{0xff}, "T": when, "V": nil, "A": []any{amqp.Table{"k": "v"}},
		},
	}
	c.publish("", "q", rich)
	c.publish("", "q", amqp.Publishing{DeliveryMode: amqp.Transient})
	c.send("q", "bare")
	c.ready("q", 3)

	c = rigOn(t, r.Crash()).client()
	for _, want := range []amqp.Publishing{rich, text("bare")} {
		d := c.get("q", string(want.Body))
		got := amqp.Publishing{
			Headers: d.Headers, ContentType: d.ContentType, ContentEncoding: d.ContentEncoding, DeliveryMode: d.DeliveryMode, Priority: d.Priority,
			CorrelationId: d.CorrelationId, ReplyTo: d.ReplyTo, Expiration: d.Expiration, MessageId: d.MessageId, Timestamp: d.Timestamp,
			Type: d.Type, UserId: d.UserId, AppId: d.AppId,
		}
		want.Body = nil
		if !cmp.Equal(want, got) {
			t.Error(cmp.Diff(want, got))
		}
	}
}

func TestEachPublishGetsItsOwnVerdictInOrder(t *testing.T) {
	c := newRig(t, policy.Config{}).client()
	c.declare("q", amqp.Table{"x-max-length": 2, "x-overflow": "reject-publish"})
	must(t, c.Confirm(false))
	confirms, returns := c.NotifyPublish(make(chan amqp.Confirmation, 5)), c.NotifyReturn(make(chan amqp.Return, 5))
	c.send("q", "a", "b", "refused")
	c.send("nowhere", "dropped")
	must(t, c.Publish("", "nowhere", true, false, text("returned")))
	for i, want := range []bool{true, true, false, true, true} {
		if got := await(t, confirms); got.Ack != want || got.DeliveryTag != uint64(i+1) {
			t.Errorf("got %+v for message %d", got, i+1)
		}
	}
	if len(returns) != 1 {
		t.Fatalf("%d returns came before the last confirm", len(returns))
	}
	if r := <-returns; r.ReplyCode != 312 || r.ReplyText != "NO_ROUTE" || r.RoutingKey != "nowhere" || string(r.Body) != "returned" {
		t.Errorf("got %+v", r)
	}
	c.drains("q", "a", "b")
}

func TestWhatComesBackKeepsItsPlace(t *testing.T) {
	c := newRig(t, policy.Config{}).client()
	c.declare("q", nil)
	c.send("q", "a", "b", "c", "d")
	c.get("q", "a")
	c.get("q", "b")
	must(t, c.Nack(c.get("q", "c").DeliveryTag-1, true, true))
	if d := c.get("q", "a"); !d.Redelivered || d.MessageCount != 2 || d.Headers != nil {
		t.Errorf("got %+v", d)
	}
	must(t, c.Recover(true)) //nolint:staticcheck // Old programs still call it.
	must(t, c.get("q", "a").Ack(false))
	c.get("q", "b")
	must(t, c.Close())
	c.another().drains("q", "b", "c", "d")
}

func TestADeliveryLimitIsCountedInAHeader(t *testing.T) {
	c := newRig(t, policy.Config{}).client()
	c.declare("failed", nil)
	c.declare("q", amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": 2, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "failed"})
	c.send("q", "poison")
	for _, want := range []any{nil, int64(1), int64(2)} {
		d := c.get("q", "poison")
		if got := d.Headers["x-delivery-count"]; got != want {
			t.Errorf("x-delivery-count is %v, want %v", got, want)
		}
		must(t, d.Reject(true))
	}
	if d := c.get("failed", "poison"); d.Headers["x-first-death-reason"] != "delivery_limit" {
		t.Errorf("got %v", d.Headers)
	}
}

func TestQosResizesRunningConsumers(t *testing.T) {
	for _, global := range []bool{false, true} {
		c := newRig(t, policy.Config{}).client()
		c.declare("q", nil)
		c.send("q", "a", "b", "c", "d", "e")
		must(t, c.Qos(1, 0, global))
		deliveries := c.consume("q", nil)
		c.ready("q", 4)
		must(t, c.Qos(3, 0, global))
		c.ready("q", 2)
		must(t, c.next(deliveries, "a").Ack(false))
		c.ready("q", 1)
	}
}

func TestConsumeArgumentsChooseTheConsumer(t *testing.T) {
	c := newRig(t, policy.Config{}).client()
	c.declare("q", nil)
	rest, heavy := c.consume("q", nil), c.another().consume("q", amqp.Table{"x-selector": "weight > 9", "x-priority": 5})
	for i, weight := range []int32{10, 9, 11} {
		c.publish("", "q", amqp.Publishing{Body: []byte{'a' + byte(i)}, Headers: amqp.Table{"weight": weight}})
	}
	c.next(heavy, "a")
	c.next(heavy, "c")
	c.next(rest, "b")

	c.declare("single", amqp.Table{"x-single-active-consumer": true})
	first := c.another()
	active, standby := first.consume("single", nil), c.consume("single", nil)
	c.send("single", "a", "b")
	c.next(active, "a")
	c.next(active, "b")
	must(t, first.Close())
	c.next(standby, "a")
}

func TestATransactionTakesEffectAtItsCommit(t *testing.T) {
	c := newRig(t, policy.Config{}).client()
	c.declare("in", nil)
	c.declare("out", amqp.Table{"x-max-length": 1, "x-overflow": "reject-publish"})
	c.send("in", "a", "b")
	must(t, c.Tx())
	returns := c.NotifyReturn(make(chan amqp.Return, 2))
	d := c.get("in", "a")
	work := func(result string) {
		must(t, d.Ack(false))
		c.send("out", result)
		must(t, c.Publish("", "nowhere", true, false, text(result)))
	}
	work("undone")
	must(t, c.TxRollback())
	c.ready("in", 1) // the delivery is unacknowledged again, not requeued
	work("kept")
	c.ready("out", 0)
	if len(returns) > 0 {
		t.Error("a return came before the commit")
	}
	must(t, c.TxCommit())
	if len(returns) != 1 || string((<-returns).Body) != "kept" {
		t.Error("the commit did not return its one unroutable message")
	}

	d = c.get("in", "b")
	work("over the limit")
	wantRefusal(t, c.TxCommit(), 406, "is full")
	c = c.another()
	c.drains("in", "b")
	c.drains("out", "kept")
}

func TestATransactionThatHasMetAPauseCanBeRolledBack(t *testing.T) {
	c := newRig(t, policy.Config{Hosts: map[string]policy.HostConfig{"/": {Queues: map[string]policy.Settings{"out": {Paused: []string{"production"}}}}}}).client()
	c.declare("in", nil)
	c.send("in", "a")
	must(t, c.Tx())
	d := c.get("in", "a")
	c.send("out", "result")
	must(t, d.Ack(false))
	must(t, c.TxRollback())
	c.send("out", "result")
	must(t, d.Ack(false))
	wantRefusal(t, c.TxCommit(), 406, "rolled back")
	c.another().drains("in", "a")
}

func TestAcknowledgementsThatArriveTogetherCountOneByOne(t *testing.T) {
	r := newRig(t, policy.Config{})
	p := r.peer()
	p.call(declareDurable("q"), wire.QueueDeclareOk)
	for _, body := range []string{"1", "2", "3", "4", "5", "6", "7"} {
		p.write(publishTo("q", body), getFrom("q"))
		p.message(wire.BasicGetOk)
	}
	// The second 5 is unknown by then, and closes the channel before 6 counts.
	p.write(slices.Concat(ackFrame(1), ackFrame(2), ackFrame(5), ackFrame(4), ackFrame(5), ackFrame(6)))
	p.refused(wire.PreconditionFailed, "unknown delivery tag 5")
	r.client().drains("q", "3", "6", "7")
}

// BenchmarkPublishConfirmDeliverAck runs the listener and the broker on a log in
// memory. Its client allocates nothing, so the figures are the hub's.
func BenchmarkPublishConfirmDeliverAck(b *testing.B) {
	const window = 500
	p := newRig(b, policy.Config{}).peer()
	p.call(declareDurable("q"), wire.QueueDeclareOk)
	p.call(selectConfirms(), wire.ConfirmSelectOk)
	p.call(consumeFrom("q", "c", 0), wire.BasicConsumeOk)
	must(b, p.conn.SetReadDeadline(time.Time{}))
	publishes := bytes.Repeat(publishTo("q", strings.Repeat("x", 1024)), window)
	input, acks := make([]byte, 0, 2*len(publishes)), []byte(nil)
	b.ReportAllocs()
	b.ResetTimer()
	for tag := uint64(0); tag < uint64(b.N); {
		for _, frames := range [][]byte{acks, publishes} {
			_, err := p.conn.Write(frames)
			must(b, err)
		}
		acks = acks[:0]
		for end := tag + window; tag < end; {
			n, err := p.conn.Read(input[len(input):cap(input)])
			must(b, err)
			input = input[:len(input)+n]
			used := 0
			for {
				frame, size, _ := wire.Cut(input[used:], wire.MaxFrameSize)
				if used+size > len(input) {
					break
				}
				used += size
				if frame.Type == wire.BodyFrame {
					tag++
					acks = wire.Begin(acks, 1, wire.BasicAck).LongLong(tag).Bit(false).End()
				}
			}
			input = slices.Delete(input, 0, used)
		}
	}
}
