package http_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	nethttp "net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/distribution"
	"github.com/sluicemq/sluice/distribution/http"
	"github.com/sluicemq/sluice/distribution/sinktest"
	"github.com/sluicemq/sluice/endpoint"
	"github.com/sluicemq/sluice/internal/oauth/oauthtest"
)

func serve(t *testing.T, tail string, handler nethttp.HandlerFunc) *http.Config {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return &http.Config{Settings: endpoint.Settings{URL: server.URL + tail}}
}

func TestARequestHasTheExactBodyAKeyAndASignature(t *testing.T) {
	d := sinktest.Delivery("\x00\xff\r\n", "id", "a/b?c=d e&f#", "note", "x\r\nX-Added: 1")
	d.Message.ContentType = "application/pdf"
	config := serve(t, "/orders/{{.id}}?q={{.id}}", func(_ nethttp.ResponseWriter, r *nethttp.Request) {
		body, _ := io.ReadAll(r.Body)
		mac := hmac.New(sha256.New, []byte("key"))
		fmt.Fprintf(mac, "%s.%s.%s", r.Header.Get("Webhook-Id"), r.Header.Get("Webhook-Timestamp"), body)
		user, password, _ := r.BasicAuth()
		for _, pair := range [][2]string{
			{r.Method + " " + string(body), "POST \x00\xff\r\n"},
			{r.URL.EscapedPath(), "/orders/a%2Fb%3Fc%3Dd%20e%26f%23"},
			{r.URL.Query().Get("q"), "a/b?c=d e&f#"},
			{r.Header.Get("Content-Type"), "application/pdf"},
			{r.Header.Get("Idempotency-Key"), d.Key},
			{r.Header.Get("X-Note") + r.Header.Get("X-Added"), "x  X-Added: 1"},
			{r.Header.Get("Webhook-Signature"), "v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))},
			{user + ":" + password, "shop:pw"},
		} {
			if pair[0] != pair[1] {
				t.Errorf("got %q, want %q", pair[0], pair[1])
			}
		}
	})
	config.Headers, config.SigningSecret, config.User, config.Password = map[string]string{"X-Note": "{{.note}}"}, "whsec_a2V5", "shop", "pw"
	writer := sinktest.Connect(t, config)
	sinktest.Expect(t, writer.Write(t.Context(), d), "done")
	sinktest.Expect(t, writer.Write(t.Context(), sinktest.Delivery("", "id", "..", "note", "")), "rejected: url: *")
	sinktest.Expect(t, writer.Write(t.Context(), sinktest.Delivery("", "note", "")), `rejected: url: *"id"*`)
}

func TestATokenMayEndInALineBreak(t *testing.T) {
	config := serve(t, "/", func(w nethttp.ResponseWriter, r *nethttp.Request) {
		if r.Header.Get("Authorization") != "Bearer from-a-file" {
			w.WriteHeader(nethttp.StatusUnauthorized)
		}
	})
	config.Token = "from-a-file\r\n"
	sinktest.Expect(t, sinktest.Connect(t, config).Write(t.Context(), sinktest.Delivery("")), "done")
}

func TestTheStatusDecides(t *testing.T) {
	config := serve(t, "/hook-secret?code={{body}}", func(w nethttp.ResponseWriter, r *nethttp.Request) {
		code, _ := strconv.Atoi(r.URL.Query().Get("code"))
		w.Header().Set("Location", "/?code=200")
		w.WriteHeader(code)
		fmt.Fprint(w, "you sent\n", r.Header.Get("Authorization"), " to ", r.URL.Path)
	})
	config.Token = "t0ken"
	writer := sinktest.Connect(t, config)
	for want, codes := range map[string][]int{"done": {200, 202, 204}, "failed: *": {401, 407}, "deferred: *": {408, 425, 429, 500, 503}, "rejected: *": {301, 302, 303, 307, 400, 403, 404, 409}} {
		for _, code := range codes {
			err := writer.Write(t.Context(), sinktest.Delivery(strconv.Itoa(code)))
			sinktest.Expect(t, err, want)
			if err != nil && (!strings.Contains(err.Error(), "answered "+strconv.Itoa(code)) || strings.Contains(err.Error(), "secret") || strings.Contains(err.Error(), "t0ken")) {
				t.Errorf("%v: want the code and no secret", err)
			}
		}
	}
	sinktest.Expect(t, writer.Write(t.Context(), sinktest.Delivery("422")), "rejected: * 422 Unprocessable Entity: you sent Bearer *** to /***")
}

func TestForbiddenAndConflictAreForLaterOnlyIfTheyWillPass(t *testing.T) {
	writer := sinktest.Connect(t, serve(t, "/?code={{.code}}&after={{.after}}", func(w nethttp.ResponseWriter, r *nethttp.Request) {
		code, _ := strconv.Atoi(r.URL.Query().Get("code"))
		if after := r.URL.Query().Get("after"); after != "" {
			w.Header().Set("Retry-After", after)
		}
		w.WriteHeader(code)
		_, _ = io.Copy(w, r.Body)
	}))
	for _, c := range []struct {
		code, after, words string
		repeat             bool
		want               string
	}{
		{"403", "60", "", false, "deferred: *"},
		{"403", "0", "", false, "deferred: *"},
		{"403", "", "", true, "rejected: *"},
		{"401", "60", "", false, "deferred: *"},
		{"409", "", "", true, "deferred: *"},
		{"409", "1", "", false, "deferred: *"},
		{"409", "", "A request is outstanding for this Idempotency-Key", false, "deferred: *"},
		{"409", "", "the order exists", false, "rejected: *"},
	} {
		d := sinktest.Delivery(c.words, "code", c.code, "after", c.after)
		d.Repeat = c.repeat
		sinktest.Expect(t, writer.Write(t.Context(), d), c.want)
	}
}

func TestRetryAfterIsSecondsOrADate(t *testing.T) {
	writer := sinktest.Connect(t, serve(t, "", func(w nethttp.ResponseWriter, r *nethttp.Request) {
		header, _ := io.ReadAll(r.Body)
		w.Header().Set("Retry-After", string(header))
		w.WriteHeader(nethttp.StatusTooManyRequests)
	}))
	for header, want := range map[string]time.Duration{
		"7200": 2 * time.Hour, "soon": 0, "-5": 0, "99999999999999": 24 * time.Hour,
		time.Now().Add(3 * time.Hour).UTC().Format(nethttp.TimeFormat): 3 * time.Hour,
	} {
		refusal, ok := errors.AsType[*distribution.Refusal](writer.Write(t.Context(), sinktest.Delivery(header)))
		if !ok || refusal.After.Round(time.Hour) != want {
			t.Errorf("%s: got %+v, want %v", header, refusal, want)
		}
	}
}

func TestARevokedTokenIsRenewedWithoutBlamingTheMessage(t *testing.T) {
	provider := oauthtest.Start(t)
	var accepted atomic.Int32
	config := serve(t, "", func(w nethttp.ResponseWriter, r *nethttp.Request) {
		if _, ok := provider.Verify([]byte("user=\x01auth=" + r.Header.Get("Authorization") + "\x01\x01")); !ok {
			w.WriteHeader(nethttp.StatusUnauthorized)
			return
		}
		accepted.Add(1)
		provider.Revoke()
	})
	config.OAuth = new(provider.ClientCredentials())
	writer := sinktest.Connect(t, config)
	for range 2 {
		sinktest.Expect(t, writer.Write(t.Context(), sinktest.Delivery("hi")), "done")
	}
	if accepted.Load() != 2 {
		t.Errorf("%d requests were accepted, want 2", accepted.Load())
	}
}

func TestAFaultySettingIsNamed(t *testing.T) {
	for url, want := range map[string]string{
		"https://{{.host}}/a":          "url: *cannot change the host",
		"https://example.org{{.rest}}": "url: *cannot change the host",
		"https://example.org/{{.a":     "url: *",
		"http://u:p@example.org/":      "url: *unencrypted*",
	} {
		sinktest.Expect(t, (&http.Config{Settings: endpoint.Settings{URL: url}}).Validate(), "failed: "+want)
	}
	config := &http.Config{Settings: endpoint.Settings{URL: "https://example.org"}, Headers: map[string]string{"host": "{{.h}}"}}
	sinktest.Expect(t, config.Validate(), "failed: headers: *")
}

func TestConformance(t *testing.T) {
	sinktest.Run(t, func(t *testing.T) sinktest.FarEnd {
		var (
			mu     sync.Mutex
			keys   = map[string]bool{}
			bodies []string
			locked atomic.Bool
		)
		config := serve(t, "", func(w nethttp.ResponseWriter, r *nethttp.Request) {
			body, err := io.ReadAll(r.Body)
			mu.Lock()
			defer mu.Unlock()
			if key := r.Header.Get("Idempotency-Key"); locked.Load() {
				w.WriteHeader(nethttp.StatusUnauthorized)
			} else if string(body) == "poison" {
				nethttp.Error(w, "cannot take "+r.RequestURI, nethttp.StatusUnprocessableEntity)
			} else if err == nil && r.Method == nethttp.MethodPost && !keys[key] {
				keys[key], bodies = true, append(bodies, string(body))
			}
		})
		link := sinktest.NewProxy(t, strings.TrimPrefix(config.URL, "http://"))
		config.URL = "http://" + link.Addr
		return sinktest.FarEnd{
			Scheme: http.Scheme(), Config: config, Ordered: true, Once: true, SetDown: link.SetDown, CutAfter: link.CutAfter, RefuseAccount: locked.Store,
			Message: func(body string) *message.Message { return sinktest.Message(body) },
			Poison:  sinktest.Message("poison"), PoisonDetail: "422",
			Received: func() []string {
				mu.Lock()
				defer mu.Unlock()
				return slices.Clone(bodies)
			},
		}
	})
}

func TestARunOfConflictsBlocksNoGoodMessage(t *testing.T) {
	config := serve(t, "", func(w nethttp.ResponseWriter, r *nethttp.Request) {
		if body, _ := io.ReadAll(r.Body); string(body) == "twice" {
			nethttp.Error(w, "that order exists", nethttp.StatusConflict)
		}
	})
	harness := sinktest.NewHarness(t, http.Scheme(), config)
	for range 15 {
		harness.Send(sinktest.Message("twice"))
	}
	harness.Send(sinktest.Message("new"))
	flow := harness.Start()
	harness.AwaitEmpty()
	if status := flow.Status(); status.Messages != 1 {
		t.Errorf("%+v", status)
	}
}
