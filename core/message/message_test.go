package message_test

import (
	"math"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/core/message"
)

func everything() *message.Message {
	return &message.Message{
		Destination: message.Topic("a.b"), Serial: 7, Received: time.UnixMilli(1_700_000_000_123), Sender: "shop",
		ID: "id", CorrelationID: "c", ReplyTo: "r", Type: "t", ContentType: "text/plain", ContentEncoding: "gzip", AppID: "app",
		UserID: "shop", DedupKey: "k", Seal: "seal", Annotations: "noted", Origin: "a\x00", Persistence: message.Persistent, Priority: message.PriorityOf(0), BodyKind: message.MapBody,
		Timestamp: time.Unix(-1, 0), Expires: time.UnixMilli(5), TTL: message.TTLOf(0), DeliverAt: time.Unix(1<<60, 0),
		Properties: message.Properties{
			{Name: "null"}, {Name: "small", Value: message.SizedInt(message.KindInt8, -3)}, {Name: "\xff", Value: message.Bytes([]byte{0})},
			{Name: "nested", Value: message.Array(message.Table(message.Properties{{Name: "x", Value: message.Float32(1.5)}}), message.Bool(true))},
		},
		Body: []byte("body"),
	}
}

func TestEveryFieldSurvivesTheBinaryForm(t *testing.T) {
	original := everything()
	for field, value := range reflect.ValueOf(*original).Fields() {
		if value.IsZero() {
			t.Errorf("the sample leaves out %s", field.Name)
		}
	}
	if clone := original.Clone(); !reflect.DeepEqual(clone, original) {
		t.Errorf("got %+v, want %+v", clone, original)
	}
}

func TestACutOrOverNestedMessageIsRefused(t *testing.T) {
	head := everything().AppendHead(nil)
	for n := range head {
		if new(message.Message).Decode(head[:n]) == nil {
			t.Errorf("%d of %d bytes decoded", n, len(head))
		}
	}
	value := message.Int(1)
	for depth := 1; depth <= message.MaxDepth+1; depth++ {
		value = message.Array(value)
		m := message.Message{Properties: message.Properties{{Name: "deep", Value: value}}}
		if err := m.Decode(m.AppendHead(nil)); (err == nil) != (depth <= message.MaxDepth) {
			t.Errorf("at depth %d the error is %v", depth, err)
		}
	}
}

func TestValuesAsText(t *testing.T) {
	for want, value := range map[string]message.Value{
		"": {}, "-12": message.Int(-12), "0.1": message.Float32(0.1), "-1.50": message.Decimal(-150, 2), "true": message.Bool(true),
		"60": message.Time(time.Unix(60, 0)), `["a","NaN",{"n":null}]`: message.Array(message.Text("a"), message.Float(math.NaN()), message.Table(message.Properties{{Name: "n"}})),
	} {
		if got := value.String(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestDestinations(t *testing.T) {
	for text, want := range map[string]string{
		"orders": "/queue/orders", "/queue/a/b": "/queue/a/b", "/topic/a.#": "/topic/a.#", "/exchange/amq.topic/a": "/topic/a",
		"/exchange/x": "/exchange/x", "/exchange/x/k/l": "/exchange/x/k/l", "/exchange//q": "/queue/q", "/subscription/s": "/subscription/s",
	} {
		if d, err := message.ParseDestination(text); err != nil || d.String() != want {
			t.Errorf("%q gives %v, %v; want %s", text, d, err, want)
		}
	}
	for _, text := range []string{"", "/", "/queue/", "/queues/a", "/exchange//", strings.Repeat("x", 256)} {
		if d, err := message.ParseDestination(text); err == nil {
			t.Errorf("%q gives %v, want an error", text, d)
		}
	}
}

func TestAPropertyCannotPassForAnnotations(t *testing.T) {
	var stolen message.Properties
	head := (&message.Message{Annotations: "passed"}).AppendHead(nil)
	if err := stolen.UnmarshalBinary(head[1:]); err != nil || len(stolen) != 1 {
		t.Fatalf("annotations are not stored as one property: %v, %v", stolen, err)
	}
	if clone := (&message.Message{Properties: stolen}).Clone(); clone.Annotations != "" || !reflect.DeepEqual(clone.Properties, stolen) {
		t.Errorf("came back with annotations %q and properties %v", clone.Annotations, clone.Properties)
	}
}
