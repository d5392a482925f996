package peer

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
	"net/url"
	"strings"

	"github.com/sluicemq/sluice/internal/httpapi"
)

const (
	// callPrefix starts the route of every method whose request is not a Share.
	callPrefix = "/peer/"
	// warrantHeader counts only on a connection from another node.
	warrantHeader = "Sluice-Warrant"
)

// A Warrant tells another node which user has made a request. It replaces the user's
// credentials, which the node that the client asked has checked.
type Warrant struct {
	User string
	From netip.AddrPort
	// Node is the one that the client asked.
	Node string
}

// A Share is the request of a method that asks each node for its part of an operation on the whole hub.
type Share struct {
	Warrant
	// VHosts are those that the caller believes the node to serve. There is at least one.
	VHosts []string   `json:"Share"`
	Params url.Values `json:"-"`
}

type forwardedKey struct{}

// Forwarded reports whether another node has passed a request on for its client.
func Forwarded(r *http.Request) bool { return r.Context().Value(forwardedKey{}) != nil }

// WarrantOf returns who has made a request that was forwarded.
func WarrantOf(r *http.Request) (Warrant, error) {
	share, err := shareOf(r)
	return share.Warrant, err
}

func shareOf(r *http.Request) (Share, error) {
	share := Share{Params: r.URL.Query()}
	if json.Unmarshal([]byte(r.Header.Get(warrantHeader)), &share) != nil {
		return share, httpapi.Errorf(http.StatusBadRequest, "the other node did not say who is asking")
	}
	return share, nil
}

func setWarrant(r *http.Request, share Share) {
	text, _ := json.Marshal(share) // text and an address cannot fail
	r.Header.Set(warrantHeader, string(text))
}

// isCall tells a node's own request from one that it forwards.
func isCall(r *http.Request) bool {
	if r.Header.Get(warrantHeader) == "" {
		return strings.HasPrefix(r.URL.Path, callPrefix)
	}
	share, _ := shareOf(r) // a forwarded request with a bad warrant is refused at its login
	return share.VHosts != nil
}

// Misdirected is how a node turns another's request away without acting on it, because it is not
// ready or does not serve the virtual host. The other node sees an error for which NotSent holds.
func Misdirected(format string, args ...any) error {
	return httpapi.Errorf(http.StatusMisdirectedRequest, format, args...)
}

// ForwardedCopy returns a client's request as it is passed on to a node: with no body yet, and
// with a warrant in place of its credentials.
func ForwardedCopy(ctx context.Context, original *http.Request, node string, warrant Warrant) (*http.Request, error) {
	r, err := newRequest(ctx, node, original.Method, original.URL.RequestURI(), nil)
	if err != nil {
		return nil, err
	}
	r.Host, r.Header = original.Host, original.Header.Clone()
	for _, name := range []string{"Authorization", "Connection", "Expect", "Keep-Alive", "Te", "Upgrade"} {
		r.Header.Del(name)
	}
	setWarrant(r, Share{Warrant: warrant})
	return r, nil
}

// newRequest writes the node's name in hexadecimal, since it need not be a valid host name.
func newRequest(ctx context.Context, node, method, target string, body io.Reader) (*http.Request, error) {
	return http.NewRequestWithContext(ctx, method, "http://"+hex.EncodeToString([]byte(node))+target, body)
}

func (n *Network) dialHTTP(ctx context.Context, _, address string) (net.Conn, error) {
	host, _, _ := net.SplitHostPort(address)
	node, _ := hex.DecodeString(host) // as newRequest wrote it
	conn, err := n.Dial(ctx, string(node), httpService)
	if err != nil {
		return nil, notSent{err}
	}
	return conn, nil
}

// RoundTrip sends a request that ForwardedCopy has made.
func (n *Network) RoundTrip(r *http.Request) (*http.Response, error) {
	answer, err := n.transport.RoundTrip(r)
	if err != nil || answer.StatusCode != http.StatusMisdirectedRequest {
		return answer, err
	}
	defer answer.Body.Close()
	return nil, notSent{errors.New(detailOf(answer))}
}

func detailOf(answer *http.Response) string {
	var problem struct{ Detail string }
	if json.NewDecoder(answer.Body).Decode(&problem) != nil || problem.Detail == "" {
		return fmt.Sprintf("another node answered %s; it may run another release", answer.Status)
	}
	return problem.Detail
}

// encodeRoute puts a Share in the warrant and the query, and any other request in the body.
func (m Method[Request, Reply]) encodeRoute(ctx context.Context, node string, request Request) (*http.Request, error) {
	method, path, _ := strings.Cut(string(m), " ")
	if share, isShare := any(request).(Share); isShare {
		r, err := newRequest(ctx, node, method, path, nil)
		if err == nil {
			r.URL.RawQuery = share.Params.Encode()
			setWarrant(r, share)
		}
		return r, err
	}
	body, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	return newRequest(ctx, node, method, path, bytes.NewReader(body))
}

func (m Method[Request, Reply]) callRoute(ctx context.Context, n *Network, node string, request Request) (reply Reply, _ error) {
	r, err := m.encodeRoute(ctx, node, request)
	if err != nil {
		return reply, err
	}
	answer, err := n.RoundTrip(r)
	if err != nil {
		return reply, noAnswer{err}
	}
	defer answer.Body.Close()
	if answer.StatusCode >= http.StatusMultipleChoices {
		return reply, remoteError(httpapi.CodeOfStatus(answer.StatusCode), detailOf(answer))
	}
	body, err := io.ReadAll(answer.Body)
	if err != nil {
		return reply, noAnswer{err}
	}
	if answer.StatusCode != http.StatusNoContent {
		err = json.Unmarshal(body, &reply)
	}
	return reply, err
}

func (m Method[Request, Reply]) answerRoute(w http.ResponseWriter, r *http.Request, do func(Request) (Reply, error)) {
	var request Request
	var reply Reply
	var err error
	if share, isShare := any(&request).(*Share); isShare {
		*share, err = shareOf(r)
	} else {
		err = json.NewDecoder(r.Body).Decode(&request)
	}
	if err == nil {
		reply, err = do(request)
	}
	if err != nil {
		httpapi.WriteProblem(w, err)
		return
	}
	_ = json.NewEncoder(w).Encode(reply) // only the other node could be told
}
