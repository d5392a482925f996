package amqp

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/protocols/amqp/internal/wire"
	"github.com/sluicemq/sluice/protocols/internal/conntest"
)

// A script is a client that says its piece and hangs up.
type script struct {
	conntest.Local
	input  *bytes.Reader
	output bytes.Buffer
}

func (s *script) Read(p []byte) (int, error)     { return s.input.Read(p) }
func (s *script) Write(p []byte) (int, error)    { return s.output.Write(p) }
func (*script) Close() error                     { return nil }
func (*script) SetReadDeadline(time.Time) error  { return nil }
func (*script) SetWriteDeadline(time.Time) error { return nil }

func (r *rig) play(input ...[]byte) []byte {
	s := &script{input: bytes.NewReader(slices.Concat(input...))}
	r.server.ServeConn(r.ctx, s)
	return s.output.Bytes()
}

func opening() []byte { return slices.Concat(tuneOk(0, 0, 0), openHost("/"), openChannel(1)) }

// FuzzConnection plays any bytes to a listener with a broker behind it. The
// answer must be well formed, and what was stored must replay.
func FuzzConnection(f *testing.F) {
	text := func(name, value string) message.Property {
		return message.Property{Name: name, Value: message.String(value)}
	}
	number := func(name string, n int64) message.Property {
		return message.Property{Name: name, Value: message.Int(n)}
	}
	rich := &message.Message{
		Body: []byte("body"), Persistence: message.Persistent, Priority: message.PriorityOf(3), TTL: message.TTLOf(time.Minute), ID: "m",
		Properties: message.Properties{text("k", "v"), number("x-delay", 0), {Name: "CC", Value: message.Array(message.String("q"))}},
	}
	bind := func(method wire.Method, to, from string) []byte {
		return on(method).Short(0).ShortString(to).ShortString(from).ShortString("a.#").Bit(false).Table(message.Properties{text("x-match", "any")}).End()
	}
	for _, frames := range [][][]byte{
		{selectConfirms(), publishFrames("", "q", mandatory, rich), getFrom("q"), ackFrame(1), closeFrame(1), closeFrame(0)},
		{on(wire.TxSelect).End(), publishTo("q", "a"), on(wire.TxCommit).End(), getFrom("q"), ackFrame(1), on(wire.TxRollback).End()},
		{
			declareDurable("d", text("x-dead-letter-exchange", ""), text("x-dead-letter-routing-key", "q"), number("x-max-length", 1), number("x-max-priority", 5)),
			publishFrames("", "d", 0, rich), publishTo("d", ""), getFrom("d"), on(wire.BasicNack).LongLong(1).Octet(1).End(), getFrom("q"),
		},
		{
			on(wire.ExchangeDeclare).Short(0).ShortString("x").ShortString("topic").Octet(2).Table(message.Properties{text("alternate-exchange", "x")}).End(),
			bind(wire.QueueBind, "q", "x"), bind(wire.ExchangeBind, "x", "amq.headers"), publishFrames("x", "a.b", mandatory, rich),
			bind(wire.ExchangeUnbind, "x", "amq.headers"), on(wire.ExchangeDelete).Short(0).ShortString("x").Octet(0).End(),
		},
		{
			on(wire.BasicQos).Long(0).Short(1).Bit(false).End(), consumeFrom("q", "c", 0, text("x-selector", "k = 'v'")), publishFrames("", "q", 0, rich),
			on(wire.BasicRecover).Bit(true).End(), on(wire.BasicCancel).ShortString("c").Bit(false).End(),
			on(wire.QueuePurge).Short(0).ShortString("").Bit(false).End(), on(wire.QueueDelete).Short(0).ShortString("q").Octet(0).End(),
		},
		{consumeFrom(directReplyTo, "", noAck), publishFrames("", "q", 0, &message.Message{ReplyTo: directReplyTo}), getFrom("q")},
	} {
		f.Add(true, slices.Concat(frames...))
	}
	f.Add(false, opening())
	f.Fuzz(func(t *testing.T, opened bool, input []byte) {
		r := newRig(t, policy.Config{})
		if opened {
			input = slices.Concat(opening(), declareDurable("q"), input)
		}
		// The login is fixed, because a wrong password is slow on purpose.
		output := r.play([]byte(wire.ProtocolHeader), startOk("PLAIN", "\x00guest\x00guest"), input)
		for len(output) > 0 {
			frame, size, protocolErr := wire.Cut(output, wire.MaxFrameSize-wire.Overhead)
			if protocolErr != nil || size > len(output) {
				t.Fatalf("the hub wrote a bad frame, %.80q: %v", output, protocolErr)
			}
			output = output[size:]
			if frame.Type == wire.HeaderFrame {
				// A dead letter's history may nest a client's value too deeply to be sent again.
				if protocolErr := new(wire.Content).Decode(frame.Payload); protocolErr != nil && protocolErr.Code != wire.SyntaxError {
					t.Fatalf("the hub wrote a bad header, %q: %v", frame.Payload, protocolErr)
				}
			}
		}
		must(t, r.Ready())
		r.Restart()
	})
}
