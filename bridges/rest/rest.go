// Package rest links two hubs through the far one's HTTP API, for sites between
// which nothing else passes. It makes the promises of package sluice. It is not API.
package rest

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/sluicemq/sluice/acquisition"
	"github.com/sluicemq/sluice/bridges"
	"github.com/sluicemq/sluice/endpoint"
	"github.com/sluicemq/sluice/internal/replies"
)

const (
	prefix   = "/api/v1"
	jsonType = "application/json"
	// maxAnswer bounds every answer that carries no messages.
	maxAnswer = 1 << 20
)

var names = []string{"rest+http", "rest+https"}

// A remoteHub is the API of one virtual host on the far hub.
type remoteHub struct {
	target      *endpoint.Target
	base, vhost string
	client      http.Client
	identity    string
}

// connect logs in, and learns who the far hub is.
func connect(ctx context.Context, t *endpoint.Target, vhost string) (*remoteHub, error) {
	base := *t.URL
	base.Scheme = strings.TrimPrefix(base.Scheme, "rest+")
	if base.Scheme == "http" && t.Password != "" {
		if err := t.AllowCleartext(); err != nil {
			return nil, err
		}
	}
	h := &remoteHub{target: t, base: strings.TrimSuffix(strings.TrimSuffix(base.String(), "/"), prefix) + prefix, vhost: cmp.Or(vhost, "/")}
	// Following a redirect would turn a POST into a GET that seems to succeed.
	h.client = http.Client{Transport: t.Transport(), CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	answer, err := call[struct{ Identity string }](ctx, h, request{method: http.MethodGet, path: "/identity"})
	h.identity = answer.Identity
	if err == nil && h.identity == "" {
		err = errors.New("the answer is not that of a Sluice hub; check url")
	}
	if err != nil {
		h.close()
		return nil, err
	}
	return h, nil
}

func (h *remoteHub) close() { h.client.CloseIdleConnections() }

func probe(ctx context.Context, t *endpoint.Target, vhost string) error {
	h, err := connect(ctx, t, vhost)
	if err == nil {
		h.close()
	}
	return err
}

type request struct {
	method, path string // a POST by default
	query        map[string]string
	mediaType    string
	body         []byte
	// limit is for the answer, in place of maxAnswer.
	limit int64
}

// A refusal is an error status, from the hub or from a proxy before it.
type refusal struct {
	Status int
	Detail string
}

func (r *refusal) Error() string { return r.Detail }

func (r *refusal) summarized() error { return bridges.WithCode(r, strconv.Itoa(r.Status)) }

func call[T any](ctx context.Context, h *remoteHub, r request) (answer T, err error) {
	query := url.Values{"vhost": {h.vhost}}
	for name, value := range r.query {
		if value != "" {
			query.Set(name, value)
		}
	}
	req, err := http.NewRequestWithContext(ctx, cmp.Or(r.method, http.MethodPost), h.base+r.path+"?"+query.Encode(), bytes.NewReader(r.body))
	if err != nil {
		return answer, err
	}
	req.Header.Set("User-Agent", "sluice")
	if r.mediaType != "" {
		req.Header.Set("Content-Type", r.mediaType)
	}
	if h.target.User != "" {
		req.SetBasicAuth(h.target.User, h.target.Password)
	}
	response, err := h.client.Do(req)
	if err != nil {
		return answer, errors.Unwrap(err) // which leaves out the long URL
	}
	defer response.Body.Close()
	data, err := io.ReadAll(io.LimitReader(response.Body, cmp.Or(r.limit, maxAnswer)))
	switch {
	case response.StatusCode >= http.StatusMultipleChoices:
		err = refusalOf(response, data).summarized()
		if after := replies.RetryAfter(response.Header); after > 0 { // from a proxy
			err = acquisition.Defer(err, after)
		}
	case err == nil && response.StatusCode != http.StatusNoContent:
		err = json.Unmarshal(data, &answer)
		if err != nil {
			err = fmt.Errorf("the answer is not that of a Sluice hub (%w); check url", err)
		}
	}
	return answer, err
}

func refusalOf(response *http.Response, data []byte) *refusal {
	var problem refusal
	if err := json.Unmarshal(data, &problem); err != nil || problem.Detail == "" {
		problem.Detail = "the server answered " + response.Status + ", and not as a hub would"
	}
	problem.Status = response.StatusCode
	if problem.Status == http.StatusUnauthorized {
		problem.Detail += "; check user and password"
	}
	return &problem
}
