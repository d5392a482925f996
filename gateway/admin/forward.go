package admin

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/internal/api"
	"github.com/sluicemq/sluice/protocols/relay"
)

// direct answers a request with the help of other nodes, or reports that it is for
// this node's handler. The route's shape decides:
//
//   - With no vhost parameter, or under /cluster, it is for the node that was asked.
//   - One for a virtual host (InVHost, or InHub with a vhost or a destination) goes
//     to the node that serves that.
//   - One for the whole hub that reads a list gets every node's rows. A handler that
//     reads anything else calls gather itself.
//   - One for the whole hub that changes /things/{id} goes to the virtual host of that
//     row of /things. Any other change is made by every node, to c.vhosts().
func (s *Server) direct(w http.ResponseWriter, c *call, route *huma.Operation) (answered bool) {
	if c.peers == nil || c.isShare() {
		return false
	}
	i := slices.IndexFunc(route.Parameters, func(p *huma.Param) bool { return p.In == "query" && p.Name == "vhost" })
	if i < 0 || strings.HasPrefix(route.Path, "/cluster") {
		return false
	}
	query := c.request.URL.Query()
	vhost := query.Get("vhost")
	if route.Parameters[i].Schema.Default != nil || query.Get("destination") != "" {
		vhost = cmp.Or(vhost, broker.DefaultHost)
	}
	switch route.OperationID {
	case "list-definitions", "get-overview": // every node has the one, and the other ignores vhost
		return false
	case "list-changes":
		vhost = broker.DefaultHost
	case "delete-vhost":
		vhost = c.request.PathValue("name")
	}
	if vhost != "" {
		return s.forward(w, c, vhost)
	}
	var err error
	switch id := c.request.PathValue("id"); {
	case route.Method == http.MethodGet && !answersList(route):
		return false
	case route.Method == http.MethodGet:
		err = c.answerList(w)
	case id == "":
		err = c.changeEverywhere(w)
	case !c.user.Admin():
		return false
	default:
		if vhost, err = c.vhostOfRow(route.Path, id); err == nil {
			return vhost != "" && s.forward(w, c, vhost)
		}
	}
	if err != nil {
		writeProblem(w, err)
	}
	return true
}

func answersList(route *huma.Operation) bool {
	answer := route.Responses["200"]
	if answer == nil || answer.Content["application/json"] == nil {
		return false
	}
	return answer.Content["application/json"].Schema.Type == huma.TypeArray
}

// forward has the node that serves a virtual host answer, unless that is this one.
func (s *Server) forward(w http.ResponseWriter, c *call, vhost string) (answered bool) {
	if node, _ := c.peers.Serving(vhost); node == c.peers.Name() || !c.hub.Broker.HasHost(vhost) {
		return false
	}
	if fromPeer(c.request) {
		writeProblem(w, misdirected(vhost))
		return true
	}
	untilStopping, stop := s.untilStopping(c.request.Context())
	defer stop()
	electing, cancel := context.WithTimeout(untilStopping, electionTime)
	defer cancel()
	// Work is left to finish while the hub stops, but a wait for messages is not.
	ctx := c.request.Context()
	if c.request.URL.Query().Has("wait") {
		ctx = untilStopping
	}
	body := &passedBody{from: steadyBody{c}}
	defer body.over.Store(true)

	var answer *http.Response
	var failure error
	err := relay.TryServingNode(electing, c.peers, vhost, func(node string) error {
		if answered = node != c.peers.Name(); !answered {
			return nil
		}
		r, err := c.passedOn(ctx, node, c.request.Method, c.request.URL.RequestURI(), nil)
		if err != nil {
			return err
		}
		if r.ContentLength = c.request.ContentLength; r.ContentLength != 0 {
			// The body stays unread until a node wants it, so that another can still be tried.
			r.Body, r.Header["Expect"] = io.NopCloser(body), []string{"100-continue"}
		}
		if answer, err = c.peers.send(r); err == nil {
			return nil
		}
		// A read can be repeated, and no route acts on a body before it has asked for it.
		if !body.begun.Load() && (isUnsent(err) || r.Method == http.MethodGet || r.Body != nil) {
			return err
		}
		failure = s.lost(node)
		return nil
	})
	if err = cmp.Or(problemOf(err), failure); err != nil {
		writeProblem(w, err)
		return true
	}
	if answered {
		defer answer.Body.Close()
		s.passBack(steadyAnswer{w, c}, answer)
	}
	return answered
}

