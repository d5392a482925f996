package messages

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/integration/hubtest"
)

func TestARESTLinkPassesAProxyWithTLSAPathAndALimit(t *testing.T) {
	t.Parallel()
	far := hubtest.Start(t, `
vhosts: {shops: {queues: {sales: {}}}}
users: {branch: {password: b, vhosts: {shops: {read: [/queue/sales], write: [/queue/sales]}}}}`)
	relay := http.StripPrefix("/sluice", httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: far.Addr("http")}))
	proxy := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ContentLength > 4000 {
			http.Error(w, "too large", http.StatusRequestEntityTooLarge)
			return
		}
		relay.ServeHTTP(w, r)
	}))
	ca := hubtest.NewCA(t)
	proxy.TLS = &tls.Config{Certificates: []tls.Certificate{ca.Server().TLS}}
	proxy.StartTLS()
	t.Cleanup(proxy.Close)

	end := fmt.Sprintf(`{url: "rest+%s/sluice/", user: branch, password: b, ca_file: %q, vhost: shops, destination: sales}`, proxy.URL, ca.CertFile)
	near := guestOf(t, fmt.Sprintf("flows: {push: {from: /queue/out, to: %s}, pull: {from: %[1]s, to: /queue/back}}", end))
	near.do(200, "POST /messages?destination=out", strings.Repeat("x", 5000))
	near.fill("out", 200)
	hubtest.Eventually(t, "all have come back", func() bool { return near.held("back") == 200 && near.held("dead") == 1 })
	if got := near.bodies("back"); !slices.Equal(got, sequence(0, 200)) {
		t.Errorf("got %v", got)
	}
	hubtest.Contains(t, string(near.page("destination=dead").Messages[0].Properties), "413")
}
