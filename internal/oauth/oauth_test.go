package oauth_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/internal/oauth"
	"github.com/sluicemq/sluice/internal/oauth/oauthtest"
)

type store struct {
	values map[string][]byte
	err    error
}

func (s *store) Load(_ context.Context, name string) ([]byte, error) { return s.values[name], nil }

func (s *store) Save(_ context.Context, name string, value []byte) error {
	if s.err == nil {
		s.values = map[string][]byte{name: value}
	}
	return s.err
}

func login(t *testing.T, provider *oauthtest.Provider, tokens *oauth.Tokens, disk oauth.Store) {
	t.Helper()
	token, err := tokens.Access(t.Context(), disk)
	if err != nil {
		t.Fatal(err)
	}
	_, response, _ := oauth.XOAUTH2("shared@example.org", token).Start()
	if user, ok := provider.Verify(response); !ok || user != "shared@example.org" {
		t.Fatalf("the provider does not accept %q", response)
	}
}

func TestATokenIsReusedUntilItIsRefused(t *testing.T) {
	provider := oauthtest.Start(t)
	tokens := oauth.New(provider.ClientCredentials(), nil)
	login(t, provider, tokens, nil)
	login(t, provider, tokens, nil)
	provider.Revoke()
	tokens.Forget()
	login(t, provider, tokens, nil)
	if provider.Issued() != 2 {
		t.Errorf("%d tokens were issued, want 2", provider.Issued())
	}
}

func TestARotatedRefreshTokenSurvivesARestart(t *testing.T) {
	provider, disk := oauthtest.Start(t), new(store)
	settings := provider.RefreshToken()
	for range 3 {
		login(t, provider, oauth.New(settings, nil), disk)
	}

	_, err := oauth.New(settings, nil).Access(t.Context(), new(store))
	if err == nil || !strings.Contains(err.Error(), "invalid_grant") || strings.Contains(err.Error(), settings.RefreshToken) {
		t.Errorf("a revoked token gave %v, want the provider's code and no secret", err)
	}

	// An operator's new token replaces the saved one, which by now is revoked.
	login(t, provider, oauth.New(provider.RefreshToken(), nil), nil)
	login(t, provider, oauth.New(provider.RefreshToken(), nil), disk)
}

func TestARefreshTokenThatCouldNotBeSavedIsSavedLater(t *testing.T) {
	provider, disk := oauthtest.Start(t), &store{err: errors.New("disk full")}
	settings := provider.RefreshToken()
	tokens := oauth.New(settings, nil)
	if _, err := tokens.Access(t.Context(), disk); !errors.Is(err, disk.err) {
		t.Fatalf("got %v, want the store's error", err)
	}
	disk.err = nil
	login(t, provider, tokens, disk)
	login(t, provider, oauth.New(settings, nil), disk)
}

func TestSecretsGoInClearOnlyToLoopback(t *testing.T) {
	for url, valid := range map[string]bool{"https://example.org/t": true, "http://127.0.0.1:1/t": true, "http://example.org/t": false, "example.org": false} {
		settings := oauth.Settings{TokenURL: url, ClientID: "a", ClientSecret: "b"}
		if err := settings.Validate(); (err == nil) != valid {
			t.Errorf("%s: got %v", url, err)
		}
	}
}

func TestAProviderThatWantsBasicAuthenticationGetsIt(t *testing.T) {
	provider := oauthtest.Start(t)
	provider.WantBasic()
	stale := provider.RefreshToken()
	for _, settings := range []oauth.Settings{provider.ClientCredentials(), stale} {
		tokens, before := oauth.New(settings, nil), provider.Asked()
		login(t, provider, tokens, nil)
		tokens.Forget()
		login(t, provider, tokens, nil)
		if asked := provider.Asked() - before; asked != 3 {
			t.Errorf("two tokens took %d requests, want 3", asked)
		}
	}
	wrong := provider.ClientCredentials()
	wrong.ClientSecret = "wrong"
	for want, settings := range map[string]oauth.Settings{"invalid_grant": stale, "invalid_client": wrong} {
		if _, err := oauth.New(settings, nil).Access(t.Context(), nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
