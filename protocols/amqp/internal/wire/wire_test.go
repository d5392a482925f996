package wire

import (
	"bytes"
	"encoding/binary"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/sluicemq/sluice/core/message"
)

func long(s string) string { return string(binary.BigEndian.AppendUint32(nil, uint32(len(s)))) + s }

// header is the payload of a content header for an empty body.
func header(flags uint16, properties string) []byte {
	return append(binary.BigEndian.AppendUint16([]byte{0, 60, 11: 0}, flags), properties...)
}

func payloadOf(frame []byte) []byte { return frame[HeadSize : len(frame)-1] }

func nested(depth int) string {
	value := "V"
	for range depth {
		value = "A" + long(value)
	}
	return long("\x01k" + value)
}

var everyType = long("\x01tt\x01\x01bb\xff\x01BB\xff\x01ss\xff\xfe\x01uu\xff\xfe\x01II\xff\xff\xff\xfd\x01ii\xff\xff\xff\xfd" +
	"\x01ll\xff\xff\xff\xff\xff\xff\xff\xfc\x01ff\x3f\xc0\x00\x00\x01dd\x3f\xf8\x00\x00\x00\x00\x00\x00\x01DD\x02\xff\xff\xff\x85" +
	"\x01SS" + long("é") + "\x01xx" + long("\x00\xff") + "\x01AA" + long("t\x00S"+long("a")) +
	"\x01TT\x00\x00\x00\x00\x65\x00\x00\x00\x01FF" + long("\x01kV") + "\x01VV\x01VV")

var exactHeaders = map[string][]byte{
	"nothing": header(0, ""),
	"everything": header(0xfffc, "\x01a\x01b"+everyType+"\x02\x09\x01c\x01d\x041500\x01e\x00\x00\x00\x00\x65\x00\x00\x00"+
		"\x01f\x01g\x01h\x01i"),
	"present but empty":     header(0xfffc&^hasExpiration, strings.Repeat("\x00", 23)),
	"odd delivery mode":     header(hasDeliveryMode, "\x07"),
	"zero expiration":       header(hasExpiration, "\x010"),
	"padded expiration":     header(hasExpiration, "\x040100"),
	"signed expiration":     header(hasExpiration, "\x02+5"),
	"the largest timestamp": header(hasTimestamp, strings.Repeat("\xff", 8)),
	"a far timestamp":       header(hasTimestamp, "\x7f"+strings.Repeat("\xff", 7)),
	"Go's zero time":        header(hasTimestamp, "\xff\xff\xff\xf1\x88\x6e\x09\x00"),
	"the deepest nesting":   header(hasHeaders, nested(MaxDepth)),
}

func TestPropertiesComeBackFromStorageExactlyAsSent(t *testing.T) {
	var c Content
	for name, sent := range exactHeaders {
		if err := c.Decode(sent); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if got := payloadOf(AppendHeader(nil, 1, c.Message.Clone())); !bytes.Equal(got, sent) {
			t.Errorf("%s:\n got %q\nwant %q", name, got, sent)
		}
	}
}

func TestFieldsMeanWhatTheErrataSay(t *testing.T) {
	d := Copy([]byte(everyType))
	got, _ := d.Table().MarshalJSON()
	const want = `{"A":[false,"a"],"B":255,"D":-1.23,"F":{"k":null},"I":-3,"S":"é","T":"2023-09-12T06:06:56Z","V":null,` +
		`"b":-1,"d":1.5,"f":1.5,"i":4294967293,"l":-4,"s":-2,"t":true,"u":65534,"x":"AP8="}`
	if d.Err() != nil || string(got) != want {
		t.Errorf("got %s, %v", got, d.Err())
	}
}

func TestTheSpecificationsIntegersLeaveAsRabbitMQs(t *testing.T) {
	var c Content
	if err := c.Decode(header(hasHeaders, long("\x01aL\x00\x00\x00\x01\x00\x00\x00\x00\x01bU\xff\xfe"))); err != nil {
		t.Fatal(err)
	}
	want := header(hasHeaders, long("\x01al\x00\x00\x00\x01\x00\x00\x00\x00\x01bs\xff\xfe"))
	if got := payloadOf(AppendHeader(nil, 1, &c.Message)); !bytes.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestABadHeaderNamesItsFault(t *testing.T) {
	for _, test := range []struct {
		header []byte
		want   string
	}{
		{header(hasContentType, "\x05ab"), "FRAME_ERROR - a field runs past"},
		{header(hasHeaders, "\xff\xff\xff\xff"), "FRAME_ERROR - a field runs past"},
		{header(hasHeaders|hasPriority, long("\x01kI\x00")+"\x00\x00\x00"), "FRAME_ERROR - a field runs past"},
		{header(0, "extra"), "5 bytes after its last field"},
		{header(1, ""), "SYNTAX_ERROR - the property flags 0x0001"},
		{header(hasHeaders, long("\x01kZ")), "unknown type 'Z'"},
		{header(hasHeaders, nested(MaxDepth+1)), "nested more than 30 deep"},
		{header(hasExpiration, "\x04soon"), `PRECONDITION_FAILED - invalid expiration "soon"`},
		{header(hasExpiration, "\x02-1"), "invalid expiration"},
		{header(hasExpiration, "\x00"), "invalid expiration"},
		{header(hasExpiration, "\x0c315360000001"), "invalid expiration"},
	} {
		if err := new(Content).Decode(test.header); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%q gave %v, want %q", test.header, err, test.want)
		}
	}
}

