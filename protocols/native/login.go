package native

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/broker"
	wire "github.com/sluicemq/sluice/internal/wire/native"
	"github.com/sluicemq/sluice/protocols/relay"
)

const (
	loginTime    = 10 * time.Second
	minHeartbeat = time.Second
	maxHeartbeat = time.Hour
)

func preamble() []byte { return []byte(wire.Preamble) }

// terms are what the handshake settles.
type terms struct{ Beat time.Duration }

func (t terms) silence() time.Duration { return 3 * t.Beat }

// open reads the preamble and Hello, and attaches the client to its virtual host.
// There is a passage if another node serves that.
func (c *connection) open(ctx context.Context) (t terms, passage *relay.Tunnel, _ error) {
	deadline := time.Now().Add(loginTime)
	c.socket.SetDeadline(deadline)
	if err := c.readPreamble(); err != nil {
		return t, nil, err
	}
	c.maxFrame = wire.MaxControl
	if err := c.nextFrame(); err != nil {
		return t, nil, err
	}
	f := &c.frame
	if f.Type != wire.Hello {
		return t, nil, errors.New("the first frame must be Hello")
	}
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	user, err := c.identify(ctx, f.Login)
	if err != nil {
		if ctx.Err() != nil {
			return t, nil, &broker.Error{Code: broker.Unavailable, Text: "the login could not be checked in time"}
		}
		return t, nil, &broker.Error{Code: broker.Forbidden, Text: "login refused: " + err.Error()}
	}
	if f.Millis > 0 {
		t.Beat = min(max(f.Duration(), minHeartbeat), maxHeartbeat)
	}
	c.core, passage, err = relay.Connect(ctx, c.server.Cluster, c.server.Broker, broker.ConnOptions{
		Host: f.Login.VHost, User: user, ClientID: f.Login.ClientID, Series: f.Name, Protocol: "native", Remote: c.conn.RemoteAddr().String(),
	}, t)
	if err == nil {
		c.server.Log.Debug("client connected", "protocol", "native", "client", c.conn.RemoteAddr(), "user", user.Name())
	}
	return t, passage, err
}

// welcome writes Welcome itself, so that no Ping or Close can come before it.
func (c *connection) welcome(t terms) error {
	c.session = c.core.Session(0)
	identity, err := c.session.Identity()
	if err == nil {
		err = c.core.Sync()
	}
	if err != nil {
		return err
	}
	welcome := wire.Frame{Type: wire.Welcome, Millis: uint64(t.Beat.Milliseconds()), Count: uint64(c.maxBody()), Name: identity}
	if err := c.socket.Write(welcome.Append(preamble(), 0)); err != nil {
		return err
	}
	c.maxFrame = c.maxBody() + wire.MaxOverhead
	c.socket.SetDeadline(time.Time{})
	if c.socket.SetIdleTimeout(t.silence()); t.Beat > 0 {
		c.socket.StartHeartbeats(t.Beat, (&wire.Frame{Type: wire.Ping}).Append(nil, 0))
	}
	return nil
}

// readPreamble fails at the first byte that is wrong, since a client of another
// protocol may send less than a preamble and wait.
func (c *connection) readPreamble() error {
	for {
		got := c.socket.Buffered()
		if n := min(len(got), len(wire.Magic)); string(got[:n]) != wire.Magic[:n] {
			return wrongProtocol(got)
		}
		if len(got) >= len(wire.Preamble) {
			if got[len(wire.Magic)] < wire.Version {
				return fmt.Errorf("there is no version 0 of the native protocol; this hub speaks version %d", wire.Version)
			}
			c.socket.Discard(len(wire.Preamble))
			return nil
		}
		if err := c.socket.Fill(0); err != nil {
			return err
		}
	}
}

// strangers are the first bytes of the clients that come here by mistake.
var strangers = []struct {
	starts []string
	advice string
}{
	{[]string{"JORAM"}, "Joram's own protocol, which Sluice does not speak; use a STOMP or AMQP client, on listen.stomp or listen.amqp"},
	{[]string{"AMQP"}, "AMQP; its port is listen.amqp"},
	{[]string{"CONNECT", "STOMP"}, "STOMP; its port is listen.stomp"},
	{[]string{"GET ", "POST ", "PUT ", "HEAD ", "OPTIONS ", "DELETE ", "PRI "}, "HTTP; its port is listen.http"},
	{[]string{"\x16\x03"}, "TLS, and this listener has no tls; connect with sluice: in place of sluices:, or give listen.native a certificate"},
}

func wrongProtocol(got []byte) error {
	const here = "this port is for Sluice's native protocol, and the client "
	for _, each := range strangers {
		for _, start := range each.starts {
			if bytes.HasPrefix(got, []byte(start)) {
				return errors.New(here + "speaks " + each.advice)
			}
		}
	}
	return fmt.Errorf(here+"began with %.8q; Joram has the same default port, but its clients must move to STOMP or AMQP", got)
}

// identify takes a login if there is one, or else a certificate, or else the anonymous user.
func (c *connection) identify(ctx context.Context, login *wire.Login) (*access.User, error) {
	users, from := c.server.Users, c.conn.RemoteAddr()
	if login.User != "" {
		return users.Login(ctx, strings.Clone(login.User), strings.Clone(login.Password), from)
	}
	if c.server.Implied != nil {
		return c.server.Implied, nil
	}
	if secure, ok := c.conn.(*tls.Conn); ok {
		return users.Implicit(new(secure.ConnectionState()), from)
	}
	return users.Anonymous(from)
}
