package admin

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/internal/loopback"
)

// A caller is who made a request.
type caller struct {
	user *access.User
	from net.Addr
	// token is the bearer token that the caller gave, if any.
	token string
	// warrant is zero unless another node has passed the request on.
	warrant warrant
}

// authenticate accepts a password, a bearer token or a client certificate. There
// is no anonymous user over HTTP, since any web page can make a browser ask.
func (s *Server) authenticate(r *http.Request) (c caller, err error) {
	if fromPeer(r) {
		return s.vouchedFor(r)
	}
	peer, _ := netip.ParseAddrPort(r.RemoteAddr) // what does not parse is not loopback
	c.from = net.TCPAddrFromAddrPort(peer)
	vouched := c.from
	if peer.Addr().IsLoopback() && loopback.Relayed(r) {
		vouched = nil
	}
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	name, password, basic := r.BasicAuth()
	switch {
	case basic:
		c.user, err = s.users.Login(r.Context(), name, password, vouched)
		if err != nil {
			s.log.Warn("login refused", "protocol", "http", "client", c.from, "error", err)
		}
	case strings.EqualFold(scheme, "Bearer"):
		c.token = strings.TrimSpace(token)
		c.user, err = s.tokens.user(c.token, isLocal(r))
		if err == nil {
			// In a cluster, another node may have deleted the user or ended the membership.
			ctx, cancel := context.WithTimeout(r.Context(), electionTime)
			defer cancel()
			if err = s.users.Refresh(ctx, c.user.Name()); err == nil && c.user.Deleted() {
				err = errBadToken
			}
		}
	case r.TLS != nil && len(r.TLS.VerifiedChains) > 0:
		c.user, err = s.users.Certified(r.TLS)
	default:
		err = access.ErrLoginRequired
	}
	switch {
	case err == nil:
		return c, nil
	case errors.Is(err, access.ErrUndecided):
		return c, huma.Error503ServiceUnavailable(err.Error())
	case errors.Is(err, access.ErrThrottled):
		return c, huma.Error429TooManyRequests(err.Error())
	}
	return c, huma.Error401Unauthorized(err.Error())
}

// isLocal reports whether the client itself is on this machine.
func isLocal(r *http.Request) bool { return loopback.Is(r.RemoteAddr) && !loopback.Relayed(r) }
