// Package web makes the HTTP requests of the http and metrics sources. It is not API.
package web

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/sluicemq/sluice/acquisition"
	"github.com/sluicemq/sluice/core/flow"
	"github.com/sluicemq/sluice/endpoint"
	"github.com/sluicemq/sluice/internal/replies"
)

const maxRedirects = 10

// Settings are the keys of a source that speaks HTTP.
type Settings struct {
	Headers map[string]string `yaml:"headers" setting:"secret" doc:"Headers to send with each request."`
	Token   string            `yaml:"token" setting:"secret" doc:"A bearer token, in place of user and password."`
}

// Check reports a setting that cannot work.
func (s *Settings) Check() error {
	for name, value := range s.Headers {
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return fmt.Errorf("headers: the name or the value of %q has a character that HTTP does not allow", name)
		}
	}
	if !httpguts.ValidHeaderFieldValue(strings.TrimSpace(s.Token)) {
		return errors.New("token: has a character that HTTP does not allow")
	}
	return nil
}

// A Client sends requests to one URL.
type Client struct {
	target  *endpoint.Target
	url     url.URL
	header  http.Header
	client  http.Client
	maxSize int64
}

// New returns a client for env.Target, less any prefix such as jolokia+ on its scheme.
func New(env acquisition.Env, s Settings) (*Client, error) {
	t := env.Target
	if err := t.NeedHost(); err != nil {
		return nil, err
	}
	c := &Client{target: t, url: *t.URL, header: http.Header{}, maxSize: env.MaxSize}
	c.url.Scheme = c.url.Scheme[strings.Index(c.url.Scheme, "+")+1:]
	c.client = http.Client{Transport: t.Transport(), CheckRedirect: c.redirect}
	for name, value := range s.Headers {
		c.header.Set(name, value)
	}
	switch basic := t.User+t.Password != ""; {
	case basic && s.Token != "":
		return nil, errors.New("has a user or a password as well as token; give only one login")
	case s.Token != "":
		c.header.Set("Authorization", "Bearer "+strings.TrimSpace(s.Token))
	case basic:
		(&http.Request{Header: c.header}).SetBasicAuth(t.User, t.Password)
	}
	if c.url.Scheme == "http" && c.header.Get("Authorization") != "" {
		if err := t.AllowCleartext(); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// redirect keeps the flow's headers, which may be secrets, from other servers.
func (c *Client) redirect(next *http.Request, earlier []*http.Request) error {
	switch {
	case len(earlier) >= maxRedirects:
		return fmt.Errorf("more than %d redirects", maxRedirects)
	case c.url.Scheme == "https" && next.URL.Scheme != "https":
		return errors.New("it redirects from https to http")
	case next.URL.Host != c.url.Host:
		for name := range c.header {
			next.Header.Del(name)
		}
	}
	next.Header.Del("Referer")
	return nil
}

// A Reply is a whole response: content, or word that there is nothing new.
type Reply struct {
	Header http.Header
	Body   []byte
	// Empty is true for 204 and 304.
	Empty bool
}

// Do sends a GET, or a POST if there is a body. The flow's own headers win over
// those given. An error page or a cut download is an error.
func (c *Client) Do(ctx context.Context, header http.Header, body []byte) (Reply, error) {
	reply, err := c.do(ctx, header, body)
	if err == nil {
		return reply, nil
	}
	var quoting *url.Error // it repeats the query, where tokens are often put
	if errors.As(err, &quoting) {
		err = quoting.Err
	}
	// An answer that is not HTTP is quoted in the error, and may be the content itself.
	summary := cmp.Or(flow.Summary(err), "the request failed")
	shown := flow.ShownURL(c.target.URL, endpoint.SecretParts{Path: true})
	return Reply{}, acquisition.Summarize(fmt.Errorf("%s: %w", shown, err), shown+": "+summary)
}

func refusal(response *http.Response, advice string) error {
	after := replies.RetryAfter(response.Header)
	if after > 0 {
		advice = fmt.Sprintf(", and asks for a pause of %v", after.Round(time.Second))
	}
	err := acquisition.Summarize(fmt.Errorf("the server answered %s%s", response.Status, advice), fmt.Sprintf("the server answered %d%s", response.StatusCode, advice))
	if after > 0 {
		return acquisition.Defer(err, after)
	}
	return err
}

func (c *Client) do(ctx context.Context, header http.Header, body []byte) (Reply, error) {
	method := http.MethodGet
	if body != nil {
		method = http.MethodPost
	}
	request, err := http.NewRequestWithContext(ctx, method, c.url.String(), bytes.NewReader(body))
	if err != nil {
		return Reply{}, err
	}
	request.Header.Set("User-Agent", "sluice")
	maps.Copy(request.Header, header)
	maps.Copy(request.Header, c.header)
	if host := c.header.Get("Host"); host != "" {
		request.Host = host
	}
	response, err := c.client.Do(request)
	if err != nil {
		return Reply{}, err
	}
	defer response.Body.Close()

	switch response.StatusCode {
	case http.StatusOK, http.StatusNonAuthoritativeInfo:
	case http.StatusNoContent, http.StatusNotModified:
		return Reply{Empty: true}, nil
	case http.StatusUnauthorized, http.StatusForbidden:
		return Reply{}, refusal(response, "; check user and password, or token")
	default:
		return Reply{}, refusal(response, "")
	}
	if response.ContentLength <= c.maxSize {
		content, err := io.ReadAll(io.LimitReader(response.Body, c.maxSize+1))
		if err != nil {
			return Reply{}, fmt.Errorf("the download was cut: %w", err)
		}
		if int64(len(content)) <= c.maxSize {
			return Reply{Header: response.Header, Body: content}, nil
		}
	}
	err = fmt.Errorf("the content is %w", acquisition.ErrTooLarge)
	return Reply{}, acquisition.Summarize(err, err.Error())
}

// Close drops the idle connections.
func (c *Client) Close() error {
	c.client.CloseIdleConnections()
	return nil
}
