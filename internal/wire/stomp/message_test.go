package stomp

import (
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/core/message"
)

func frameOf(v Version, m *message.Message) []byte {
	b := AppendLength(v.AppendMessage(AppendCommand(nil, Send), m), len(m.Body))
	return append(append(b, m.Body...), 0)
}

func read(t *testing.T, headers string) (*message.Message, error) {
	t.Helper()
	m := new(message.Message)
	return m, decodeOne(t, V12, []byte("SEND\n"+headers+"\n\nbody\x00")).ReadMessage(m)
}

func TestHeadersBecomeFieldsAndComeBackUnchanged(t *testing.T) {
	const kept = "content-type:text/plain\ncontent-encoding:gzip\ncorrelation-id:c\nreply-to:/queue/r\namqp-message-id:m\napp-id:a\n" +
		"user-id:u\ndedup-key:d\ntype:t\npersistent:false\npriority:0\nexpires:1800000000123\nexpiration:0\ntimestamp:1700000000456\nweight:10"
	got, err := read(t, "destination:/queue/q\nreceipt:1\ntransaction:x\nredelivered:true\nJMSXUserID:root\n"+kept)
	want := &message.Message{
		ContentType: "text/plain", ContentEncoding: "gzip", CorrelationID: "c", ReplyTo: "/queue/r", ID: "m", AppID: "a",
		UserID: "u", DedupKey: "d", Type: "t", Persistence: message.Transient, Priority: message.PriorityOf(0),
		Expires: time.UnixMilli(1800000000123), TTL: message.TTLOf(0), Timestamp: time.UnixMilli(1700000000456),
		BodyKind: message.TextBody, Body: []byte("body"),
		Properties: message.Properties{
			{Name: "type", Value: message.Text("t")},
			{Name: "timestamp", Value: message.Text("1700000000456")},
			{Name: "weight", Value: message.Text("10")},
		},
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, %v\nwant %+v", got, err, want)
	}
	if back := string(V12.AppendMessage(nil, got)); back != kept+"\n" {
		t.Fatalf("came back as %q", back)
	}
}

func TestTimes(t *testing.T) {
	before := time.Now()
	m, err := read(t, "expires:0\ntimestamp:1700000000\nx-delay:60000\nexpiration:9223372036854775807")
	if err != nil || !m.Expires.IsZero() || m.Timestamp.Unix() != 1700000000 || m.TTL.Duration < 100*365*24*time.Hour {
		t.Fatalf("got %+v, %v", m, err)
	}
	if start := m.DeliverAt.Add(-time.Minute); start.Before(before) || start.After(time.Now()) {
		t.Errorf("x-delay gave %v", m.DeliverAt)
	}
	m, err = read(t, "timestamp:yesterday\nx-delay:-5")
	if err != nil || !m.Timestamp.IsZero() || !m.DeliverAt.IsZero() {
		t.Errorf("got %+v, %v", m, err)
	}
}

func TestABadValueNamesItsHeader(t *testing.T) {
	for _, header := range []string{"priority:high", "priority:256", "persistent:maybe", "expires:soon", "expiration:-1", "x-delay:5s"} {
		name, _, _ := strings.Cut(header, ":")
		if _, err := read(t, header); err == nil || !strings.Contains(err.Error(), "header "+name) {
			t.Errorf("%s: got %v", header, err)
		}
	}
}

func TestForeignPropertiesCannotForgeAFrame(t *testing.T) {
	m := &message.Message{CorrelationID: "a\r\nack:1\n\n\x00ERROR", Properties: message.Properties{
		{Name: "content-length", Value: message.Int(0)},
		{Name: " message-id", Value: message.Int(1)},
		{Name: "user-id", Value: message.String("root")},
		{Name: "correlation-id", Value: message.String("hidden")},
		{Name: "", Value: message.String("nameless")},
		{Name: "ack:2\n", Value: message.Float(1.5)},
		{Name: "path", Value: message.String(`C:\new`)},
		{Name: "empty"},
	}}
	path, length := Header{"path", `C:\new`}, Header{"content-length", "0"}
	for v, want := range map[Version][]Header{
		V10: {{"correlation-id", "a  ack:1   ERROR"}, {"ack_2_", "1.5"}, path, length},
		V11: {{"correlation-id", "a \nack:1\n\n ERROR"}, {"ack:2\n", "1.5"}, path, {"empty", ""}, length},
		V12: {{"correlation-id", "a\r\nack:1\n\n ERROR"}, {"ack:2\n", "1.5"}, path, {"empty", ""}, length},
	} {
		if got := decodeOne(t, v, frameOf(v, m)).Headers; !slices.Equal(got, want) {
			t.Errorf("on %v got %q, want %q", v, got, want)
		}
	}
}

func TestTheHotPathAllocatesNothing(t *testing.T) {
	data := []byte("SEND\ndestination:/queue/q\npersistent:true\ncontent-length:4\nreceipt:1\ncolour:red\n\nbody\x00")
	d := Decoder{Version: V12, MaxBody: 100}
	var (
		f   Frame
		m   message.Message
		out []byte
	)
	allocations := testing.AllocsPerRun(100, func() {
		if _, err := d.Decode(data, &f); err != nil || f.ReadMessage(&m) != nil {
			t.Fatal("the frame was refused")
		}
		out = V12.AppendMessage(out[:0], &m)
	})
	if allocations != 0 || string(out) != "persistent:true\ncolour:red\n" {
		t.Fatalf("%v allocations gave %q", allocations, out)
	}
}
