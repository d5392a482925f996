package native_test

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/broker/brokertest"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/policy"
	wire "github.com/sluicemq/sluice/internal/wire/native"
	"github.com/sluicemq/sluice/protocols/listener"
	"github.com/sluicemq/sluice/protocols/native"
)

// The Go client's tests cover what a well-behaved client meets. These cover the rest.

// converse sends bytes and then stays silent. It returns the hub's frames but for
// pings, what it logged, and how long it kept the connection.
func converse(t *testing.T, sent []byte) (frames []wire.Frame, logged string, took time.Duration) {
	synctest.Test(t, func(t *testing.T) {
		hub, log, began := brokertest.New(t, policy.Config{Limits: policy.Limits{MaxMessageSize: 1 << 20}}), new(bytes.Buffer), time.Now()
		server := &native.Server{Env: listener.Env{Broker: hub.Broker, Users: hub.Users, Log: slog.New(slog.NewTextHandler(log, nil)), DefaultUser: access.System("test")}}
		server.Recognize = func(first []byte) string { return map[string]string{"STOMP\n": "stomp"}[string(first)] }
		near, far := net.Pipe()
		ctx, stop := context.WithTimeout(t.Context(), time.Minute)
		defer stop()
		go server.ServeConn(ctx, far)
		go func() { _, _ = near.Write(sent) }() // The hub may hang up first.
		data, _ := io.ReadAll(near)
		data, ok := bytes.CutPrefix(data, []byte(wire.Preamble))
		if !ok {
			t.Fatalf("the answer begins %.20q", data)
		}
		for len(data) > 0 {
			var f wire.Frame
			end := wire.HeaderLength + wire.Length(data)
			if err := f.Decode(data[wire.HeaderLength:end]); err != nil {
				t.Fatal(err)
			}
			data = data[end:]
			if f.Type != wire.Ping {
				frames = append(frames, f)
			}
		}
		synctest.Wait()
		logged, took = log.String(), time.Since(began)
	})
	return frames, logged, took
}

func session(frames ...wire.Frame) []byte {
	b := (&wire.Frame{Type: wire.Hello}).Append([]byte(wire.Preamble), 0)
	for _, f := range frames {
		b = append(f.Append(b, len(f.Message)), f.Message...)
	}
	return b
}

var job = (&message.Message{Destination: message.Queue("jobs")}).AppendHead(nil)

func TestAConnectionThatCannotGoOnIsToldAndLoggedWhy(t *testing.T) {
	for sent, want := range map[string]string{
		"JORAM\x00\x05\x00": "speaks Joram's own protocol",
		"STOMP\n":           "listen.stomp",
		"\x16\x03\x01":      "this listener has no tls",
		"?":                 "began with",
		"SLU":               "no login within 10s",
		wire.Magic + "\x00": "no version 0",

		wire.Preamble + "\x00\x00\x00\x01\x12":                                              "must be Hello",
		wire.Preamble + "\x00\x10\x00\x00":                                                  "the limit is 131072",
		string(session()) + "\xff\xff\xff\xff":                                              "limits.max_message_size",
		string(session()) + "\x00\x00\x00\x01\x30":                                          "no frame of type 0x30",
		string(session(wire.Frame{Type: wire.Done})):                                        "not a request",
		string((&wire.Frame{Type: wire.Hello, Millis: 1}).Append([]byte(wire.Preamble), 0)): "heartbeats stopped",
	} {
		frames, logged, took := converse(t, []byte(sent))
		if last := frames[len(frames)-1]; last.Type != wire.Close || !strings.Contains(last.Text, want) || !strings.Contains(logged, want) || took > 15*time.Second {
			t.Errorf("%q ends after %v with %+v and the log %q; want %q", sent, took, last, logged, want)
		}
	}
}

func TestALaterVersionIsOfferedThisOneAndToldOfAStop(t *testing.T) {
	sent := session()
	sent[len(wire.Magic)] = 9
	if frames, _, _ := converse(t, sent); len(frames) != 2 || frames[0].Type != wire.Welcome || frames[1].Code != wire.Unavailable {
		t.Errorf("got %+v", frames)
	}
}

func TestABadRequestIsRefusedByItsNumberAndTheNextIsServed(t *testing.T) {
	for want, f := range map[string]wire.Frame{
		"malformed":         {Type: wire.Send, Message: job[:3]},
		"named its series":  {Type: wire.Send, Number: 1, Message: job},
		"255 bytes each":    {Type: wire.Send, Flags: wire.Keyed, Key: strings.Repeat("k", 256), Message: job},
		"no transaction 2":  {Type: wire.Send, Tx: 2, Message: job},
		"has no number":     {Type: wire.Send, Tx: 1, Number: 1, Message: job},
		"which 1 is not":    {Type: wire.Begin, Tx: 1},
		"an xid has":        {Type: wire.Prepare, Tx: 1},
		"rolled back":       {Type: wire.Commit},
		"which 0 is not":    {Type: wire.Subscribe, Source: "jobs"},
		"no subscription 3": {Type: wire.Credit, Subscription: 3},
		"delivery tag 9":    {Type: wire.Settle, Tag: 9},
		"no outcome 4":      {Type: wire.Settle, Tag: 1, Outcome: 4},
		"subscribe to it":   {Type: wire.Get, Source: "/topic/news"},
	} {
		frames, _, _ := converse(t, session(wire.Frame{Type: wire.Begin, Tx: 1}, wire.Frame{Type: wire.Ping}, f, wire.Frame{Type: wire.Sync}, wire.Frame{Type: wire.Goodbye}))
		last := frames[len(frames)-3:]
		if last[0].Type != wire.Refused || last[0].Request != 2 || !strings.Contains(last[0].Text, want) || last[1].Request != 3 || last[2].Code != 0 {
			t.Errorf("got %+v, want %q", last, want)
		}
	}
}
