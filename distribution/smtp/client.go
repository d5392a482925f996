package smtp

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"net/smtp"
	"net/textproto"
	"slices"
	"strings"
	"time"

	"github.com/sluicemq/sluice/distribution"
	"github.com/sluicemq/sluice/endpoint"
	"github.com/sluicemq/sluice/internal/oauth"
	"github.com/sluicemq/sluice/internal/replies"
)

// maxReplies is needed because net/textproto reads a reply of any length into memory.
const maxReplies = 1 << 20

// A client is one connection. It stands on net/smtp because go-smtp's client
// can neither upgrade to TLS only where that is offered, nor pipeline.
type client struct {
	sink    *sink
	host    string
	conn    *endpoint.Conn
	session *smtp.Client
	broken  bool

	pipelining, international, announcesSize bool
}

func (s *sink) Connect(ctx context.Context) (distribution.Writer, error) {
	c := &client{sink: s, host: s.env.Target.URL.Host}
	if err := c.dial(ctx); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *client) dial(ctx context.Context) error {
	target, port := c.sink.env.Target, "25"
	if target.URL.Scheme == "smtps" {
		port = "465"
	}
	conn, err := target.Dial(ctx, target.Address(port))
	if err != nil {
		return err
	}
	defer conn.Use(ctx)()
	c.conn, c.broken = conn, false
	if err := c.greet(ctx); err != nil {
		c.hangUp()
		return fmt.Errorf("%s: %w", c.host, err)
	}
	return nil
}

func (c *client) hangUp() {
	c.broken = true
	_ = c.conn.Close()
}

func (c *client) greet(ctx context.Context) (err error) {
	target := c.sink.env.Target
	transport := replies.LimitReplies(c.conn, maxReplies)
	secure := target.URL.Scheme == "smtps"
	if secure {
		transport = tls.Client(transport, target.TLS)
	}
	c.session, err = smtp.NewClient(transport, target.URL.Hostname())
	if err != nil {
		return fmt.Errorf("waiting for the greeting: %w", err)
	}
	if err := c.session.Hello(c.sink.hello); err != nil {
		return fmt.Errorf("greeting the server: %w", err)
	}
	switch offered, _ := c.session.Extension("STARTTLS"); {
	case secure || c.sink.startTLS == "off":
	case offered:
		if err := c.session.StartTLS(target.TLS); err != nil {
			return fmt.Errorf("starting TLS (see the ca_file and starttls settings): %w", err)
		}
		secure = true
	case c.sink.startTLS == "required":
		return errors.New("the server does not offer STARTTLS, which starttls: required asks for")
	}
	c.pipelining, _ = c.session.Extension("PIPELINING")
	c.international, _ = c.session.Extension("SMTPUTF8")
	c.announcesSize, _ = c.session.Extension("SIZE")
	if target.User == "" {
		return nil
	}
	if !secure {
		if err := target.AllowCleartext(); err != nil {
			return err
		}
	}
	return c.login(ctx)
}

func (c *client) login(ctx context.Context) error {
	target, tokens := c.sink.env.Target, c.sink.tokens
	_, list := c.session.Extension("AUTH")
	offered := strings.Fields(strings.ToUpper(list))
	var login saslScript
	setting := "user and password"
	switch {
	case tokens != nil:
		token, err := tokens.Access(ctx, c.sink.env.State)
		if err != nil {
			return err
		}
		mechanism, response, err := oauth.XOAUTH2(target.User, token).Start()
		if err != nil {
			return err
		}
		login, setting = saslScript{mechanism, []string{string(response)}}, "user and oauth"
	case slices.Contains(offered, "PLAIN"):
		login = saslScript{"PLAIN", []string{"\x00" + target.User + "\x00" + target.Password}}
	default:
		login = saslScript{"LOGIN", []string{target.User, target.Password}}
	}
	if !slices.Contains(offered, login.mechanism) {
		return fmt.Errorf("the server offers no login that fits %s (it offers %q)", setting, offered)
	}
	var sent []string
	for _, response := range login.responses {
		sent = append(sent, base64.StdEncoding.EncodeToString([]byte(response)))
	}
	err := c.session.Auth(&login)
	if reply, refused := errors.AsType[*textproto.Error](err); refused {
		if tokens != nil {
			tokens.Forget()
		}
		reply.Msg = replies.Redact(reply.Msg, sent...)
		return fmt.Errorf("the login of %s was refused with %s; check %s", target.User, replyText(reply), setting)
	}
	return err
}

// A saslScript is a SASL exchange whose responses do not depend on the challenges.
type saslScript struct {
	mechanism string
	responses []string
}

func (s *saslScript) Start(*smtp.ServerInfo) (string, []byte, error) {
	// The first response goes with the command only if the line then fits in 512
	// bytes (RFC 4954, 4), which Microsoft's tokens do not.
	if s.mechanism == "LOGIN" || len(s.responses[0]) > 360 {
		return s.mechanism, nil, nil
	}
	response, err := s.Next(nil, true)
	return s.mechanism, response, err
}

func (s *saslScript) Next(_ []byte, more bool) ([]byte, error) {
	if !more {
		return nil, nil
	}
	if len(s.responses) == 0 {
		return []byte{}, nil // XOAUTH2 describes a failure, and wants this before it refuses
	}
	response := s.responses[0]
	s.responses = s.responses[1:]
	return []byte(response), nil
}

func (c *client) Close() error {
	if c.broken {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	defer c.conn.Use(ctx)()
	if c.session.Quit() == nil {
		return nil
	}
	return c.conn.Close()
}
