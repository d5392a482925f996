package stomp

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/broker"
	wire "github.com/sluicemq/sluice/internal/wire/stomp"
	"github.com/sluicemq/sluice/protocols/relay"
)

const (
	loginTime    = 10 * time.Second
	minHeartbeat = time.Second
	// maxLoginBody bounds the body of a frame from a client that is not known yet.
	maxLoginBody = 64 << 10
	// stomp-php offers durable subscriptions and prefetch only to a broker that it knows by name.
	defaultServerName = "Sluice (activemq-compatible)"
)

var errVersion = errors.New("no version in accept-version is supported; the supported versions are " + wire.Versions)

// terms are what the handshake settles.
type terms struct {
	Version            wire.Version
	Beat               wire.HeartBeat
	Newline, WebSocket bool
	// Request is what the client wants CONNECTED to answer to, as ActiveMQ's does.
	Request string
}

func (t terms) silence() time.Duration { return 2 * t.Beat.Receive }

// open reads CONNECT, and attaches the client to its virtual host. There is a
// passage if another node serves that.
func (c *connection) open(ctx context.Context) (t terms, passage *relay.Tunnel, err error) {
	deadline := time.Now().Add(loginTime)
	c.socket.SetDeadline(deadline)
	c.decoder.MaxBody = maxLoginBody
	if err := c.nextFrame(); err != nil {
		return t, nil, err
	}
	f := &c.frame
	if f.Command != wire.Connect && f.Command != wire.Stomp {
		return t, nil, fmt.Errorf("the first frame must be CONNECT, not %s", f.Command)
	}
	version, ok := wire.Negotiate(f.Get("accept-version"))
	if !ok {
		return t, nil, errVersion
	}
	t = terms{Version: version, Newline: c.format.newline, WebSocket: c.client.webSocket}
	t.Request = strings.Clone(f.Find("request-id", "receipt").Value)
	if t.Beat, err = c.negotiateHeartbeat(f); err != nil {
		return t, nil, err
	}
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	passage, err = c.attach(ctx, f, t)
	return t, passage, err
}

// welcome queues CONNECTED.
func (c *connection) welcome(t terms) {
	version, beat := t.Version, t.Beat
	c.session = c.core.Session(0)
	c.format, c.decoder.Version, c.decoder.MaxBody = format{version, t.Newline}, version, c.maxBody()
	b := wire.AppendCommand(nil, wire.Connected)
	b = wire.V10.AppendHeader(b, "version", version.String())
	b = wire.V10.AppendHeader(b, "heart-beat", beat.String())
	b = wire.V10.AppendHeader(b, "session", rand.Text())
	b = wire.V10.AppendHeader(b, "server", cmp.Or(c.server.Settings.ServerName, defaultServerName))
	if t.Request != "" {
		b = wire.V10.AppendHeader(wire.V10.AppendHeader(b, "response-id", t.Request), "receipt-id", t.Request)
	}
	c.core.Reply(c.format.end(b))

	c.socket.SetDeadline(time.Time{})
	c.socket.SetIdleTimeout(t.silence())
	if beat.Send > 0 {
		// Early, since some clients allow no margin.
		c.socket.StartHeartbeats(beat.Send/2, []byte{'\n'})
	}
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

func (c *connection) attach(ctx context.Context, f *wire.Frame, t terms) (passage *relay.Tunnel, _ error) {
	user, err := c.identify(ctx, f)
	if err != nil {
		return nil, fmt.Errorf("login refused: %w", err)
	}
	c.clientID = strings.Clone(f.Get("client-id"))
	options := broker.ConnOptions{User: user, ClientID: c.clientID, Protocol: "stomp", Remote: c.client.addr.String()}
	if options.Host, err = c.server.virtualHost(ctx, f.Get("host")); err != nil {
		return nil, err
	}
	if c.core, passage, err = relay.Connect(ctx, c.server.Cluster, c.server.Broker, options, t); err != nil {
		return nil, err
	}
	c.server.Log.Debug("client connected", "protocol", "stomp", "client", c.client.addr, "user", user.Name())
	return passage, nil
}

// virtualHost reads the header host. Many clients put the address that they dialled there,
// so a name that has never been a virtual host means the default one.
func (s *Server) virtualHost(ctx context.Context, name string) (string, error) {
	if name == "" || s.Broker.HasHost(name) {
		return name, nil
	}
	if s.WasHost == nil {
		return broker.DefaultHost, nil
	}
	switch removed, err := s.WasHost(ctx, name); {
	case err != nil:
		return "", fmt.Errorf("cannot tell yet whether %.80q is a virtual host; connect again: %w", name, err)
	case removed:
		return "", fmt.Errorf("virtual host %.80q has been removed; for the default one, give the header host:/", name)
	}
	return broker.DefaultHost, nil
}

// identify takes a login if there is one, or else a certificate, or else the anonymous user.
func (c *connection) identify(ctx context.Context, f *wire.Frame) (*access.User, error) {
	users, from := c.server.Users, c.client.addr
	if c.client.proxied {
		from = &net.TCPAddr{IP: net.IPv4zero}
	}
	if login := f.Get("login"); login != "" {
		return users.Login(ctx, strings.Clone(login), strings.Clone(f.Get("passcode")), from)
	}
	if c.client.tls != nil {
		return users.Implicit(new(c.client.tls()), from)
	}
	return users.Anonymous(from)
}
