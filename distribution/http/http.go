// Package http is the sink that makes a request of each message. It is not API.
package http

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluicemq/sluice/distribution"
	"github.com/sluicemq/sluice/endpoint"
	"github.com/sluicemq/sluice/internal/oauth"
	"github.com/sluicemq/sluice/internal/replies"
)

// Scheme declares the sink.
func Scheme() distribution.Scheme {
	return distribution.Scheme{
		Names: []string{"http", "https"},
		Doc:   "Posts each message to a URL, whose path and query may be templates.",
		New:   func() distribution.Config { return new(Config) },
	}
}

// Config is a flow's to mapping.
type Config struct {
	endpoint.Settings `yaml:",inline"`

	Method      string            `yaml:"method" enum:"POST,PUT,PATCH" default:"POST" doc:"The request's method."`
	Headers     map[string]string `yaml:"headers" setting:"secret" doc:"Headers to send, as templates; one that comes out empty is left out."`
	Body        string            `yaml:"body" doc:"A template for the request's body; the default is the message's own."`
	BodyFile    string            `yaml:"body_file" setting:"path" doc:"A file that holds body."`
	ContentType string            `yaml:"content_type" doc:"The Content-Type; the default is the message's own."`

	Token         string          `yaml:"token" setting:"secret" doc:"A bearer token, in place of user and password."`
	OAuth         *oauth.Settings `yaml:"oauth" doc:"Where to get a bearer token."`
	SigningSecret string          `yaml:"signing_secret" setting:"secret" doc:"Signs each request with HMAC-SHA256, in the headers of Standard Webhooks."`
}

// Validate reports a setting that cannot work.
func (c *Config) Validate() error {
	key, urls := "urls", c.URLs
	if c.URL != "" {
		key, urls = "url", []string{c.URL}
	}
	for _, text := range urls {
		if _, err := parseTail(key, text); err != nil {
			return err
		}
	}
	targets, err := c.Targets()
	if err != nil {
		return err
	}
	for _, target := range targets {
		logins := 0
		for _, given := range []bool{target.User+target.Password != "", c.Token != "", c.OAuth != nil} {
			if given {
				logins++
			}
		}
		switch {
		case target.URL.Host == "":
			return fmt.Errorf("%s: has no host; write https://HOST/PATH", key)
		case logins > 1:
			return errors.New("token: give only one of user, token and oauth")
		case target.URL.Scheme == "http" && (logins > 0 || c.setsAuthorization()) && target.AllowCleartext() != nil:
			return fmt.Errorf("%s: a password or token would go to %s unencrypted; use https, or set insecure: true", key, target.URL.Host)
		}
	}
	_, err = c.compile()
	return err
}

func (c *Config) setsAuthorization() bool {
	for name := range c.Headers {
		if strings.EqualFold(name, "Authorization") {
			return true
		}
	}
	return false
}

// NewSink implements distribution.Config.
func (c *Config) NewSink(env distribution.Env) (distribution.Sink, error) {
	form, err := c.compile()
	if err != nil {
		return nil, err
	}
	if form.tail, err = parseTail("url", env.URL); err != nil {
		return nil, err
	}
	form.origin = env.Target.URL.Scheme + "://" + env.Target.URL.Host
	s := &sink{env: env, form: form, token: strings.TrimSpace(c.Token)}
	if c.OAuth != nil {
		s.tokens = oauth.New(*c.OAuth, env.Target.TLS)
	}
	return s, nil
}

type sink struct {
	env    distribution.Env
	form   *form
	token  string
	tokens *oauth.Tokens
}

func (s *sink) Connect(context.Context) (distribution.Writer, error) {
	return &writer{sink: s, transport: s.env.Target.Transport()}, nil
}

// Probe asks with OPTIONS, which is safe by definition. Few receivers implement
// it, so nearly any answer shows that the server is there.
func (s *sink) Probe(ctx context.Context) error {
	address, constant := s.form.origin+"/", s.form.tail.Constant()
	if constant {
		tail, _ := s.form.tail.Render(nil)
		address = s.form.origin + tail
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodOptions, address, nil)
	if err != nil {
		return errors.New("the URL is not valid")
	}
	for _, h := range s.form.headers {
		if h.value.Constant() {
			value, _ := h.value.Render(nil)
			request.Header.Set(h.name, oneLine(value))
		}
	}
	w := &writer{sink: s, transport: s.env.Target.Transport()}
	defer w.Close()
	answer, err := w.do(request)
	if err == nil && constant && (answer.code == http.StatusUnauthorized || answer.code/100 == 3) {
		return answer
	}
	return err
}

