package login_test

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/gateway/internal/login"
	"github.com/sluicemq/sluice/gateway/internal/manage/managetest"
	"github.com/sluicemq/sluice/gateway/internal/peer/peertest"
)

type node struct {
	*managetest.Node
	logins *login.Authenticator
}

func join(t *testing.T, places *peertest.Cluster, name string, accounts map[string]access.Account) node {
	n := node{Node: managetest.New(t, policy.Config{})}
	n.SetUsers(accounts)
	n.logins = login.New(n.Manager, n.Broker.Users, managetest.Quiet)
	network := places.Add(name)
	n.Join(network)
	n.logins.Join()
	network.Listen(nil, managetest.Quiet)
	t.Cleanup(func() {
		n.Drain()
		n.logins.Wait()
		network.Shutdown(t.Context())
	})
	return n
}

func withToken(token string) *http.Request {
	r := httptest.NewRequest(http.MethodGet, "/", nil)
	r.Header.Set("Authorization", "Bearer "+token)
	return r
}

func (n node) issue(t *testing.T, user string) string {
	token, err := n.logins.IssueToken(httptest.NewRequest(http.MethodPost, "/", nil), n.As(user))
	if err != nil {
		t.Fatal(err)
	}
	return token.Token
}

func (n node) accepts(token string) bool {
	_, err := n.logins.Authenticate(withToken(token))
	return err == nil
}

var ann = map[string]access.Account{"ann": {Password: "secret"}}

func TestATokenIsGoodOnEveryNodeUntilOneRevokesIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		places := peertest.New()
		a, b := join(t, places, "a", ann), join(t, places, "b", ann)
		token := a.issue(t, "ann")
		if !a.accepts(token) || !b.accepts(token) || b.accepts(token+"x") {
			t.Fatal("a new token is not the one that both nodes accept")
		}
		// The request was admitted, so a stop must not keep the revocation from the others.
		operator := b.As("ann")
		b.Drain()
		b.logins.RevokeToken(withToken(token), operator)
		if a.accepts(token) || b.accepts(token) {
			t.Error("a revoked token is accepted")
		}
	})
}

func TestANodeTakesATokenOnceItHasTheUsersPassword(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		places := peertest.New()
		a, b := join(t, places, "a", ann), join(t, places, "b", nil)
		token := a.issue(t, "ann")
		for i, accounts := range []map[string]access.Account{nil, {"ann": {Password: "older"}}, ann} {
			b.SetUsers(accounts)
			time.Sleep(4 * time.Second)
			synctest.Wait()
			if b.accepts(token) != (i == 2) {
				t.Errorf("with the accounts %v, accepted is %v", accounts, i != 2)
			}
		}
	})
}