func (s *Server) lost(node string) error {
	if _, stopping := s.published(); stopping != nil {
		return huma.Error503ServiceUnavailable(stopping.Error())
	}
	return Refuse(http.StatusServiceUnavailable, "lost contact with node %q, which may or may not have acted on the request", node)
}

// passedOn returns a request with the caller's headers, and a warrant in place of its secret.
func (c *call) passedOn(ctx context.Context, node, method, target string, share []string) (*http.Request, error) {
	r, err := c.peers.request(ctx, node, method, target, nil)
	if err != nil {
		return nil, err
	}
	r.Host, r.Header = c.request.Host, c.request.Header.Clone()
	for _, name := range []string{"Authorization", "Connection", "Expect", "Keep-Alive", "Te", "Upgrade"} {
		r.Header.Del(name)
	}
	word, err := json.Marshal(warrant{
		User: c.user.Name(), From: c.from.(*net.TCPAddr).AddrPort(), Node: c.node(), Share: share,
	})
	r.Header.Set(warrantHeader, string(word))
	return r, err
}

// node returns the node that the client asked, or "" outside a cluster.
func (c *call) node() string {
	if c.peers == nil {
		return ""
	}
	return cmp.Or(c.warrant.Node, c.peers.Name())
}

// A passedBody is read on the transport's goroutine, which can outlast the request.
type passedBody struct {
	from        io.Reader
	begun, over atomic.Bool
	err         error
}

func (b *passedBody) Read(p []byte) (n int, _ error) {
	if b.over.Load() {
		return 0, http.ErrBodyReadAfterClose
	}
	if b.begun.Store(true); b.err == nil {
		n, b.err = b.from.Read(p)
	}
	return n, b.err
}

// Unwrap lets an http.ResponseController flush.
func (a steadyAnswer) Unwrap() http.ResponseWriter { return a.ResponseWriter }

func (s *Server) passBack(w steadyAnswer, answer *http.Response) {
	maps.Copy(w.Header(), answer.Header)
	w.WriteHeader(answer.StatusCode)
	if answer.Header.Get("Content-Type") == "text/event-stream" {
		s.passEvents(w, answer.Body)
		return
	}
	var to io.Writer = w
	if answer.ContentLength < 0 {
		to = promptAnswer{w}
	}
	if _, err := io.Copy(to, answer.Body); err != nil {
		panic(http.ErrAbortHandler) // so that the client cannot take a part for the whole
	}
}

// A promptAnswer holds nothing back, such as a line of progress.
type promptAnswer struct{ steadyAnswer }

func (a promptAnswer) Write(p []byte) (int, error) {
	n, err := a.steadyAnswer.Write(p)
	return n, errors.Join(err, a.call.writeWithin(bodyPause, a.call.control.Flush))
}

// passEvents passes on only whole events, so that it can always add a last one.
func (s *Server) passEvents(w steadyAnswer, events io.ReadCloser) {
	defer context.AfterFunc(s.stopping, func() { events.Close() })()
	lines := bufio.NewReader(events)
	for event := []byte(nil); ; {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return
		} else if err != nil {
			end := api.Refusal{Status: http.StatusServiceUnavailable, Detail: "lost contact with the node that served this stream; connect again"}
			if _, stopping := s.published(); stopping != nil {
				end.Detail = stopping.Error()
			}
			_, _ = w.Write(appendEvent(nil, "end", end)) // the client may have gone
			return
		}
		if event = append(event, line...); len(line) > 1 {
			continue
		}
		if _, err := (promptAnswer{w}).Write(event); err != nil {
			return
		}
		event = nil
	}
}