// A writer uses its transport without an http.Client, and so follows no
// redirect: one would turn a POST into a GET whose 200 looks like success.
type writer struct {
	*sink
	transport *http.Transport
}

func (w *writer) Write(ctx context.Context, d *distribution.Delivery) error {
	for renewed := false; ; renewed = true {
		request, err := w.form.request(ctx, d)
		if err != nil {
			return distribution.Reject(err)
		}
		answer, err := w.do(request)
		switch {
		case err != nil:
			return err
		case answer.code/100 == 2:
			return nil
		case answer.code == http.StatusUnauthorized && w.tokens != nil && !renewed:
			w.tokens.Forget()
		case answer.code == http.StatusRequestTimeout || answer.code == http.StatusTooManyRequests || answer.code >= 500:
			return distribution.Defer(answer, answer.retryAfter)
		default:
			return distribution.Reject(answer)
		}
	}
}

// An answer names the host alone, since a webhook's path is often its secret.
type answer struct {
	host       string
	code       int
	words      string
	retryAfter time.Duration
}

func (a *answer) Error() string {
	text := strings.TrimSpace(fmt.Sprintf("%s answered %d %s", a.host, a.code, http.StatusText(a.code)))
	if a.words != "" {
		text += ": " + a.words
	}
	return text
}

func (w *writer) do(request *http.Request) (*answer, error) {
	target, token := w.env.Target, w.token
	if w.tokens != nil {
		var err error
		if token, err = w.tokens.Access(request.Context(), w.env.State); err != nil {
			return nil, err
		}
	}
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	} else if target.User+target.Password != "" {
		request.SetBasicAuth(target.User, target.Password)
	}
	response, err := w.transport.RoundTrip(request)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", target.URL.Host, err)
	}
	defer response.Body.Close()

	// The status has decided. The body is read for its words and so that the
	// connection can be used again, but one that trickles is not waited for.
	timer := time.AfterFunc(time.Second, func() { _ = response.Body.Close() })
	defer timer.Stop()
	body, _ := io.ReadAll(io.LimitReader(response.Body, 64<<10))
	a := &answer{host: target.URL.Host, code: response.StatusCode, retryAfter: retryAfter(response.Header.Get("Retry-After"))}
	if a.code/100 == 2 {
		return a, nil
	}
	a.words = fmt.Sprintf("%.500s", oneLine(w.hideSecrets(string(body), request)))
	if a.code/100 == 3 {
		a.words = "redirects are not followed; correct the flow's url"
	}
	return a, nil
}

// hideSecrets cleans the words of a server that echoes the request.
func (w *writer) hideSecrets(text string, request *http.Request) string {
	const shortest = 4 // hiding less would only garble the text
	_, credentials, _ := strings.Cut(request.Header.Get("Authorization"), " ")
	secrets := []string{credentials, w.env.Target.Password, request.URL.RawQuery}
	if query, err := url.QueryUnescape(request.URL.RawQuery); err == nil {
		secrets = append(secrets, query)
	}
	for _, h := range w.form.headers {
		if h.sensitive() {
			secrets = append(secrets, request.Header.Get(h.name))
		}
	}
	return replies.Hide(text, slices.DeleteFunc(secrets, func(secret string) bool { return len(secret) < shortest })...)
}

// retryAfter reads seconds or a date, and believes up to a day.
func retryAfter(header string) time.Duration {
	const longest = 24 * time.Hour
	if date, err := http.ParseTime(header); err == nil {
		return min(max(time.Until(date), 0), longest)
	}
	seconds, _ := strconv.ParseUint(header, 10, 32) // the largest value if out of range
	return min(time.Duration(seconds)*time.Second, longest)
}

func (w *writer) Close() error {
	w.transport.CloseIdleConnections()
	return nil
}
