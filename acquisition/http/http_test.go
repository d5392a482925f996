package http_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	source "github.com/sluicemq/sluice/acquisition/http"
	"github.com/sluicemq/sluice/acquisition/inflow"
	"github.com/sluicemq/sluice/acquisition/internal/web/webtest"
	"github.com/sluicemq/sluice/acquisition/sourcetest"
	"github.com/sluicemq/sluice/core/flow"
	"github.com/sluicemq/sluice/core/policy"
)

func TestConformance(t *testing.T) {
	for when, promise := range map[string]sourcetest.Guarantee{"changed": sourcetest.OnChange, "always": sourcetest.Sampled} {
		t.Run(when, func(t *testing.T) {
			sourcetest.Run(t, source.Scheme(), func(t *testing.T) sourcetest.FarEnd {
				return webtest.FarEnd(t, "http", &source.Config{When: when}, promise, func(text string) string { return text })
			})
		})
	}
}

func rigFor(t *testing.T, c *source.Config, path string, handler http.HandlerFunc) *sourcetest.Harness {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	c.URL = server.URL + path
	return sourcetest.NewHarness(t, source.Scheme(), c, policy.Config{})
}

func TestChangeIsADifferenceFromTheLastContentTaken(t *testing.T) {
	type version struct{ tag, body string }
	var now atomic.Pointer[version]
	var downloads atomic.Int32
	now.Store(&version{`"1"`, "a"})
	harness := rigFor(t, new(source.Config), "", func(w http.ResponseWriter, r *http.Request) {
		v := now.Load()
		if r.Header.Get("If-None-Match") != v.tag {
			downloads.Add(1)
		}
		w.Header().Set("ETag", v.tag)
		w.Header().Set("Content-Type", "text/csv")
		http.ServeContent(w, r, "", time.Time{}, strings.NewReader(v.body))
	}).Start()
	for _, v := range []version{{`"1"`, "a"}, {`"2"`, "a"}, {`"3"`, "b"}, {`"1"`, "a"}} {
		now.Store(&v)
		harness.Poll()
		harness.Crash()
		harness.Start().Poll()
	}
	got := harness.Receive(3)
	if bodies := string(got[0].Body) + string(got[1].Body) + string(got[2].Body); bodies != "aba" || got[0].ContentType != "text/csv" || downloads.Load() != 4 {
		t.Fatalf("%s as %s, in %d downloads", bodies, got[0].ContentType, downloads.Load())
	}
	harness.ExpectNoMore()
}

func TestChangeWithinTheSecondOfLastModifiedIsSeen(t *testing.T) {
	var body atomic.Value
	body.Store("a")
	second := time.Unix(1e9, 0)
	harness := rigFor(t, new(source.Config), "", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Date", second.UTC().Format(http.TimeFormat))
		http.ServeContent(w, r, "", second, strings.NewReader(body.Load().(string)))
	}).Start()
	harness.Receive(1)
	body.Store("b")
	harness.Poll()
	harness.Receive(1)
}

func TestErrorPageIsNoContentAndTheErrorNoSecret(t *testing.T) {
	harness := rigFor(t, new(source.Config), "/feeds/private?key=hunter2", http.NotFound).Start()
	harness.Await("the failure", func(s flow.Status) bool { return strings.Contains(s.Error, "404") })
	if s := harness.Flow.Status(); strings.Contains(s.Error, "hunter2") || strings.Contains(s.Error, "private") || harness.Waiting() > 0 {
		t.Fatalf("%+v", s)
	}
}

func TestLoginAndHeadersDoNotFollowARedirectToAnotherServer(t *testing.T) {
	echo := func(w http.ResponseWriter, r *http.Request) {
		user, password, _ := r.BasicAuth()
		_, _ = w.Write([]byte(user + password + r.Header.Get("X-Key") + r.Referer() + "."))
	}
	other := httptest.NewServer(http.HandlerFunc(echo))
	defer other.Close()
	for to, want := range map[string]string{"/here": "annpwk.", other.URL: "."} {
		c := new(source.Config)
		c.User, c.Password, c.Headers = "ann", "pw", map[string]string{"x-key": "k"}
		harness := rigFor(t, c, "/start", func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/start" {
				http.Redirect(w, r, to, http.StatusFound)
			} else {
				echo(w, r)
			}
		}).Start()
		if got := string(harness.Receive(1)[0].Body); got != want {
			t.Errorf("by way of %s: %q", to, got)
		}
	}
}

func TestCheckRefusesATokenInClear(t *testing.T) {
	c := new(source.Config)
	c.URL, c.Token = "http://rates.invalid/", "t"
	err := inflow.Check(inflow.Options{Scheme: source.Scheme(), From: c})
	if err == nil || !strings.Contains(err.Error(), "insecure") {
		t.Fatal(err)
	}
}

func TestCheckRefusesTwoLogins(t *testing.T) {
	c := new(source.Config)
	c.URL, c.Token = "https://shop:pw@rates.invalid/", "t"
	err := inflow.Check(inflow.Options{Scheme: source.Scheme(), From: c})
	if err == nil || !strings.Contains(err.Error(), "only one login") {
		t.Fatal(err)
	}
}
