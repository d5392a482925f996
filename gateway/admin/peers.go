package admin

import (
	"bytes"
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sluicemq/sluice/internal/api"
	"github.com/sluicemq/sluice/protocols/relay"
)

const (
	peerService = "http.1"
	// peerPrefix starts the routes that only another node can reach.
	peerPrefix = "/peer"
	// warrantHeader counts only on a connection from another node.
	warrantHeader = "Sluice-Warrant"
	// electionTime is how long a request waits for its virtual host to have a node.
	electionTime = 10 * time.Second
)

// Peers are the nodes of a cluster, as one of them sees them.
type Peers interface {
	relay.Cluster
	// Nodes lists those that have been heard from lately, this one included.
	Nodes() []string
	// Handle closes a stream when serve returns.
	Handle(service string, serve func(net.Conn))
}

// peers speak HTTP to the nodes' own servers, over the cluster's port.
type peers struct {
	Peers
	transport *http.Transport
}

// Join makes the server answer for the whole cluster. Call it once, before Publish.
func (s *Server) Join(nodes Peers) {
	p := &peers{Peers: nodes}
	p.transport = &http.Transport{
		DisableCompression: true, MaxIdleConnsPerHost: 64, IdleConnTimeout: time.Minute, ExpectContinueTimeout: answerTimeout,
		DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
			host, _, _ := net.SplitHostPort(address)
			node, _ := hex.DecodeString(host) // as request wrote it
			if string(node) == p.Name() {
				near, far := net.Pipe()
				s.Accept(&peerConn{Conn: far, closed: func() {}})
				return near, nil
			}
			conn, err := p.Dial(ctx, string(node), peerService)
			if err != nil {
				return nil, unsent{err}
			}
			return conn, nil
		},
	}
	s.peers.Store(p)
	s.tokens.share()
	s.running.Go(func() { s.followTokens(p) })
	nodes.Handle(peerService, func(conn net.Conn) {
		closed := make(chan struct{})
		s.Accept(&peerConn{Conn: conn, closed: sync.OnceFunc(func() { close(closed) })})
		<-closed
	})
}

// An unsent request has had no effect.
type unsent struct{ error }

// misdirected is how a node turns another's request away before acting on it.
func misdirected(vhost string) error {
	return Refuse(http.StatusMisdirectedRequest, "it no longer serves the virtual host %q", vhost)
}

// notReady is the refusal for the error of published.
func notReady(r *http.Request, err error) error {
	if fromPeer(r) {
		return huma.NewError(http.StatusMisdirectedRequest, err.Error())
	}
	return huma.Error503ServiceUnavailable(err.Error())
}

func (p *peers) send(r *http.Request) (*http.Response, error) {
	answer, err := p.transport.RoundTrip(r)
	if err != nil || answer.StatusCode != http.StatusMisdirectedRequest {
		return answer, err
	}
	defer answer.Body.Close()
	var problem huma.ErrorModel
	_ = json.NewDecoder(answer.Body).Decode(&problem) // the status is what counts
	return nil, unsent{errors.New(problem.Detail)}
}

// A peerConn comes from a node that has proved that it holds the cluster's secret.
type peerConn struct {
	net.Conn
	closed func()
}

func (c *peerConn) Close() error {
	defer c.closed()
	return c.Conn.Close()
}

type peerKey struct{}

func markPeers(ctx context.Context, conn net.Conn) context.Context {
	if _, ok := conn.(*peerConn); ok {
		return context.WithValue(ctx, peerKey{}, true)
	}
	return ctx
}

func fromPeer(r *http.Request) bool { return r.Context().Value(peerKey{}) != nil }

// A warrant is one node's word to another for who has made a request.
type warrant struct {
	User string
	From netip.AddrPort
	// Node is the one that the client asked.
	Node string
	// Share, if set, asks for only this node's share of a request to the whole hub.
	// It lists the virtual hosts that the node is taken to serve.
	Share []string
}

// vouchedFor is authenticate for a request from another node.
func (s *Server) vouchedFor(r *http.Request) (c caller, err error) {
	if err := json.Unmarshal([]byte(r.Header.Get(warrantHeader)), &c.warrant); err != nil {
		return c, huma.Error400BadRequest("the other node did not say who is asking")
	}
	if c.user, c.from = s.users.Lookup(c.warrant.User), net.TCPAddrFromAddrPort(c.warrant.From); c.user == nil {
		return c, Refuse(http.StatusForbidden, "the serving node has no user %q; give all nodes the same configuration", c.warrant.User)
	}
	return c, nil
}

// peerRoutes are what nodes ask of each other for themselves.
func (s *Server) peerRoutes(public http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/", public)
	mux.Handle("POST "+peerPrefix+"/change", peerRoute(s, func(_ *Hub, change api.Change) (struct{}, error) { return struct{}{}, s.keep(change) }))
	mux.Handle("POST "+peerPrefix+"/tokens/take", peerRoute(s, func(hub *Hub, news tokenNews) (struct{}, error) {
		s.tokens.take(news, hub, s.users)
		return struct{}{}, nil
	}))
	mux.Handle("POST "+peerPrefix+"/tokens/since", peerRoute(s, func(hub *Hub, seen tokenMark) (tokenNews, error) { return s.tokens.since(seen, hub), nil }))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if fromPeer(r) {
			mux.ServeHTTP(w, r)
		} else {
			public.ServeHTTP(w, r)
		}
	})
}

func peerRoute[In, Out any](s *Server, do func(*Hub, In) (Out, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var in In
		var out Out
		hub, err := s.published()
		if err != nil {
			err = notReady(r, err)
		} else {
			err = json.NewDecoder(r.Body).Decode(&in)
		}
		if err == nil {
			out, err = do(hub, in)
		}
		if err != nil {
			writeProblem(w, err)
			return
		}
		_ = json.NewEncoder(w).Encode(out) // only the other node could be told
	}
}

// request returns one for a node. target is a path with its query.
func (*peers) request(ctx context.Context, node, method, target string, body io.Reader) (*http.Request, error) {
	return http.NewRequestWithContext(ctx, method, "http://"+hex.EncodeToString([]byte(node))+target, body)
}

// callPeer uses one of peerRoutes.
func callPeer[In, Out any](ctx context.Context, p *peers, node, path string, in In) (out Out, err error) {
	body, err := json.Marshal(in)
	if err != nil {
		return out, err
	}
	r, err := p.request(ctx, node, http.MethodPost, peerPrefix+path, bytes.NewReader(body))
	if err != nil {
		return out, err
	}
	if body, err = p.fetch(r); err == nil {
		err = json.Unmarshal(body, &out)
	}
	return out, err
}

// fetch returns the body of a successful answer. A refusal is a huma.StatusError.
func (p *peers) fetch(r *http.Request) ([]byte, error) {
	answer, err := p.send(r)
	if err != nil {
		return nil, err
	}
	defer answer.Body.Close()
	body, err := io.ReadAll(answer.Body)
	if err != nil || answer.StatusCode < http.StatusMultipleChoices {
		return body, err
	}
	problem := &huma.ErrorModel{Status: answer.StatusCode}
	if json.Unmarshal(body, problem) != nil {
		problem.Detail = fmt.Sprintf("another node answered %s; it may run an older release", answer.Status)
	}
	return nil, problem
}

func isUnsent(err error) bool {
	_, is := errors.AsType[unsent](err)
	return is
}
