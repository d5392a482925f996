package native_test

import (
	"encoding/hex"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/internal/wire/native"
)

var sample = &message.Message{
	Destination: message.Queue("jobs"), ID: "m1", Expires: time.UnixMilli(1_800_000_000_250), TTL: message.TTLOf(time.Second),
	Priority: message.PriorityOf(9), BodyKind: message.TextBody, Body: []byte("hello"),
	Properties: message.Properties{
		{Name: "n", Value: message.SizedInt(message.KindInt8, -1)},
		{Name: "t", Value: message.Table(message.Properties{{Name: "a", Value: message.Array(message.Bool(true), message.String("x"))}})},
	},
}

func binary(m *message.Message) []byte { return append(m.AppendHead(nil), m.Body...) }

func encode(f *native.Frame) []byte { return append(f.Append(nil, len(f.Message)), f.Message...) }

// The bytes follow docs/native.md, and cannot change within a version.
var frames = []struct {
	frame native.Frame
	bytes string
}{
	{native.Frame{Type: native.Hello, Millis: 300, Login: &native.Login{User: "u", Password: "p", VHost: "v", ClientID: "c"}, Name: "s"}, "01 ac02 0175 0170 0176 0163 0173"},
	{native.Frame{Type: native.Ping}, "02"},
	{native.Frame{Type: native.Send, Flags: native.Mandatory, Tx: 2, Number: 3, Message: []byte{0xff}}, "03 01 02 03 ff"},
	{native.Frame{Type: native.Send, Flags: native.Keyed | native.Halt, Link: "l", Key: "k", Message: []byte{0xff}}, "03 06 00 00 016c 016b ff"},
	{native.Frame{Type: native.Subscribe, Flags: native.NoLocal, Subscription: 1, Count: 2, Priority: -2, Source: "q", Selector: "x", Name: "n"}, "04 40 01 02 03 0171 0178 016e"},
	{native.Frame{Type: native.Credit, Subscription: 1, Count: 2}, "05 01 02"},
	{native.Frame{Type: native.Cancel, Subscription: 1}, "06 01"},
	{native.Frame{Type: native.Unsubscribe, Name: "n"}, "07 016e"},
	{native.Frame{Type: native.Settle, Flags: native.Answer, Tx: 1, Tag: 5, Outcome: native.Reject, Millis: 4, Text: "x"}, "08 02 01 05 03 04 0178"},
	{native.Frame{Type: native.Get, Source: "q", Selector: "x"}, "09 0171 0178"},
	{native.Frame{Type: native.Temporary, Flags: native.Topic, Name: "n"}, "0a 01 016e"},
	{native.Frame{Type: native.Begin, Tx: 1}, "0b 01"},
	{native.Frame{Type: native.Commit, Tx: 1, Number: 2}, "0c 01 02"},
	{native.Frame{Type: native.Rollback, Tx: 1}, "0d 01"},
	{native.Frame{Type: native.Prepare, Tx: 1, Name: "x"}, "0e 01 0178"},
	{native.Frame{Type: native.CommitPrepared, Name: "x"}, "0f 0178"},
	{native.Frame{Type: native.RollbackPrepared, Name: "x"}, "10 0178"},
	{native.Frame{Type: native.Recover}, "11"},
	{native.Frame{Type: native.Sync}, "12"},
	{native.Frame{Type: native.Goodbye}, "13"},
	{native.Frame{Type: native.Welcome, Millis: 1, Count: 2, Name: "i"}, "41 01 02 0169"},
	{native.Frame{Type: native.Done, Request: 1}, "42 01"},
	{native.Frame{Type: native.Refused, Request: 1, Code: native.Full, Text: "x"}, "43 01 06 0178"},
	{native.Frame{Type: native.Result, Request: 1, Text: "x"}, "44 01 0178"},
	{native.Frame{Type: native.Deliver, Flags: native.Redelivered, Subscription: 2, Tag: 3, ID: 4, Count: 5, Message: []byte{0xff}}, "45 01 02 03 04 05 ff"},
	{native.Frame{Type: native.Ended, Subscription: 2, Code: native.NotFound, Text: "x"}, "46 02 01 0178"},
	{native.Frame{Type: native.Close, Code: native.RolledBack, Text: "x"}, "47 09 0178"},
}

func unhex(t *testing.T, text string) []byte {
	b, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func TestEveryFrameHasItsSpecifiedBytes(t *testing.T) {
	for _, c := range frames {
		want, got := unhex(t, c.bytes), encode(&c.frame)
		if native.Length(got) != int64(len(want)) || string(got[native.HeaderLength:]) != string(want) {
			t.Errorf("got %x, want a length and %s", got, c.bytes)
		}
		var f native.Frame
		if err := f.Decode(want); err != nil || !cmp.Equal(f, c.frame) {
			t.Errorf("%s: %v\n%s", c.bytes, err, cmp.Diff(c.frame, f))
		}
	}
}

func TestAMalformedFrameIsRefusedWithItsFault(t *testing.T) {
	for bytes, want := range map[string]string{
		"":                          "empty",
		"7f":                        "no frame of type 0x7f",
		"05 01":                     "cut short",
		"07 05 6e":                  "cut short",
		"07 ffffffffffffffffff01":   "cut short",
		"0b ffffffffffffffffffff01": "over 64 bits",
		"12 00":                     "1 bytes after its last field",
		"03 08 00 00":               "flags that this version does not know",
	} {
		if err := new(native.Frame).Decode(unhex(t, bytes)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %q", bytes, err, want)
		}
	}
}

func TestASentMessageMustMeanSomething(t *testing.T) {
	if err := native.ReadSent(binary(sample), new(message.Message)); err != nil {
		t.Fatal(err)
	}
	for want, change := range map[string]func(*message.Message){
		"no destination": func(m *message.Message) { m.Destination = message.Destination{} },
		"persistence 3":  func(m *message.Message) { m.Persistence = 3 },
		"body kind 9":    func(m *message.Message) { m.BodyKind = 9 },
		"negative":       func(m *message.Message) { m.TTL.Duration = -1 },
		`property "n"`:   func(m *message.Message) { m.Properties.Set("n", message.SizedInt(message.KindUint8, 256)) },
		`property "t"`:   func(m *message.Message) { m.Properties.Set("t", message.Array(message.SizedInt(message.KindBool, 2))) },
	} {
		m := sample.Clone()
		change(m)
		if err := native.ReadSent(binary(m), m); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// Whatever decodes must encode to something that decodes the same, and a message
// that a Send may hold must survive being stored.
func FuzzFrame(f *testing.F) {
	for _, c := range frames {
		f.Add(encode(&c.frame)[native.HeaderLength:])
	}
	f.Add(encode(&native.Frame{Type: native.Send, Message: binary(sample)})[native.HeaderLength:])
	f.Fuzz(func(t *testing.T, data []byte) {
		var first, second native.Frame
		if first.Decode(data) != nil {
			return
		}
		if err := second.Decode(encode(&first)[native.HeaderLength:]); err != nil || !cmp.Equal(first, second, cmpopts.EquateEmpty()) {
			t.Fatalf("%v\n%s", err, cmp.Diff(first, second))
		}
		var sent, stored message.Message
		if first.Type != native.Send || native.ReadSent(first.Message, &sent) != nil {
			return
		}
		if err := native.ReadSent(binary(&sent), &stored); err != nil || string(binary(&stored)) != string(binary(&sent)) {
			t.Fatalf("%v: %x came back as %x", err, binary(&sent), binary(&stored))
		}
		if _, err := sent.Properties.MarshalJSON(); err != nil {
			t.Fatal(err)
		}
	})
}
