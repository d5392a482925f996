package amqp

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/sluicemq/sluice/core/broker/brokertest"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/core/vhosts"
	"github.com/sluicemq/sluice/protocols/amqp/internal/wire"
	"github.com/sluicemq/sluice/protocols/internal/conntest"
	"github.com/sluicemq/sluice/protocols/listener"
)

func TestMain(m *testing.M) {
	// The fuzzing engine listens for an interrupt.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("os/signal.NotifyContext.func1"))
}

// A rig is a listener on a real broker.
type rig struct {
	*brokertest.Hub
	t       testing.TB
	server  *Server
	ctx     context.Context
	stop    context.CancelFunc
	serving sync.WaitGroup
	// piped uses net.Pipe, which a test on a fake clock needs, in place of TCP.
	piped bool
}

func newRig(t testing.TB, config policy.Config, adjust ...func(*vhosts.Options)) *rig {
	return rigOn(t, brokertest.New(t, config, adjust...))
}

func rigOn(t testing.TB, hub *brokertest.Hub) *rig {
	r := &rig{Hub: hub, t: t, server: &Server{Env: listener.Env{Broker: hub.Broker, Users: hub.Users, Log: slog.New(slog.DiscardHandler)}}}
	r.ctx, r.stop = context.WithCancel(context.Background())
	t.Cleanup(func() {
		r.stop()
		r.serving.Wait()
	})
	return r
}

func onFakeClock(t *testing.T, test func(*testing.T, *rig), adjust ...func(*vhosts.Options)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, policy.Config{}, adjust...)
		r.piped = true
		test(t, r)
	})
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (r *rig) sockets() (near, far net.Conn) {
	if r.piped {
		return conntest.Pipe()
	}
	return conntest.TCP(r.t)
}

func (r *rig) serve(near, far net.Conn) net.Conn {
	r.serving.Go(func() { r.server.ServeConn(r.ctx, far) })
	r.t.Cleanup(func() { _ = near.Close() })
	return near
}

// A peer is a client that writes frames as they are given.
type peer struct {
	t          testing.TB
	conn       net.Conn
	unread     []byte
	frameMax   int
	heartbeats int // how many it has skipped
}

func (r *rig) dial() *peer {
	return &peer{t: r.t, conn: r.serve(r.sockets()), frameMax: wire.MaxFrameSize}
}

// peer returns a client that has logged in and opened channel 1.
func (r *rig) peer() *peer { return r.tunedPeer(0, 0, 0) }

func (r *rig) tunedPeer(channelMax uint16, frameMax uint32, heartbeat uint16) *peer {
	r.t.Helper()
	p := r.dial()
	p.login(channelMax, frameMax, heartbeat)
	return p
}

func (p *peer) login(channelMax uint16, frameMax uint32, heartbeat uint16) {
	p.t.Helper()
	p.greet()
	p.call(startOk("PLAIN", "\x00guest\x00guest"), wire.ConnectionTune)
	p.write(tuneOk(channelMax, frameMax, heartbeat))
	p.call(openHost("/"), wire.ConnectionOpenOk)
	p.call(openChannel(1), wire.ChannelOpenOk)
	if frameMax != 0 {
		p.frameMax = int(frameMax)
	}
}

func (p *peer) greet() wire.Decoder { return p.call([]byte(wire.ProtocolHeader), wire.ConnectionStart) }

func (p *peer) write(frames ...[]byte) {
	p.t.Helper()
	_, err := p.conn.Write(slices.Concat(frames...))
	must(p.t, err)
}

func (p *peer) call(frames []byte, answer wire.Method) wire.Decoder {
	p.t.Helper()
	p.write(frames)
	return p.expect(answer)
}

func (p *peer) next(patience time.Duration) (wire.Frame, error) {
	_ = p.conn.SetReadDeadline(time.Now().Add(patience))
	for {
		frame, size, protocolErr := wire.Cut(p.unread, p.frameMax-wire.Overhead)
		switch {
		case protocolErr != nil:
			return frame, protocolErr
		case size > len(p.unread):
			chunk := make([]byte, 32<<10)
			n, err := p.conn.Read(chunk)
			if n == 0 && err != nil {
				return frame, err
			}
			p.unread = append(p.unread, chunk[:n]...)
		case frame.Type == wire.HeartbeatFrame:
			p.unread = p.unread[size:]
			p.heartbeats++
		default:
			p.unread = p.unread[size:]
			return frame, nil
		}
	}
}

func (p *peer) frame(want wire.FrameType) []byte {
	p.t.Helper()
	frame, err := p.next(time.Minute)
	if err != nil || frame.Type != want {
		p.t.Fatalf("got %.200q and %v, want a %s frame", frame.Payload, err, want)
	}
	return frame.Payload
}

// expect reads a method, and returns its arguments.
func (p *peer) expect(want wire.Method) wire.Decoder {
	p.t.Helper()
	payload := p.frame(wire.MethodFrame)
	d := wire.Copy(payload)
	if got := d.Method(); got != want {
		p.t.Fatalf("got %s %.200q, want %s", got, payload[4:], want)
	}
	return d
}

