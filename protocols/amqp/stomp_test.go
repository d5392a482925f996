package amqp

import (
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/core/policy"
	stompwire "github.com/sluicemq/sluice/internal/wire/stomp"
	"github.com/sluicemq/sluice/protocols/listener"
	"github.com/sluicemq/sluice/protocols/stomp"
)

// A stomper is a STOMP client of the same broker.
type stomper struct {
	t       testing.TB
	conn    net.Conn
	decoder stompwire.Decoder
	unread  []byte
}

func (r *rig) stomper() *stomper {
	near, far := r.sockets()
	r.serving.Go(func() {
		(&stomp.Server{Env: listener.Env{Broker: r.Broker, Users: r.Users, Log: r.server.Log}}).ServeConn(r.ctx, far)
	})
	r.t.Cleanup(func() { _ = near.Close() })
	s := &stomper{t: r.t, conn: near, decoder: stompwire.Decoder{MaxBody: 1 << 20}}
	s.write("CONNECT", "", "accept-version:1.2")
	s.expect("CONNECTED", "")
	s.decoder.Version = stompwire.V12
	return s
}

func (s *stomper) write(command, body string, headers ...string) {
	s.t.Helper()
	_, err := io.WriteString(s.conn, command+"\n"+strings.Join(headers, "\n")+"\n\n"+body+"\x00")
	must(s.t, err)
}

func (s *stomper) do(command, body string, headers ...string) {
	s.t.Helper()
	s.write(command, body, append(headers, "receipt:r")...)
	s.expect("RECEIPT", "")
}

func (s *stomper) expect(command, body string, headers ...string) *stompwire.Frame {
	s.t.Helper()
	must(s.t, s.conn.SetReadDeadline(time.Now().Add(time.Minute)))
	f := new(stompwire.Frame)
	for {
		n, err := s.decoder.Decode(s.unread, f)
		must(s.t, err)
		s.unread = s.unread[n:]
		if f.Command != "" {
			break
		}
		chunk := make([]byte, 4096)
		n, err = s.conn.Read(chunk)
		must(s.t, err)
		s.unread = append(s.unread, chunk[:n]...)
	}
	if f.Command != command || string(f.Body) != body {
		s.t.Fatalf("got %s %q %q, want %s %q", f.Command, f.Headers, f.Body, command, body)
	}
	for _, header := range headers {
		if name, want, _ := strings.Cut(header, ":"); f.Get(name) != want {
			s.t.Errorf("got %q, want %s", f.Headers, header)
		}
	}
	return f
}

func TestAStompMessageArrivesOverAMQP(t *testing.T) {
	r := newRig(t, policy.Config{})
	s, c := r.stomper(), r.client()
	s.do("SEND", "a\x00b", "destination:/queue/q", "content-length:3", "content-type:a/b", "correlation-id:7", "priority:9",
		"persistent:true", "expiration:600000", "weight:12", `note:a\cb`)
	c.declare("q", nil) // a queue made over STOMP is durable, with no arguments
	d := c.get("q", "a\x00b")
	if d.ContentType != "a/b" || d.CorrelationId != "7" || d.Priority != 9 || d.DeliveryMode != 2 || d.Expiration != "600000" || d.RoutingKey != "q" {
		t.Errorf("got %+v", d)
	}
	if diff := cmp.Diff(amqp.Table{"weight": "12", "note": "a:b"}, d.Headers); diff != "" {
		t.Error(diff)
	}
}

func TestAnAMQPMessageArrivesOverStomp(t *testing.T) {
	r := newRig(t, policy.Config{})
	s, c := r.stomper(), r.client()
	c.declare("q", nil)
	s.do("SUBSCRIBE", "", "id:0", "destination:/queue/q", "selector:weight > 9")
	c.publish("", "q", amqp.Publishing{Body: []byte("light"), Headers: amqp.Table{"weight": int32(9)}})
	c.publish("", "q", amqp.Publishing{
		Body: []byte("a\x00b"), ContentType: "a/b", CorrelationId: "7", Priority: 9, DeliveryMode: 2,
		Headers: amqp.Table{"weight": int16(12), "ratio": 1.5, "yes": true, "note": "a:b\nc"},
	})
	s.expect("MESSAGE", "a\x00b", "destination:/queue/q", "content-type:a/b", "correlation-id:7", "priority:9", "persistent:true",
		"weight:12", "ratio:1.5", "yes:true", "note:a:b\nc")
	c.drains("q", "light")
}

func TestTopicsAndExchangesAreSharedWithStomp(t *testing.T) {
	r := newRig(t, policy.Config{})
	s, c := r.stomper(), r.client()
	c.exchange("x", "direct", nil)
	c.bound("q", "amq.topic", "out.#", nil)
	c.bound("q", "x", "out", nil)
	s.do("SEND", "by topic", "destination:/topic/out.a.b")
	s.do("SEND", "by exchange", "destination:/exchange/x/out")
	c.drains("q", "by topic", "by exchange")

	s.do("SUBSCRIBE", "", "id:0", "destination:/topic/in.*")
	s.do("SUBSCRIBE", "", "id:1", "destination:/exchange/x/in")
	c.publish("amq.topic", "in.a", text("by topic"))
	s.expect("MESSAGE", "by topic", "destination:/topic/in.a")
	c.publish("x", "in", text("by exchange"))
	s.expect("MESSAGE", "by exchange", "destination:/exchange/x/in")
}

func TestRequestsAreAnsweredAcrossProtocols(t *testing.T) {
	r := newRig(t, policy.Config{})
	s, c := r.stomper(), r.client()
	s.do("SUBSCRIBE", "", "id:0", "destination:/queue/answers")
	for _, replyTo := range []string{"/temp-queue/mine", "/queue/answers"} {
		s.do("SEND", "ping", "destination:/queue/to-amqp", "reply-to:"+replyTo)
		c.send(c.get("to-amqp", "ping").ReplyTo, "pong")
		s.expect("MESSAGE", "pong")
	}

	s.do("SUBSCRIBE", "", "id:1", "destination:/queue/to-stomp")
	direct, err := c.Consume(directReplyTo, "", true, false, false, false, nil)
	must(t, err)
	private, err := c.QueueDeclare("", false, false, true, false, nil)
	must(t, err)
	for replyTo, answers := range map[string]<-chan amqp.Delivery{directReplyTo: direct, private.Name: c.consume(private.Name, nil)} {
		c.publish("", "to-stomp", amqp.Publishing{Body: []byte("ping"), ReplyTo: replyTo})
		s.do("SEND", "pong", "destination:"+s.expect("MESSAGE", "ping").Get("reply-to"))
		c.next(answers, "pong")
	}
}
