package admin

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"maps"
	"net/http"
	"sync"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/gateway/admin/api"
)

const (
	tokenLife     = 12 * time.Hour
	tokensPerUser = 1000
)

var errBadToken = errors.New("the token is unknown or has expired; get another from POST " + api.Prefix + "/tokens")

// tokens are kept by digest, so that the time a lookup takes says nothing of them.
type tokens struct {
	mu     sync.Mutex
	grants map[[sha256.Size]byte]grant
}

type grant struct {
	user    *access.User
	expires time.Time
	// local keeps guest's token on this machine, as its password is.
	local bool
}

func (t *tokens) issue(user *access.User, local bool) (api.Token, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	held := 0
	for digest, g := range t.grants {
		if g.user.Deleted() || time.Now().After(g.expires) {
			delete(t.grants, digest)
		} else if g.user == user {
			held++
		}
	}
	if held >= tokensPerUser {
		return api.Token{}, huma.Error429TooManyRequests("this user holds 1000 tokens; use one of those, or give some up")
	}
	if t.grants == nil {
		t.grants = map[[sha256.Size]byte]grant{}
	}
	token := api.Token{Token: rand.Text(), Expires: time.Now().Add(tokenLife)}
	t.grants[sha256.Sum256([]byte(token.Token))] = grant{user: user, expires: token.Expires, local: local}
	return token, nil
}

func (t *tokens) user(token string, local bool) (*access.User, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	g, ok := t.grants[sha256.Sum256([]byte(token))]
	switch {
	case !ok || g.user.Deleted() || time.Now().After(g.expires):
		return nil, errBadToken
	case g.local && !local:
		return nil, access.ErrGuestIsLocal
	}
	return g.user, nil
}

func (t *tokens) revoke(token string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.grants, sha256.Sum256([]byte(token)))
}

// RevokeTokens ends the tokens of a user whose password has changed.
func (s *Server) RevokeTokens(user string) {
	s.tokens.mu.Lock()
	defer s.tokens.mu.Unlock()
	maps.DeleteFunc(s.tokens.grants, func(_ [sha256.Size]byte, g grant) bool { return g.user.Name() == user })
}

func (s *Server) registerTokens(routes huma.API) {
	huma.Register(routes, huma.Operation{
		OperationID: "create-token", Method: http.MethodPost, Path: "/tokens", DefaultStatus: http.StatusCreated,
		Summary:     "Exchange a login for a bearer token",
		Description: "The token lasts 12 hours, or until the password changes or the hub restarts.",
	}, func(ctx context.Context, _ *struct{}) (*answer[api.Token], error) {
		c := callOf(ctx)
		if c.token != "" {
			return nil, huma.Error403Forbidden("a token cannot renew itself; log in with a password or a certificate")
		}
		token, err := s.tokens.issue(c.user, c.hub.Guest)
		return &answer[api.Token]{token}, err
	})
	huma.Register(routes, huma.Operation{
		OperationID: "delete-token", Method: http.MethodDelete, Path: "/tokens/current",
		Summary: "Give up the bearer token that this request carries",
	}, func(ctx context.Context, _ *struct{}) (*struct{}, error) {
		s.tokens.revoke(callOf(ctx).token)
		return nil, nil
	})
}
