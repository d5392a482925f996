package admin

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/internal/api"
)

const (
	tokenLife      = 12 * time.Hour
	tokensPerUser  = 1000
	revokedPerUser = 10_000
)

var errBadToken = errors.New("the token is unknown or has expired; get another from POST " + api.Prefix + "/tokens")

// tokens are kept by digest, so that the time a lookup takes says nothing of them.
type tokens struct {
	mu     sync.Mutex
	grants map[[sha256.Size]byte]grant
	mark   tokenMark // has a run only in a cluster
}

type grant struct {
	user    *access.User
	expires time.Time
	// local keeps guest's token on this machine, as its password is.
	local bool
	// In a cluster a revoked token is kept, or another node would bring it back.
	revoked bool
	change  uint64
}

func (g grant) lapsed() bool { return g.user.Deleted() || time.Now().After(g.expires) }

// sweep forgets what has lapsed, and counts the tokens that a user holds.
func (t *tokens) sweep(user *access.User) (held int) {
	revoked := map[*access.User]int{}
	for digest, g := range t.grants {
		if g.revoked {
			revoked[g.user]++
		} else if g.user == user && !g.lapsed() {
			held++
		}
		// A node that is cut off may miss some revocations of a user who makes this many.
		if g.lapsed() || g.revoked && revoked[g.user] > revokedPerUser {
			delete(t.grants, digest)
		}
	}
	return held
}

func (t *tokens) put(digest [sha256.Size]byte, g grant) {
	if t.grants == nil {
		t.grants = map[[sha256.Size]byte]grant{}
	}
	t.mark.Changes++
	g.change = t.mark.Changes
	if t.grants[digest] = g; g.revoked && t.mark.Run == "" {
		delete(t.grants, digest)
	}
}

func (t *tokens) issue(user *access.User, local bool) (api.Token, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.sweep(user) >= tokensPerUser {
		return api.Token{}, huma.Error429TooManyRequests("this user holds 1000 tokens; use one of those, or give some up")
	}
	token := api.Token{Token: rand.Text(), Expires: time.Now().Add(tokenLife)}
	t.put(sha256.Sum256([]byte(token.Token)), grant{user: user, expires: token.Expires, local: local})
	return token, nil
}

func (t *tokens) user(token string, local bool) (*access.User, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	g, ok := t.grants[sha256.Sum256([]byte(token))]
	switch {
	case !ok || g.revoked || g.lapsed():
		return nil, errBadToken
	case g.local && !local:
		return nil, access.ErrGuestIsLocal
	case g.user.LoopbackOnly() && !local:
		return nil, errBadToken
	}
	return g.user, nil
}

func (t *tokens) revoke(token string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	digest := sha256.Sum256([]byte(token))
	if g, ok := t.grants[digest]; ok {
		g.revoked = true
		t.put(digest, g)
	}
}

// RevokeTokens ends the tokens of a user whose password has changed.
func (s *Server) RevokeTokens(user string) {
	s.tokens.mu.Lock()
	defer s.tokens.mu.Unlock()
	for digest, g := range s.tokens.grants {
		if g.user.Name() == user && !g.revoked {
			g.revoked = true
			s.tokens.put(digest, g)
		}
	}
}

func (s *Server) registerTokens(routes huma.API) {
	huma.Register(routes, huma.Operation{
		OperationID: "create-token", Method: http.MethodPost, Path: "/tokens", DefaultStatus: http.StatusCreated,
		Summary:     "Exchange a login for a bearer token",
		Description: "The token lasts 12 hours, or until the password changes or the hub restarts. In a cluster it is good on every node, until all are down at once.",
	}, func(ctx context.Context, _ *struct{}) (*answer[api.Token], error) {
		c := callOf(ctx)
		if c.token != "" {
			return nil, huma.Error403Forbidden("a token cannot renew itself; log in with a password or a certificate")
		}
		defer s.tellTokens(c, s.tokens.now())
		token, err := s.tokens.issue(c.user, c.hub.Guest && c.user.Name() == access.GuestName)
		return &answer[api.Token]{token}, err
	})
	huma.Register(routes, huma.Operation{
		OperationID: "delete-token", Method: http.MethodDelete, Path: "/tokens/current",
		Summary: "Give up the bearer token that this request carries",
	}, func(ctx context.Context, _ *struct{}) (*struct{}, error) {
		defer s.tellTokens(callOf(ctx), s.tokens.now())
		s.tokens.revoke(callOf(ctx).token)
		return nil, nil
	})
}
