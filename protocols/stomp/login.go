package stomp

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/naming"
	wire "github.com/sluicemq/sluice/internal/wire/stomp"
	"github.com/sluicemq/sluice/protocols/internal/socket"
	"github.com/sluicemq/sluice/protocols/listener"
)

const (
	minHeartbeat = time.Second
	// maxLoginBody bounds the body of a frame from a client that is not known yet.
	maxLoginBody = 64 << 10
	// stomp-php offers durable subscriptions and prefetch only to a broker that it knows by name.
	defaultServerName = "Sluice (activemq-compatible)"
)

var errVersion = headerError{
	errors.New("no version in accept-version is supported; the supported versions are " + wire.Versions),
	wire.Header{Name: "version", Value: wire.Versions},
}

// terms are what the handshake agrees on.
type terms struct {
	Version            wire.Version
	Beat               wire.HeartBeat
	Newline, WebSocket bool
	// Request is the request-id or receipt of CONNECT, which CONNECTED echoes, as ActiveMQ's does.
	Request string
}

// IdleTimeout implements listener.Terms.
func (t terms) IdleTimeout() time.Duration { return 2 * t.Beat.Receive }

func (t terms) format() format { return format{t.Version, t.Newline} }

// Handshake implements listener.Handler. It reads CONNECT.
func (c *connection) Handshake(ctx context.Context) (options broker.ConnOptions, t terms, err error) {
	c.decoder.MaxBody = maxLoginBody
	err = c.nextFrame()
	if errors.Is(err, socket.ErrDeadline) {
		err = fmt.Errorf("no login within %s; send CONNECT, ending in a blank line and a NUL byte", listener.LoginTimeout)
	}
	if err != nil {
		return options, t, err
	}
	f := &c.frame
	t, err = c.negotiate(f)
	if err != nil {
		return options, t, err
	}
	c.format = t.format() // for CloseFrame, which a relayed client may get from this node
	options.User, err = c.Login(ctx, f.Get("login"), f.Get("passcode"))
	if err != nil {
		return options, t, fmt.Errorf("login refused: %w", err)
	}
	options.ClientID = strings.Clone(f.Get("client-id"))
	options.Host, err = c.server.virtualHost(ctx, f.Get("host"))
	return options, t, err
}

func (c *connection) negotiate(f *wire.Frame) (terms, error) {
	if f.Command != wire.Connect && f.Command != wire.Stomp {
		return terms{}, fmt.Errorf("the first frame must be CONNECT, not %s", f.Command)
	}
	version, ok := wire.Negotiate(f.Get("accept-version"))
	if !ok {
		return terms{}, errVersion
	}
	beat, err := c.negotiateHeartbeat(f)
	return terms{
		Version: version, Beat: beat, Newline: c.server.Settings.trailingNewline(), WebSocket: c.IsWebSocket(),
		Request: strings.Clone(f.Find("request-id", "receipt").Value),
	}, err
}

// RefusalFrame implements listener.Handler. It is in STOMP 1.0, since the client has been told no version.
func (c *connection) RefusalFrame(err error) []byte {
	return format{wire.V10, c.server.Settings.trailingNewline()}.errorFrame(c.withReceipt(err))
}

// Start implements listener.Handler. It queues CONNECTED.
func (c *connection) Start(t terms) error {
	version, beat := t.Version, t.Beat
	c.session = c.Core.Session(0)
	c.format, c.webSocket = t.format(), t.WebSocket
	c.decoder.Version, c.decoder.MaxBody = version, int(c.MaxMessageSize())
	b := wire.AppendCommand(nil, wire.Connected)
	b = wire.V10.AppendHeader(b, "version", version.String())
	b = wire.V10.AppendHeader(b, "heart-beat", beat.String())
	b = wire.V10.AppendHeader(b, "session", rand.Text())
	b = wire.V10.AppendHeader(b, "server", cmp.Or(c.server.Settings.ServerName, defaultServerName))
	if t.Request != "" {
		b = wire.V10.AppendHeader(wire.V10.AppendHeader(b, "response-id", t.Request), "receipt-id", t.Request)
	}
	c.Core.Reply(c.format.end(b))

	if beat.Send > 0 {
		// Early, since some clients allow no margin.
		c.Socket.StartHeartbeats(beat.Send/2, []byte{'\n'})
	}
	return nil
}

// negotiateHeartbeat returns the server's side of the heartbeats, which is what the
// client asks for if that is not too often.
func (c *connection) negotiateHeartbeat(f *wire.Frame) (wire.HeartBeat, error) {
	value := f.Get("heart-beat")
	if value == "" {
		return wire.HeartBeat{Receive: c.server.Settings.DefaultHeartbeat}, nil
	}
	asked, err := wire.ParseHeartBeat(value)
	var agreed wire.HeartBeat
	if asked.Receive > 0 {
		agreed.Send = max(asked.Receive, minHeartbeat)
	}
	if asked.Send > 0 {
		agreed.Receive = max(asked.Send, minHeartbeat)
	}
	return agreed, err
}

// virtualHost reads the header host. Many clients put the address that they dialled there,
// so a name that has never been a virtual host means the default one.
func (s *Server) virtualHost(ctx context.Context, name string) (string, error) {
	if name == "" || s.Broker.HasHost(name) {
		return name, nil
	}
	if s.WasHost == nil {
		return naming.DefaultHost, nil
	}
	switch removed, err := s.WasHost(ctx, name); {
	case err != nil:
		return "", fmt.Errorf("cannot tell yet whether %.80q is a virtual host; connect again: %w", name, err)
	case removed:
		return "", fmt.Errorf("virtual host %.80q has been removed; for the default one, give the header host:/", name)
	}
	return naming.DefaultHost, nil
}
