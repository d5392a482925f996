package admin

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"sync"
	"time"

	"github.com/sluicemq/sluice/core/access"
)

// Every node of a cluster keeps every token's digest. The node that issues or
// revokes one tells the others before it answers, and each node also asks the
// others for what it has missed. A token is only ever added and then revoked, so
// the order of the news does not matter. None of this needs a majority or the disk.

const (
	// tellTime is how long a login waits for a node that does not answer.
	tellTime = 2 * time.Second
	// followEvery is how soon a node that was away learns what it has missed.
	followEvery = 2 * time.Second
)

// A tokenMark is how far one node has followed another's tokens.
type tokenMark struct {
	Run     string // changes when that node restarts
	Changes uint64
}

type tokenNews struct {
	Mark   tokenMark
	Grants []sharedGrant
}

type sharedGrant struct {
	Digest         []byte
	User           string
	Expires        time.Time
	Local, Revoked bool
	// Seal keeps a token from outliving its password through a rolling restart.
	Seal string
}

func sealOf(digest [sha256.Size]byte, account access.Account, user *access.User) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(digest[:], "%q%q", account.Password, account.PasswordHash+user.Registration())))
}

func (t *tokens) share() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.mark.Run = rand.Text()
}

func (t *tokens) now() tokenMark {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.mark
}

func (t *tokens) since(seen tokenMark, hub *Hub) tokenNews {
	t.mu.Lock()
	defer t.mu.Unlock()
	news := tokenNews{Mark: t.mark}
	if seen == t.mark {
		return news
	}
	for digest, g := range t.grants {
		if name := g.user.Name(); !g.lapsed() && (seen.Run != t.mark.Run || g.change > seen.Changes) {
			news.Grants = append(news.Grants, sharedGrant{digest[:], name, g.expires, g.local, g.revoked, sealOf(digest, hub.Definitions.Account(name), g.user)})
		}
	}
	return news
}

func (t *tokens) take(news tokenNews, hub *Hub, users *access.Directory) {
	if len(news.Grants) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), tellTime)
	defer cancel()
	refreshed := map[string]bool{}
	for _, each := range news.Grants {
		if !refreshed[each.User] {
			refreshed[each.User] = true
			_ = users.Refresh(ctx, each.User) // a member whose token is left out here logs in again
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sweep(nil)
	for _, each := range news.Grants {
		user := users.Lookup(each.User)
		if user == nil || len(each.Digest) != sha256.Size {
			continue
		}
		digest := [sha256.Size]byte(each.Digest)
		old, known := t.grants[digest]
		if each.Revoked && !old.revoked || !known && each.Seal == sealOf(digest, hub.Definitions.Account(each.User), user) {
			t.put(digest, grant{user: user, expires: each.Expires, local: each.Local, revoked: each.Revoked})
		}
	}
}

// tellTokens passes on what has changed since the mark.
func (s *Server) tellTokens(c *call, before tokenMark) {
	if c.peers == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(c.request.Context()), tellTime)
	defer cancel()
	news := s.tokens.since(before, c.hub)
	var telling sync.WaitGroup
	for _, node := range c.peers.Nodes() {
		if node != c.peers.Name() {
			// A node that misses this asks for it.
			telling.Go(func() { _, _ = callPeer[tokenNews, struct{}](ctx, c.peers, node, "/tokens/take", news) })
		}
	}
	telling.Wait()
}

func (s *Server) followTokens(p *peers) {
	var followed *Hub
	var marks map[string]tokenMark
	for pause := gatherPause; ; {
		select {
		case <-s.stopping.Done():
			return
		case <-time.After(pause):
		}
		hub := s.hub.Load()
		if hub == nil {
			continue
		}
		// A token that was left out for its user or its seal may fit the new configuration.
		if pause = followEvery; hub != followed {
			followed, marks = hub, map[string]tokenMark{}
		}
		for _, node := range p.Nodes() {
			if node == p.Name() {
				continue
			}
			ctx, cancel := context.WithTimeout(s.stopping, electionTime)
			if news, err := callPeer[tokenMark, tokenNews](ctx, p, node, "/tokens/since", marks[node]); err == nil && hub == s.hub.Load() {
				s.tokens.take(news, hub, s.users)
				marks[node] = news.Mark
			}
			cancel()
		}
	}
}
