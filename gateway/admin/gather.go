package admin

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sluicemq/sluice/internal/api"
)

const (
	// gatherPause spaces the attempts to hear from every node.
	gatherPause = 200 * time.Millisecond
	// maxSharedBody bounds the body of a change that every node is sent.
	maxSharedBody = 1 << 20
)

// isShare reports whether another node asks for this one's share of the whole.
func (c *call) isShare() bool { return c.warrant.Share != nil }

// gathers reports whether the whole hub is more than this node's broker holds.
func (c *call) gathers() bool { return c.peers != nil && !c.isShare() }

// vhosts returns the virtual hosts that a change to the whole hub is to reach from here.
func (c *call) vhosts() []string {
	if c.isShare() {
		return c.warrant.Share
	}
	return c.hub.Definitions.VHosts()
}

// checkShare keeps a virtual host that has just moved from being left out unnoticed.
func (c *call) checkShare() error {
	for _, vhost := range c.warrant.Share {
		if node, _ := c.peers.Serving(vhost); node != c.peers.Name() {
			return misdirected(vhost)
		}
	}
	return nil
}

// A share is what one node says of the virtual hosts that it serves.
type share struct {
	node   string
	vhosts []string
	body   []byte
	err    error
}

// placed returns the empty shares, by node. The first has no node, and an error,
// if some virtual hosts are not served.
func (c *call) placed() []*share {
	byNode := map[string]*share{}
	for _, vhost := range c.hub.Definitions.VHosts() {
		node, _ := c.peers.Serving(vhost)
		if byNode[node] == nil {
			byNode[node] = &share{node: node}
		}
		byNode[node].vhosts = append(byNode[node].vhosts, vhost)
	}
	if orphans := byNode[""]; orphans != nil {
		orphans.err = Refuse(http.StatusServiceUnavailable, "no node serves the virtual host %q; the nodes are electing one, or this node cannot reach a majority", orphans.vhosts[0])
	}
	return slices.SortedFunc(maps.Values(byNode), func(a, b *share) int { return strings.Compare(a.node, b.node) })
}

// ask fills in the shares, all at once.
func (c *call) ask(shares []*share, method, target string, body []byte) []*share {
	var asking sync.WaitGroup
	for _, each := range shares {
		if each.err != nil {
			continue
		}
		asking.Go(func() {
			r, err := c.passedOn(c.request.Context(), each.node, method, target, each.vhosts)
			if err == nil && len(body) > 0 {
				r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
			}
			if err == nil {
				each.body, err = c.peers.fetch(r)
			}
			if _, refused := errors.AsType[huma.StatusError](err); err != nil && !refused {
				err = Refuse(http.StatusServiceUnavailable, "node %q cannot answer for the virtual host %q: %v", each.node, each.vhosts[0], err)
			}
			each.err = err
		})
	}
	asking.Wait()
	return shares
}

func firstError(shares []*share) (err error) {
	for _, each := range shares {
		err = cmp.Or(err, each.err)
	}
	return err
}

// persist waits out an election: it calls try again while that gives 503.
func (c *call) persist(try func() []*share) ([]*share, error) {
	ctx, cancel := context.WithTimeout(c.request.Context(), electionTime)
	defer cancel()
	for {
		shares := try()
		err := firstError(shares)
		if err == nil || statusOf(err) != http.StatusServiceUnavailable {
			return shares, err
		}
		select {
		case <-time.After(gatherPause):
		case <-c.stopping.Done():
			return nil, err
		case <-ctx.Done():
			return nil, err
		}
	}
}

// gather reads a route from every node that serves a virtual host. It fails rather
// than leave one out. The order is the same whichever node gathers.
func gather[T any](c *call, target string) ([]T, error) {
	shares, err := c.persist(func() []*share { return c.ask(c.placed(), http.MethodGet, target, nil) })
	if err != nil {
		return nil, err
	}
	parts := make([]T, len(shares))
	for i, each := range shares {
		if err := json.Unmarshal(each.body, &parts[i]); err != nil {
			return nil, fmt.Errorf("the answer of node %q: %w", each.node, err)
		}
	}
	return parts, nil
}

// A row is an item of any list, with the fields that lists have in common.
type row struct {
	text json.RawMessage
	of   struct {
		ID    json.RawMessage `json:"id"`
		XID   string          `json:"xid"`
		VHost string          `json:"vhost"`
		Since time.Time       `json:"since"`
	}
}

func (r *row) UnmarshalJSON(text []byte) error {
	r.text = bytes.Clone(text)
	_ = json.Unmarshal(text, &r.of) // a row of another shape keeps its place
	return nil
}

func (r row) MarshalJSON() ([]byte, error) { return r.text, nil }

// rows returns a list of the whole hub, oldest first if its rows have an age.
func (c *call) rows(target string) ([]row, error) {
	parts, err := gather[[]row](c, target)
	all := append([]row{}, slices.Concat(parts...)...)
	slices.SortStableFunc(all, func(a, b row) int { return a.of.Since.Compare(b.of.Since) })
	return all, err
}

func (c *call) answerList(w http.ResponseWriter) error {
	all, err := c.rows(c.request.URL.RequestURI())
	if err == nil {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(all) // only the client could be told
	}
	return err
}

// vhostOfRow returns "" if the list at the start of a route's path has no such row.
func (c *call) vhostOfRow(path, id string) (string, error) {
	list, _, _ := strings.Cut(path, "/{")
	all, err := c.rows(api.Prefix + list)
	all = slices.DeleteFunc(all, func(r row) bool { return strings.Trim(string(r.of.ID), `"`) != id && r.of.XID != id })
	switch {
	case err != nil || len(all) == 0:
		return "", err
	case len(all) > 1:
		return "", Refuse(http.StatusConflict, "%d %s go by that name; give its id and its virtual host", len(all), list[1:])
	}
	return all[0].of.VHost, nil
}

// changeEverywhere starts only once every virtual host has a node, and tries once.
func (c *call) changeEverywhere(w http.ResponseWriter) error {
	body, err := io.ReadAll(http.MaxBytesReader(w, c.request.Body, maxSharedBody))
	if err != nil {
		return Refuse(http.StatusBadRequest, "cannot read the body: %v", err)
	}
	shares, err := c.persist(c.placed)
	if err == nil {
		err = firstError(c.ask(shares, c.request.Method, c.request.URL.RequestURI(), body))
	}
	if err == nil {
		w.WriteHeader(http.StatusNoContent)
	}
	return err
}
