// Package secreturl puts secrets into a far end's URL, and looks for them in what a flow then says.
// It is for the conformance suites of sources and sinks. It is not API.
package secreturl

import (
	"log/slog"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/sluicemq/sluice/endpoint"
)

// Each secret starts with mark.
const mark = "S3cr3t"

// Add gives far's URL a password, a query and, with HTTP, a path: each unless check then finds a fault.
func Add(t testing.TB, far *endpoint.Settings, check func() error) {
	t.Helper()
	for _, add := range []func(*url.URL){
		func(u *url.URL) { u.User = url.UserPassword("ann", mark+"Password") },
		func(u *url.URL) { u.RawQuery = "key=" + mark + "Query" },
		func(u *url.URL) {
			if strings.Contains(u.Scheme, "http") {
				u.Path += "/hooks/" + mark + "Path"
			}
		},
	} {
		before := far.URL
		u, err := url.Parse(before)
		if err != nil || u.Host == "" {
			return
		}
		add(u)
		far.URL = u.String()
		if err := check(); err != nil {
			ExpectNone(t, "a fault", err.Error())
			far.URL = before
		}
	}
}

// ExpectNone fails the test if text has one of the secrets.
func ExpectNone(t testing.TB, where, text string) {
	t.Helper()
	if strings.Contains(text, mark) {
		t.Errorf("%s shows a secret of the URL: %s", where, text)
	}
}

// Log returns a logger that must have been given no secret by the end of the test.
func Log(t testing.TB) *slog.Logger {
	var written lines
	t.Cleanup(func() {
		written.mu.Lock()
		defer written.mu.Unlock()
		ExpectNone(t, "the log", written.text.String())
	})
	return slog.New(slog.NewTextHandler(&written, &slog.HandlerOptions{Level: slog.LevelDebug}))
}

type lines struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *lines) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}
