package stomp

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/broker/brokertest"
	"github.com/sluicemq/sluice/core/policy"
	wire "github.com/sluicemq/sluice/internal/wire/stomp"
	"github.com/sluicemq/sluice/protocols/internal/conntest"
	"github.com/sluicemq/sluice/protocols/listener"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A rig is a listener on a real broker.
type rig struct {
	*brokertest.Hub
	t       *testing.T
	server  *Server
	ctx     context.Context
	stop    context.CancelFunc
	serving sync.WaitGroup
	// piped uses net.Pipe, which a test on a fake clock needs, in place of TCP.
	piped bool
}

func newRig(t *testing.T, config policy.Config) *rig {
	t.Helper()
	r := &rig{Hub: brokertest.New(t, config), t: t}
	r.server = &Server{Env: listener.Env{Broker: r.Broker, Users: r.Users, Log: slog.New(slog.DiscardHandler)}}
	r.ctx, r.stop = context.WithCancel(context.Background())
	t.Cleanup(func() {
		r.stop()
		r.serving.Wait()
	})
	return r
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (r *rig) setUsers(config access.Config) {
	r.t.Helper()
	must(r.t, r.Users.Replace(config))
}

func (r *rig) sockets() (near, far net.Conn) {
	if r.piped {
		return conntest.Pipe()
	}
	return conntest.TCP(r.t)
}

func (r *rig) attach(near, far net.Conn) *peer {
	r.serving.Go(func() { r.server.ServeConn(r.ctx, far) })
	r.t.Cleanup(func() { _ = near.Close() })
	return &peer{t: r.t, conn: near, decoder: wire.Decoder{MaxBody: 1 << 30}}
}

func (r *rig) dial() *peer { return r.attach(r.sockets()) }

// connect logs in on 1.2, unless the headers say otherwise.
func (r *rig) connect(headers ...string) *peer {
	r.t.Helper()
	p := r.dial()
	p.login(headers...)
	return p
}

// A peer is a client that writes frames as they are given.
type peer struct {
	t       *testing.T
	conn    net.Conn
	decoder wire.Decoder
	unread  []byte
}

func (p *peer) login(headers ...string) *wire.Frame {
	p.t.Helper()
	p.frame("CONNECT", append(headers, "accept-version:1.2")...)
	f := p.expect("CONNECTED")
	p.decoder.Version, _ = wire.Negotiate(f.Get("version"))
	return f
}

func (p *peer) raw(text string) {
	p.t.Helper()
	_, err := io.WriteString(p.conn, text)
	must(p.t, err)
}

func frameText(command, body string, headers []string) string {
	return strings.Join(append([]string{command}, headers...), "\n") + "\n\n" + body + "\x00"
}

func (p *peer) frame(command string, headers ...string) {
	p.t.Helper()
	p.raw(frameText(command, "", headers))
}

// do sends a frame, whose receipt must be the next frame to arrive.
func (p *peer) do(command string, headers ...string) {
	p.t.Helper()
	p.frame(command, append(headers, "receipt:done")...)
	p.expect("RECEIPT", "receipt-id:done")
}

// send is do for a SEND.
func (p *peer) send(destination, body string, headers ...string) {
	p.t.Helper()
	p.raw(frameText("SEND", body, append(headers, "destination:"+destination, "receipt:sent")))
	p.expect("RECEIPT", "receipt-id:sent")
}

func (p *peer) next() (*wire.Frame, error) {
	f := new(wire.Frame)
	for {
		n, err := p.decoder.Decode(p.unread, f)
		p.unread = p.unread[n:]
		if err != nil || f.Command != "" {
			return f, err
		}
		chunk := make([]byte, 32<<10)
		_ = p.conn.SetReadDeadline(time.Now().Add(time.Minute))
		n, err = p.conn.Read(chunk)
		if n == 0 && err != nil {
			return nil, err
		}
		p.unread = append(p.unread, chunk[:n]...)
	}
}

// expect reads a frame. A header given without a colon must be absent.
func (p *peer) expect(command string, headers ...string) *wire.Frame {
	p.t.Helper()
	f, err := p.next()
	if err != nil {
		p.t.Fatalf("waiting for %s: %v", command, err)
	}
	if f.Command != command {
		p.t.Fatalf("got %s %q %.80q, want %s", f.Command, f.Headers, f.Body, command)
	}
	for _, header := range headers {
		name, want, present := strings.Cut(header, ":")
		if got, found := f.Lookup(name); got != want || found != present {
			p.t.Fatalf("got %s %q, want %q", command, f.Headers, header)
		}
	}
	return f
}

// message reads a MESSAGE and returns the header that acknowledges it.
func (p *peer) message(body string, headers ...string) string {
	p.t.Helper()
	f := p.expect("MESSAGE", headers...)
	if !bytes.Equal(f.Body, []byte(body)) || f.Get("ack") != f.Get("message-id") {
		p.t.Fatalf("got %.80q with %q, want %.80q", f.Body, f.Headers, body)
	}
	return "id:" + f.Get("ack")
}

// refused expects an ERROR that names the cause, and then a clean close.
func (p *peer) refused(cause string, headers ...string) {
	p.t.Helper()
	if f := p.expect("ERROR", headers...); !strings.Contains(f.Get("message"), cause) {
		p.t.Fatalf("the error is %q, want %q", f.Get("message"), cause)
	}
	p.closed()
}

func (p *peer) closed() {
	p.t.Helper()
	if f, err := p.next(); !errors.Is(err, io.EOF) {
		p.t.Fatalf("got %v and %v, want the end of the connection", f, err)
	}
	_ = p.conn.Close()
}

func (p *peer) disconnect() {
	p.t.Helper()
	p.do("DISCONNECT")
	p.closed()
}

// holds checks all that is waiting in a queue, by browsing it.
func (r *rig) holds(queue string, bodies ...string) {
	r.t.Helper()
	p := r.connect()
	p.do("SUBSCRIBE", "id:b", "destination:"+queue, "browser:true")
	for _, body := range bodies {
		p.message(body, "browser")
	}
	p.message("", "browser:end", "subscription:b")
	p.disconnect()
}
