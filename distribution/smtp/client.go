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
	"strconv"
	"strings"
	"time"

	"github.com/sluicemq/sluice/distribution"
	"github.com/sluicemq/sluice/endpoint"
	"github.com/sluicemq/sluice/internal/oauth"
	"github.com/sluicemq/sluice/internal/replies"
)

// Reply codes that do not mean what their first digit says about the mail.
const (
	closing           = 421
	tooManyRecipients = 452
	loginRequired     = 530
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

	pipelining, international, sized bool
}

func (s *sink) Connect(ctx context.Context) (distribution.Writer, error) {
	target, port := s.env.Target, "25"
	if target.URL.Scheme == "smtps" {
		port = "465"
	}
	conn, err := target.Dial(ctx, target.Address(port))
	if err != nil {
		return nil, err
	}
	defer conn.Use(ctx)()
	c := &client{sink: s, host: target.URL.Host, conn: conn}
	if err := c.greet(ctx); err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("%s: %w", c.host, err)
	}
	return c, nil
}

func (c *client) greet(ctx context.Context) (err error) {
	target := c.sink.env.Target
	transport := replies.Bound(c.conn, maxReplies)
	secure := target.URL.Scheme == "smtps"
	if secure {
		transport = tls.Client(transport, target.TLS)
	}
	if c.session, err = smtp.NewClient(transport, target.URL.Hostname()); err != nil {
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
	c.sized, _ = c.session.Extension("SIZE")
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
	var login script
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
		login, setting = script{mechanism, []string{string(response)}}, "user and oauth"
	case slices.Contains(offered, "PLAIN"):
		login = script{"PLAIN", []string{"\x00" + target.User + "\x00" + target.Password}}
	default:
		login = script{"LOGIN", []string{target.User, target.Password}}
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
		reply.Msg = replies.Hide(reply.Msg, sent...)
		return fmt.Errorf("the login of %s was refused with %s; check %s", target.User, words(reply), setting)
	}
	return err
}

// A script is a SASL exchange whose responses do not depend on the challenges.
type script struct {
	mechanism string
	responses []string
}

func (s *script) Start(*smtp.ServerInfo) (string, []byte, error) {
	// The first response goes with the command only if the line then fits in 512
	// bytes (RFC 4954, 4), which Microsoft's tokens do not.
	if s.mechanism == "LOGIN" || len(s.responses[0]) > 360 {
		return s.mechanism, nil, nil
	}
	response, err := s.Next(nil, true)
	return s.mechanism, response, err
}

func (s *script) Next(_ []byte, more bool) ([]byte, error) {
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

// send runs one transaction. It returns, for each recipient, nil if the server
// has taken the mail for it, and otherwise the reply that stood in the way.
// After an error the connection is useless.
func (c *client) send(m *mail, recipients []string) ([]*textproto.Error, error) {
	answers := make([]*textproto.Error, len(recipients))
	fill := func(refusal *textproto.Error) {
		for i, answer := range answers {
			if answer == nil {
				answers[i] = refusal
			}
		}
	}
	commands := []string{"MAIL FROM:" + m.sender}
	if c.international && m.international {
		commands[0] += " SMTPUTF8"
	}
	if c.sized { // so that a mail which is too large is refused, and not cut off
		commands[0] += " SIZE=" + strconv.Itoa(m.leastSize())
	}
	var asked []int
	for i, address := range recipients {
		if !c.international && !ascii(m.sender+address) {
			answers[i] = &textproto.Error{Code: 553, Msg: "(no SMTPUTF8, which an address that is not ASCII needs)"}
			continue
		}
		commands, asked = append(commands, "RCPT TO:"+address), append(asked, i)
	}
	if len(asked) == 0 {
		return answers, nil
	}
	commands = append(commands, "DATA")

	// With pipelining (RFC 2920) the commands leave together and all are
	// answered. Without it, each waits for the one before, and may be left out.
	text := c.session.Text
	if c.pipelining {
		if err := text.PrintfLine("%s", strings.Join(commands, "\r\n")); err != nil {
			return nil, err
		}
	}
	var invited bool
	for i, command := range commands {
		if !c.pipelining {
			if !slices.Contains(answers, nil) {
				break
			}
			if err := text.PrintfLine("%s", command); err != nil {
				return nil, err
			}
		}
		expected, last := 2, i == len(commands)-1
		if last {
			expected = 354
		}
		refusal, err := c.reply(expected)
		switch {
		case err != nil:
			return nil, err
		case i == 0 || last:
			fill(refusal)
			invited = last && refusal == nil
		case answers[asked[i-1]] == nil:
			answers[asked[i-1]] = refusal
		}
	}
	if !invited {
		// The answers stand even if the server has hung up; the next mail finds that out.
		if c.session.Reset() != nil {
			_ = c.conn.Close()
		}
		return answers, nil
	}

	data := text.DotWriter()
	if slices.Contains(answers, nil) { // else the server wants a lone dot
		if err := m.writeTo(data); err != nil {
			return nil, err
		}
	}
	if err := data.Close(); err != nil {
		return nil, err
	}
	// Giving up on this answer would repeat a mail that the server is only slow to
	// scan, so it gets far longer than the others (RFC 5321, 4.5.3.2.6).
	c.conn.Rest(true)
	defer c.conn.Rest(false)
	defer time.AfterFunc(10*c.sink.env.Target.Timeout, func() { _ = c.conn.Close() }).Stop()
	refusal, err := c.reply(2)
	fill(refusal)
	return answers, err
}

// reply reads one reply, and returns it if it refuses the mail. One that is
// about the connection is an error, so that no message is blamed for it.
func (c *client) reply(expected int) (*textproto.Error, error) {
	_, _, err := c.session.Text.ReadResponse(expected)
	refusal, ok := errors.AsType[*textproto.Error](err)
	switch {
	case err == nil:
		return nil, nil
	case !ok:
		return nil, fmt.Errorf("waiting for an answer: %w", err)
	case refusal.Code == loginRequired:
		return nil, fmt.Errorf("the server answered %s; check user, password and starttls", words(refusal))
	case refusal.Code == closing || refusal.Code < 400:
		return nil, fmt.Errorf("the server answered %s", words(refusal))
	}
	return refusal, nil
}

func (c *client) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	defer c.conn.Use(ctx)()
	if c.session.Quit() == nil {
		return nil
	}
	return c.conn.Close()
}
