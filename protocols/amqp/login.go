package amqp

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/protocols/amqp/internal/wire"
	"github.com/sluicemq/sluice/protocols/relay"
)

// What a client may take, in time and in a frame, until it has logged in.
const (
	loginTime     = 10 * time.Second
	loginFrameMax = 16 << 10
)

var (
	errOtherProtocol = errors.New("the client does not speak AMQP 0-9-1")
	releaseNumbers   = regexp.MustCompile(`\d+\.\d+\.\d+`)
)

// terms are what the handshake settles.
type terms struct {
	ChannelMax                uint16
	FrameMax                  int
	Heartbeat                 time.Duration
	HearsCancel, HearsBlocked bool
}

func (t terms) silence() time.Duration {
	if t.Heartbeat == 0 {
		return 0
	}
	return 2*t.Heartbeat + time.Second
}

// open runs the handshake of section 2.2.4 up to its last answer, and attaches the
// client to its virtual host. There is a passage if another node serves that.
func (c *connection) open(ctx context.Context, conn net.Conn) (tunnel *relay.Tunnel, _ error) {
	deadline := time.Now().Add(loginTime)
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	c.socket.SetDeadline(deadline)
	defer c.socket.SetDeadline(time.Time{})

	if err := c.readProtocolHeader(); err != nil {
		return nil, err
	}
	user, err := c.login(ctx, conn)
	if err != nil {
		return nil, err
	}
	if c.Heartbeat, err = c.tune(); err != nil {
		return nil, err
	}
	d, err := c.expect(wire.ConnectionOpen)
	if err != nil {
		return nil, err
	}
	host, _, _ := d.ShortString(), d.ShortString(), d.Bit()
	if err := d.Err(); err != nil {
		return nil, err
	}
	c.user = user.Name()
	c.core, tunnel, err = relay.Connect(ctx, c.server.Cluster, c.server.Broker, broker.ConnOptions{
		Host: host, User: user, Protocol: "amqp", Remote: conn.RemoteAddr().String(), Declares: true,
	}, c.terms)
	if code := broker.CodeOf(err); code == broker.NotFound || code == broker.Forbidden {
		return nil, wire.Errorf(wire.NotAllowed, "%v", err)
	}
	return tunnel, err
}

func (c *connection) readProtocolHeader() error {
	greeting, err := c.socket.Peek(len(wire.Greeting))
	if err != nil {
		return errOtherProtocol // whatever the cause, a frame would mean nothing to it
	}
	// The second form is what clients of the AMQP 0-9 era send, py-amqp among them.
	if text := string(greeting); text != wire.Greeting && text != "AMQP\x01\x01\x00\x09" {
		_ = c.socket.Write([]byte(wire.Greeting)) // it is closed either way
		return errOtherProtocol
	}
	c.socket.Discard(len(greeting))
	return nil
}

// ask sends a method of the handshake, and returns the arguments of the client's answer.
func (c *connection) ask(question wire.Builder, answer wire.Method) (wire.Decoder, error) {
	if err := c.socket.Write(question.End()); err != nil {
		return wire.Decoder{}, err
	}
	return c.expect(answer)
}

func (c *connection) expect(want wire.Method) (wire.Decoder, error) {
	frame, err := c.nextFrame()
	if err != nil {
		return wire.Decoder{}, err
	}
	d := wire.Copy(frame.Payload)
	if frame.Type != wire.MethodFrame || frame.Channel != 0 {
		return d, wire.Errorf(wire.UnexpectedFrame, "expected %s, not a frame of type %d on channel %d", want, frame.Type, frame.Channel)
	}
	switch c.method = d.Method(); c.method {
	case want:
		return d, nil
	case wire.ConnectionClose:
		return d, cmp.Or(c.socket.Write(c.begin(0, wire.ConnectionCloseOk).End()), errClientClosed)
	default:
		return d, wire.Errorf(wire.CommandInvalid, "expected %s, not %s", want, c.method)
	}
}

func (s *Server) properties() message.Properties {
	var capabilities message.Properties
	for _, name := range []string{
		"publisher_confirms", "basic.nack", "consumer_cancel_notify", "exchange_exchange_bindings", "connection.blocked",
		"authentication_failure_close", "per_consumer_qos", "direct_reply_to", "consumer_priorities",
	} {
		capabilities.Set(name, message.Bool(true))
	}
	return message.Properties{
		{Name: "product", Value: message.String(cmp.Or(s.Settings.Product, "Sluice"))},
		{Name: "version", Value: message.String(cmp.Or(releaseNumbers.FindString(s.Version), "0.0.0"))},
		{Name: "platform", Value: message.String("Go")},
		{Name: "capabilities", Value: message.Table(capabilities)},
	}
}

