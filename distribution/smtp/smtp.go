// Package smtp is the sink that sends each message as a mail. It is not API.
package smtp

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/textproto"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/sluicemq/sluice/distribution"
	"github.com/sluicemq/sluice/endpoint"
	"github.com/sluicemq/sluice/internal/oauth"
)

// Scheme declares the sink.
func Scheme() distribution.Scheme {
	return distribution.Scheme{
		Names: []string{"smtp", "smtps"},
		Doc:   "Sends each message as a mail.",
		New:   func() distribution.Config { return new(Config) },
	}
}

// Config is a flow's to mapping.
type Config struct {
	endpoint.Settings `yaml:",inline"`
	Content           `yaml:",inline"`

	StartTLS string          `yaml:"starttls" enum:"auto,required,off" default:"auto" doc:"Whether an smtp: connection upgrades to TLS: if the server offers it, always, or never."`
	Hello    string          `yaml:"hello" doc:"The name to greet the server with; the default is the machine's."`
	OAuth    *oauth.Settings `yaml:"oauth" doc:"Logs in as user with XOAUTH2, in place of a password."`
}

// Validate reports a setting that cannot work.
func (c *Config) Validate() error {
	targets, err := c.Targets()
	if err != nil {
		return err
	}
	for _, target := range targets {
		switch {
		case target.URL.Host == "":
			return errors.New("url: has no host; write smtp://HOST:PORT")
		case target.User == "" && c.OAuth != nil:
			return errors.New("oauth: needs user, the mailbox to send from")
		case target.User == "" && target.Password != "":
			return errors.New("password: needs user")
		}
	}
	if strings.ContainsFunc(c.Hello, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return errors.New("hello: must be a host name")
	}
	_, err = c.compile()
	return err
}

// NewSink implements distribution.Config.
func (c *Config) NewSink(env distribution.Env) (distribution.Sink, error) {
	composer, err := c.compile()
	if err != nil {
		return nil, err
	}
	s := &sink{env: env, composer: composer, startTLS: c.StartTLS, hello: c.Hello}
	if s.hello == "" {
		if s.hello, err = os.Hostname(); err != nil {
			return nil, fmt.Errorf("hello: is needed, as the machine's name is unknown: %w", err)
		}
	}
	if c.OAuth != nil {
		s.tokens = oauth.New(*c.OAuth, env.Target.TLS)
	}
	return s, nil
}

type sink struct {
	env             distribution.Env
	composer        *composer
	startTLS, hello string
	tokens          *oauth.Tokens
}

func (s *sink) Preview(w io.Writer, d *distribution.Delivery) error {
	mail, err := s.composer.compose(d)
	if err != nil {
		return err
	}
	return mail.describe(w)
}

// results says what became of each recipient that needs no further attempt:
// nothing if the server took the mail, else its refusal. So that the longest list
// fits in one record, it is keyed by digest and quotes only the first refusals.
type results map[string]string

const quotedRefusals = 20

func digest(address string) string {
	sum := sha256.Sum256([]byte(address))
	return base64.RawStdEncoding.EncodeToString(sum[:9])
}

func (r results) refuse(address string, reply *textproto.Error) {
	quoted := 0
	for _, refusal := range r {
		if len(refusal) > len("550") {
			quoted++
		}
	}
	if r[digest(address)] = words(reply); quoted >= quotedRefusals {
		r[digest(address)] = strconv.Itoa(reply.Code)
	}
}

// recipientsPerMail is what every server must accept (RFC 5321, 4.5.3.1.8).
const recipientsPerMail = 100

func (c *client) Write(ctx context.Context, d *distribution.Delivery) error {
	mail, err := c.sink.composer.compose(d)
	if err != nil {
		return distribution.Reject(err)
	}
	done := results{}
	if d.Progress != nil {
		if err := json.Unmarshal(d.Progress, &done); err != nil {
			return distribution.Reject(fmt.Errorf("the record of who has had this mail is unreadable: %w", err))
		}
	}
	waiting := slices.DeleteFunc(slices.Clone(mail.recipients), func(address string) bool {
		_, known := done[digest(address)]
		return known
	})

	defer c.conn.Use(ctx)()
	var deferred error
	for len(waiting) > 0 {
		batch := waiting[:min(len(waiting), recipientsPerMail)]
		waiting = waiting[len(batch):]
		answers, err := c.send(mail, batch)
		if err != nil {
			return fmt.Errorf("%s: %w", c.host, err)
		}
		before, accepted := len(done), slices.Contains(answers, nil)
		for i, answer := range answers {
			switch {
			case answer == nil:
				done[digest(batch[i])] = ""
			case answer.Code >= 500:
				done.refuse(batch[i], answer)
			case answer.Code == tooManyRecipients && accepted:
				waiting = append(slices.Clip(waiting), batch[i])
			case deferred == nil:
				deferred = fmt.Errorf("%s answered %s for %s", c.host, words(answer), batch[i])
			}
		}
		if len(done) > before && (len(waiting) > 0 || deferred != nil) {
			if err := done.remember(d); err != nil {
				return err
			}
		}
	}
	if deferred != nil {
		return distribution.Defer(deferred, 0)
	}
	return c.conclude(d, mail.recipients, done)
}

// conclude rejects a message that some recipient will never get.
func (c *client) conclude(d *distribution.Delivery, recipients []string, done results) error {
	var refusals []string
	for _, address := range recipients {
		if refusal := done[digest(address)]; refusal != "" {
			refusals = append(refusals, refusal+" for "+address)
		}
	}
	if len(refusals) == 0 {
		return nil
	}
	// If the dead letter is moved back, only the refused are tried again.
	maps.DeleteFunc(done, func(_, refusal string) bool { return refusal != "" })
	if len(done) > 0 || d.Progress != nil {
		if err := done.remember(d); err != nil {
			return err
		}
	}
	prefix := ""
	if len(done) > 0 {
		prefix = fmt.Sprintf("sent to %d of %d recipients; ", len(recipients)-len(refusals), len(recipients))
	}
	return distribution.Reject(fmt.Errorf("%s%s answered %s", prefix, c.host, strings.Join(refusals, "; ")))
}

func (r results) remember(d *distribution.Delivery) error {
	progress, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return d.Remember(progress)
}

func words(reply *textproto.Error) string {
	return fmt.Sprintf("%d %.300s", reply.Code, strings.ReplaceAll(reply.Msg, "\n", " "))
}
