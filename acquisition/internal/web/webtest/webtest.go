// Package webtest is the conformance suite's far end for sources that speak HTTP.
// It is not API.
package webtest

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"testing"

	"github.com/sluicemq/sluice/acquisition"
	"github.com/sluicemq/sluice/acquisition/sourcetest"
)

// FarEnd starts a server that gives render's form of the last text added, and
// points config at it.
func FarEnd(t *testing.T, scheme string, config acquisition.Config, guarantee sourcetest.Guarantee, render func(text string) string) sourcetest.FarEnd {
	var (
		mu   sync.Mutex
		body = render("nothing yet")
		down bool
		cut  int
		busy bool
	)
	locked := func(change func()) {
		mu.Lock()
		defer mu.Unlock()
		change()
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		var sent string
		locked(func() {
			if down {
				panic(http.ErrAbortHandler)
			}
			if busy {
				w.Header().Set("Retry-After", "120")
				w.WriteHeader(http.StatusTooManyRequests)
				return
			}
			w.Header().Set("Content-Length", strconv.Itoa(len(body)))
			sent = body
			if cut > 0 && cut < len(body) {
				sent, cut = body[:cut], 0
			}
		})
		_, _ = io.WriteString(w, sent)
	}))
	t.Cleanup(server.Close)
	config.Common().URL = scheme + "://" + server.Listener.Addr().String()
	return sourcetest.FarEnd{
		Config:    config,
		Guarantee: guarantee,
		Add:       func(_, text string) { locked(func() { body = render(text) }) },
		SetDown:   func(now bool) { locked(func() { down = now }) },
		Throttle:  func() { locked(func() { busy = true }) },
		CutAfter:  func(n int) { locked(func() { cut = n }) },
	}
}