func TestAMessageFromAnotherProtocolArrivesSensibly(t *testing.T) {
	now, id := time.Now(), strings.Repeat("é", 200)
	frame := AppendHeader(nil, 1, &message.Message{
		Origin: "s\xff\xff", CorrelationID: id, Type: "order", Received: now, Expires: now.Add(time.Minute),
		Properties: message.Properties{{Name: id, Value: message.Text("7")}},
	})
	var c Content
	if err := c.Decode(payloadOf(frame)); err != nil {
		t.Fatal(err)
	}
	m := c.Message
	if moved, _ := m.Properties.Get("x-correlation-id"); m.CorrelationID != "" || moved != message.String(id) {
		t.Errorf("correlation id %q, in the table %q", m.CorrelationID, moved)
	}
	if first := m.Properties[0]; len(first.Name) != 254 || !utf8.ValidString(first.Name) || first.Value != message.String("7") {
		t.Errorf("the property with a long name became %q", first)
	}
	if m.Type != "order" || m.TTL != message.TTLOf(time.Minute) || m.Origin != "" {
		t.Errorf("got %+v", m)
	}
}

func TestFlatPropertiesCostNoAllocation(t *testing.T) {
	sent := header(0xfffc, "\x01a\x00"+long("\x01kS"+long("v")+"\x01nI\x00\x00\x00\x01")+
		"\x02\x09\x01c\x01d\x041500\x01e\x00\x00\x00\x00\x65\x00\x00\x00\x01f\x01g\x01h\x01i")
	var c Content
	var out []byte
	if n := testing.AllocsPerRun(100, func() {
		if err := c.Decode(sent); err != nil {
			t.Fatal(err)
		}
		out = AppendHeader(out[:0], 1, &c.Message)
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

// frames cuts until the stream ends or a frame is bad.
func frames(stream []byte) (all []Frame, _ *Error) {
	for {
		frame, size, err := Cut(stream, MaxFrameSize)
		if err != nil || size > len(stream) {
			return all, err
		}
		all, stream = append(all, frame), stream[size:]
	}
}

func TestAFrameIsCutOnlyOnceItIsWhole(t *testing.T) {
	stream := AppendBody(nil, 258, []byte("body"))
	for n := range stream {
		if _, size, err := Cut(stream[:n], MinFrameSize); err != nil || size <= n || size > len(stream) {
			t.Errorf("after %d bytes it wants %d, %v", n, size, err)
		}
	}
	all, err := frames(append(stream, Heartbeat...))
	if err != nil || len(all) != 2 || all[0].Channel != 258 || string(all[0].Payload) != "body" || all[1].Type != HeartbeatFrame {
		t.Errorf("got %v, %v", all, err)
	}
}

func TestABadFrameNamesItsFault(t *testing.T) {
	for stream, want := range map[string]string{
		"\x09\x00\x00\x00\x00\x00\x00":     "unknown frame type 9",
		"\x03\x00\x01\xff\xff\xff\xff":     "over the frame-max of 131072",
		"\x08\x00\x00\x00\x00\x00\x00\x00": "ends in 0x00",
	} {
		if _, err := frames([]byte(stream)); err == nil || err.Code != FrameError || !strings.Contains(err.Reason, want) {
			t.Errorf("%q gave %v, want %q", stream, err, want)
		}
	}
}

// FuzzFrames holds that no stream panics the codec, and that a content header
// which it accepts can be stored and then leaves in a form that no longer changes.
func FuzzFrames(f *testing.F) {
	for _, each := range exactHeaders {
		f.Add(each)
		w := begin([]byte(Heartbeat), HeaderFrame, 1)
		w.b = append(w.b, each...)
		f.Add(AppendBody(w.End(), 1, []byte("body")))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		all, _ := frames(data)
		for _, frame := range append(all, Frame{Payload: data}) {
			_, _ = ParseFields(string(frame.Payload))
			var c Content
			if _, err := BodySize(frame.Payload); err != nil || c.Decode(frame.Payload) != nil {
				continue
			}
			var stored message.Message
			if err := stored.Decode(c.Message.AppendHead(nil)); err != nil {
				t.Fatalf("the accepted message cannot be stored: %v", err)
			}
			once := payloadOf(AppendHeader(nil, 1, &stored))
			if len(once) != len(frame.Payload) {
				t.Fatalf("%q left as %q", frame.Payload, once)
			}
			if err := c.Decode(once); err != nil {
				t.Fatalf("%q does not decode: %v", once, err)
			}
			if twice := payloadOf(AppendHeader(nil, 1, &c.Message)); !bytes.Equal(once, twice) {
				t.Fatalf("%q became %q", once, twice)
			}
		}
	})
}