func (c *connection) login(ctx context.Context, conn net.Conn) (*access.User, error) {
	users, from := c.server.Users, conn.RemoteAddr()
	offered := []string{"PLAIN", "AMQPLAIN"}
	var state tls.ConnectionState
	if secure, ok := conn.(*tls.Conn); ok {
		if state = secure.ConnectionState(); len(state.VerifiedChains) > 0 {
			offered = append(offered, "EXTERNAL")
		}
	}
	// Clients log in as guest by default, and need no mechanism for that.
	if user, err := users.Anonymous(from); err == nil && user.Name() != "guest" {
		offered = append(offered, "ANONYMOUS")
	}
	mechanisms := strings.Join(offered, " ")
	start := c.begin(0, wire.ConnectionStart).Octet(0).Octet(9).Table(c.server.properties()).LongString(mechanisms).LongString("en_US")
	d, err := c.ask(start, wire.ConnectionStartOk)
	if err != nil {
		return nil, err
	}
	properties, mechanism, response, _ := d.Table(), d.ShortString(), d.LongString(), d.ShortString()
	if err := d.Err(); err != nil {
		return nil, err
	}
	c.HearsCancel, c.HearsBlocked = hasCapability(properties, "consumer_cancel_notify"), hasCapability(properties, "connection.blocked")

	var user *access.User
	switch {
	case !slices.Contains(offered, mechanism):
		return nil, wire.Errorf(wire.AccessRefused, "the mechanism %.40q is not on offer; use one of %s", mechanism, mechanisms)
	case mechanism == "EXTERNAL":
		user, err = users.Certified(&state)
	case mechanism == "ANONYMOUS":
		user, err = users.Anonymous(from)
	default:
		name, password, ok := credentials(mechanism, response)
		if !ok {
			return nil, wire.Errorf(wire.AccessRefused, "the %s response does not hold a user name and a password", mechanism)
		}
		user, err = users.Login(ctx, name, password, from)
	}
	if err != nil {
		return nil, cmp.Or[error](ctx.Err(), wire.Errorf(wire.AccessRefused, "Login was refused using authentication mechanism %s: %v", mechanism, err))
	}
	return user, nil
}

func hasCapability(client message.Properties, name string) bool {
	capabilities, _ := client.Get("capabilities")
	value, _ := capabilities.Table().Get(name)
	return value == message.Bool(true)
}

func credentials(mechanism, response string) (name, password string, ok bool) {
	if mechanism == "PLAIN" { // RFC 4616; as in RabbitMQ, the identity to act as is ignored
		_, rest, _ := strings.Cut(response, "\x00")
		return strings.Cut(rest, "\x00")
	}
	fields, err := wire.ParseFields(response)
	login, hasLogin := fields.Get("LOGIN")
	secret, hasSecret := fields.Get("PASSWORD")
	return login.String(), secret.String(), err == nil && hasLogin && hasSecret
}

// tune agrees on the limits. Where the client asks for more than was offered, or for no limit, the offer holds.
func (c *connection) tune() (heartbeat time.Duration, _ error) {
	settings := c.server.Settings
	channelMax := uint16(cmp.Or(settings.MaxChannels, defaultMaxChannels))
	proposed := uint16(cmp.Or(settings.Heartbeat, defaultHeartbeat) / time.Second)
	d, err := c.ask(c.begin(0, wire.ConnectionTune).Short(channelMax).Long(wire.MaxFrameSize).Short(proposed), wire.ConnectionTuneOk)
	if err != nil {
		return 0, err
	}
	channels, frameMax, seconds := d.Short(), d.Long(), d.Short()
	if err := d.Err(); err != nil {
		return 0, err
	}
	if frameMax != 0 && frameMax < wire.MinFrameSize {
		return 0, wire.Errorf(wire.NotAllowed, "a frame-max of %d is below the protocol's minimum of %d", frameMax, wire.MinFrameSize)
	}
	c.ChannelMax = min(cmp.Or(channels, channelMax), channelMax)
	c.FrameMax = int(min(cmp.Or(frameMax, wire.MaxFrameSize), wire.MaxFrameSize))
	return time.Duration(seconds) * time.Second, nil
}