// message reads a method with content, and returns the body.
func (p *peer) message(method wire.Method) string {
	p.t.Helper()
	p.expect(method)
	size, _ := wire.BodySize(p.frame(wire.HeaderFrame))
	var body []byte
	for len(body) < int(size) {
		body = append(body, p.frame(wire.BodyFrame)...)
	}
	return string(body)
}

// refused expects a close that names the cause, of the channel for a soft error and else of the connection.
func (p *peer) refused(code wire.Code, cause string) {
	p.t.Helper()
	if code.Soft() {
		p.closedWith(wire.ChannelClose, code, cause)
	} else {
		p.ended(code, cause)
	}
}

func (p *peer) closedWith(method wire.Method, code wire.Code, cause string) {
	p.t.Helper()
	d := p.expect(method)
	if got, text := wire.Code(d.Short()), d.ShortString(); got != code || !strings.Contains(text, cause) {
		p.t.Fatalf("closed with %d %q, want %d %q", got, text, code, cause)
	}
}

func (p *peer) ended(code wire.Code, cause string) {
	p.t.Helper()
	p.closedWith(wire.ConnectionClose, code, cause)
	_, _ = p.conn.Write(wire.Begin(nil, 0, wire.ConnectionCloseOk).End()) // the hub need not wait for it
	if frame, err := p.next(time.Minute); !errors.Is(err, io.EOF) {
		p.t.Fatalf("got %q and %v, want the end of the connection", frame.Payload, err)
	}
	_ = p.conn.Close()
}

// silentFor expects nothing but heartbeats. It is for the fake clock.
func (p *peer) silentFor(d time.Duration) {
	p.t.Helper()
	frame, err := p.next(d)
	if timeout, ok := errors.AsType[net.Error](err); !ok || !timeout.Timeout() {
		p.t.Fatalf("got %q and %v, want silence", frame.Payload, err)
	}
}

// The frames of a client. Those without a channel argument are for channel 1.

func on(method wire.Method) wire.Builder { return wire.Begin(nil, 1, method) }

func rawFrame(kind wire.FrameType, channel uint16, payload string) []byte {
	frame := wire.AppendBody(nil, channel, []byte(payload))
	frame[0] = byte(kind)
	return frame
}

func startOk(mechanism, response string) []byte {
	capabilities := message.Properties{
		{Name: "connection.blocked", Value: message.Bool(true)}, {Name: "consumer_cancel_notify", Value: message.Bool(true)},
	}
	return wire.Begin(nil, 0, wire.ConnectionStartOk).Table(message.Properties{{Name: "capabilities", Value: message.Table(capabilities)}}).
		ShortString(mechanism).LongString(response).ShortString("en_US").End()
}

func tuneOk(channelMax uint16, frameMax uint32, heartbeat uint16) []byte {
	return wire.Begin(nil, 0, wire.ConnectionTuneOk).Short(channelMax).Long(frameMax).Short(heartbeat).End()
}

func openHost(name string) []byte {
	return wire.Begin(nil, 0, wire.ConnectionOpen).ShortString(name).ShortString("").Bit(false).End()
}

func openChannel(number uint16) []byte {
	return wire.Begin(nil, number, wire.ChannelOpen).ShortString("").End()
}

func closeFrame(channel uint16) []byte {
	return wire.Errorf(wire.Success, "done").AppendClose(nil, channel, 0)
}

func declareDurable(name string, arguments ...message.Property) []byte {
	return on(wire.QueueDeclare).Short(0).ShortString(name).Octet(2).Table(arguments).End()
}

// Bits of basic.publish and of basic.consume.
const (
	mandatory, immediate = 1, 2
	noAck                = 2
)

func publishMethod(channel uint16, exchange, key string, bits uint8) []byte {
	return wire.Begin(nil, channel, wire.BasicPublish).Short(0).ShortString(exchange).ShortString(key).Octet(bits).End()
}

func contentHeader(channel uint16, size int) []byte {
	return wire.AppendHeader(nil, channel, &message.Message{Body: make([]byte, size)})
}

func publishFrames(exchange, key string, bits uint8, m *message.Message) []byte {
	frames := wire.AppendHeader(publishMethod(1, exchange, key, bits), 1, m)
	for part := range slices.Chunk(m.Body, wire.MinFrameSize-wire.Overhead) {
		frames = wire.AppendBody(frames, 1, part)
	}
	return frames
}

func publishTo(queue, body string) []byte {
	return publishFrames("", queue, 0, &message.Message{Body: []byte(body)})
}

func consumeFrom(queue, tag string, bits uint8, arguments ...message.Property) []byte {
	return on(wire.BasicConsume).Short(0).ShortString(queue).ShortString(tag).Octet(bits).Table(arguments).End()
}

func getFrom(queue string) []byte {
	return on(wire.BasicGet).Short(0).ShortString(queue).Bit(false).End()
}

func ackFrame(tag uint64) []byte { return on(wire.BasicAck).LongLong(tag).Bit(false).End() }

func selectConfirms() []byte { return on(wire.ConfirmSelect).Bit(false).End() }
