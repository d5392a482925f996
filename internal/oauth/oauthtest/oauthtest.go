// Package oauthtest is a token endpoint for tests. It is not API.
package oauthtest

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/sluicemq/sluice/internal/oauth"
)

// A Provider issues access tokens. It replaces the refresh token at every
// refresh and revokes the old one, as the strictest real providers do.
type Provider struct {
	url string

	mu      sync.Mutex
	basic   bool
	asked   int
	issued  int
	refresh string
	valid   map[string]bool
}

// Start starts a provider on loopback, which stops with the test.
func Start(t testing.TB) *Provider {
	p := &Provider{refresh: "refresh-0", valid: map[string]bool{}}
	server := httptest.NewServer(http.HandlerFunc(p.serve))
	t.Cleanup(server.Close)
	p.url = server.URL + "/token"
	return p
}

// ClientCredentials returns settings that log in as the application.
func (p *Provider) ClientCredentials() oauth.Settings {
	return oauth.Settings{TokenURL: p.url, ClientID: "app", ClientSecret: "app-secret", Scopes: []string{"mail"}}
}

// RefreshToken returns settings with the refresh token that is valid now.
func (p *Provider) RefreshToken() oauth.Settings {
	p.mu.Lock()
	defer p.mu.Unlock()
	return oauth.Settings{TokenURL: p.url, ClientID: "app", ClientSecret: "app-secret", RefreshToken: p.refresh}
}

// Issued returns how many access tokens have been issued.
func (p *Provider) Issued() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.issued
}

// Asked returns how many requests there have been.
func (p *Provider) Asked() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.asked
}

// WantBasic makes the provider take the client's secret with Basic authentication
// alone, in place of the form alone.
func (p *Provider) WantBasic() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.basic = true
}

// Revoke makes every access token issued so far invalid.
func (p *Provider) Revoke() {
	p.mu.Lock()
	defer p.mu.Unlock()
	clear(p.valid)
}

// Verify returns the user of an XOAUTH2 response, if its token is valid.
func (p *Provider) Verify(response []byte) (user string, ok bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	user, rest, _ := strings.Cut(string(response), "\x01auth=Bearer ")
	user, named := strings.CutPrefix(user, "user=")
	token, ended := strings.CutSuffix(rest, "\x01\x01")
	return user, named && ended && p.valid[token]
}

func (p *Provider) serve(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	refreshing := r.PostFormValue("grant_type") == "refresh_token"
	id, secret := r.PostFormValue("client_id"), r.PostFormValue("client_secret")
	if p.basic {
		id, secret, _ = r.BasicAuth()
	}
	p.asked++
	switch {
	case id != "app" || secret != "app-secret":
		w.WriteHeader(http.StatusUnauthorized)
		fmt.Fprint(w, `{"error": "invalid_client"}`)
		return
	case refreshing && r.PostFormValue("refresh_token") != p.refresh:
		w.WriteHeader(http.StatusBadRequest)
		fmt.Fprintf(w, `{"error": "invalid_grant", "error_description": %q}`, r.PostFormValue("refresh_token")+" has been revoked")
		return
	case !refreshing && r.PostFormValue("scope") != "mail":
		w.WriteHeader(http.StatusBadRequest)
		fmt.Fprint(w, `{"error": "invalid_scope"}`)
		return
	}
	p.issued++
	// As long as Microsoft's, which do not fit on a command line.
	access := fmt.Sprintf("access-%d-%s", p.issued, strings.Repeat("x", 1200))
	p.valid[access] = true
	fmt.Fprintf(w, `{"token_type": "Bearer", "expires_in": 3600, "access_token": %q`, access)
	if refreshing {
		p.refresh = fmt.Sprintf("refresh-%d", p.issued)
		fmt.Fprintf(w, `, "refresh_token": %q`, p.refresh)
	}
	fmt.Fprint(w, "}")
}
