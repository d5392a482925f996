package compatibility

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/core/message"
)

const secretBody = "the salaries of the board"

var messageThings = []thing{
	{"headers-and-properties", func(s session) {
		s.send("typed", typed())
	}, func(s session) {
		got, want := s.drain("typed", `{"total":900}`)[0].Message, *typed()
		if got.Serial == 0 || got.Received.Before(longAgo) {
			s.Errorf("the serial is %d and the time of arrival %s", got.Serial, got.Received)
		}
		want.Destination, want.Sender, want.Serial, want.Received = message.Queue("typed"), "admin", got.Serial, got.Received
		want.Properties.Set(message.OriginalDedupProperty, message.String(want.DedupKey))
		want.DedupKey = ""
		got.Timestamp, got.Expires = got.Timestamp.UTC(), got.Expires.UTC()
		if !reflect.DeepEqual(got, want) {
			s.Errorf("got  %+v\nwant %+v", got, want)
		}
	}},
	{"priorities", func(s session) {
		s.send("ranked", ranked("low", 0), client.Text("plain"), ranked("high", 9), ranked("high too", 9))
	}, func(s session) {
		s.drain("ranked", "high", "high too", "plain", "low")
	}},
	{"large-message", func(s session) {
		s.send("large", client.Text(large()))
	}, func(s session) {
		s.drain("large", large())
	}},
	{"schedule", func(s session) {
		s.send("later", &client.Message{Body: []byte("not yet"), DeliverAt: farAhead})
	}, func(s session) {
		s.drain("later")
		s.api("GET", "/messages?destination=later", "", `"state":"delayed"`, `"due":"2200-01-02T03:04:05`)
		s.api("POST", "/messages/release", `{"destination": "later"}`)
		s.drain("later", "not yet")
	}},
	{"group", func(s session) {
		first, second := ranked("first", 1), ranked("second", 9)
		first.Properties.Set(message.GroupProperty, message.String("customer-7"))
		second.Properties = first.Properties
		s.send("grouped", first, second)
	}, func(s session) {
		s.drain("grouped", "first", "second") // against their priorities
	}},
	{"redelivery", func(s session) {
		s.send("retried", client.Text("done"), client.Text("failed twice"))
		s.must(s.get("retried").Ack())
		s.must(s.get("retried").Requeue())
		s.must(s.get("retried").Requeue())
	}, func(s session) {
		if d := s.drain("retried", "failed twice")[0]; !d.Redelivered || d.Failures != 2 {
			s.Errorf("redelivered is %t, after %d failures", d.Redelivered, d.Failures)
		}
	}},
	{"dead-letter", func(s session) {
		s.send("fragile", client.Text("broken"))
		s.must(s.get("fragile").Reject("no such customer"))
	}, func(s session) {
		s.drain("fragile")
		d := s.drain("dead", "broken")[0]
		for name, want := range map[string]string{"dead_reason": "rejected", "dead_from": "/queue/fragile", "dead_detail": "no such customer"} {
			if got, _ := d.Properties.Get(name); got.String() != want {
				s.Errorf("%s is %q, want %q", name, got, want)
			}
		}
	}},
	{"prepared-transaction", func(s session) {
		s.send("debits", client.Text("debit"))
		tx, err := s.client.Begin(s.ctx())
		s.must(err)
		s.must(tx.Ack(s.get("debits")))
		s.must(tx.Send(s.ctx(), "credits", client.Text("credit")))
		s.must(tx.Prepare(s.ctx(), "transfer-1"))
	}, func(s session) {
		xids, err := s.client.Recover(s.ctx())
		s.must(err)
		if !slices.Equal(xids, []string{"transfer-1"}) {
			s.Fatalf("the prepared transactions are %q", xids)
		}
		s.drain("debits")
		s.drain("credits")
		s.api("GET", "/messages?destination=debits", "", `"body":"debit"`)
		s.must(s.client.CommitPrepared(s.ctx(), "transfer-1"))
		s.drain("credits", "credit")
		s.api("GET", "/destination?name=debits", "", `"messages":0,`)
	}},
	{"de-duplication-key", func(s session) {
		s.send("once", &client.Message{Body: []byte("original"), DedupKey: "order-7"})
		s.drain("once", "original")
	}, func(s session) {
		s.send("once", &client.Message{Body: []byte("repeat"), DedupKey: "order-7"}, &client.Message{Body: []byte("new"), DedupKey: "order-8"})
		s.drain("once", "new")
	}},
	{"encrypted-queue", func(s session) {
		s.api("PUT", "/queues/payroll", `{"encrypt": "main"}`)
		s.send("payroll", client.Text(secretBody))
	}, func(s session) {
		s.api("GET", "/destination?name=payroll", "", `"encrypt":"main"`)
		s.drain("payroll", secretBody)
	}},
}

func ranked(body string, priority uint8) *client.Message {
	return &client.Message{Body: []byte(body), Priority: message.PriorityOf(priority)}
}

// large takes two chunks in the journal. It compresses well, yet its parts differ.
func large() string {
	var body strings.Builder
	for part := range 40 {
		body.WriteString(strings.Repeat(fmt.Sprintf("%04d", part), 16<<10))
	}
	return body.String()
}

// typed has a sender's headers, and a property of every kind.
func typed() *client.Message {
	return &client.Message{
		ID: "order-1", CorrelationID: "cart-2", ReplyTo: "/queue/answers", Type: "order", AppID: "shop", UserID: "admin",
		ContentType: "application/json", ContentEncoding: "identity", DedupKey: "typed-1",
		Persistence: message.Persistent, Priority: message.PriorityOf(7), BodyKind: message.MapBody,
		Timestamp: longAgo, Expires: farAhead, TTL: message.TTLOf(150 * 365 * 24 * time.Hour),
		Body: []byte(`{"total":900}`),
		Properties: message.Properties{
			{Name: "null"},
			{Name: "bool", Value: message.Bool(true)},
			{Name: "int8", Value: message.SizedInt(message.KindInt8, -8)},
			{Name: "uint8", Value: message.SizedInt(message.KindUint8, 200)},
			{Name: "int16", Value: message.SizedInt(message.KindInt16, -1600)},
			{Name: "uint16", Value: message.SizedInt(message.KindUint16, 60_000)},
			{Name: "int32", Value: message.SizedInt(message.KindInt32, -320_000)},
			{Name: "uint32", Value: message.SizedInt(message.KindUint32, 4_000_000_000)},
			{Name: "int64", Value: message.Int(-1 << 60)},
			{Name: "float32", Value: message.Float32(1.5)},
			{Name: "float64", Value: message.Float(-0.1)},
			{Name: "decimal", Value: message.Decimal(1999, 2)},
			{Name: "time", Value: message.Time(longAgo)},
			{Name: "string", Value: message.String("Zürich 東京")},
			{Name: "text", Value: message.Text("42")},
			{Name: "bytes", Value: message.Bytes([]byte{0, 0xff})},
			{Name: "array", Value: message.Array(message.Int(1), message.String("two"))},
			{Name: "table", Value: message.Table(message.Properties{{Name: "inner", Value: message.Bool(false)}})},
		},
	}
}
