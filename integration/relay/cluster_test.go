//go:build interop

package relay

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/integration/hubtest"
	"github.com/sluicemq/sluice/internal/api"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// A caller uses one node's HTTP side, as USER:PASSWORD or with a token.
type caller struct {
	t     *testing.T
	node  *hubtest.Node
	login string
}

// open takes a path under the API's prefix, unless it starts with a slash.
func (c caller) open(method, path string, body io.Reader) *http.Response {
	if !strings.HasPrefix(path, "/") {
		path = api.Prefix + "/" + path
	}
	r := must(http.NewRequestWithContext(c.t.Context(), method, c.node.URL(path), body))
	if user, password, basic := strings.Cut(c.login, ":"); basic {
		r.SetBasicAuth(user, password)
	} else {
		r.Header.Set("Authorization", "Bearer "+c.login)
	}
	r.Header.Set("Content-Type", "application/json")
	r.Close = true
	return must(http.DefaultClient.Do(r))
}

func (c caller) try(method, path, body string) (status int, answer string) {
	response := c.open(method, path, strings.NewReader(body))
	defer response.Body.Close()
	return response.StatusCode, string(must(io.ReadAll(response.Body)))
}

func (c caller) expect(want int, method, path, body string) string {
	c.t.Helper()
	status, answer := c.try(method, path, body)
	if status != want {
		c.t.Fatalf("%s %s on node %s gave %d, want %d: %s", method, path, c.node.Name, status, want, answer)
	}
	return answer
}

func (c caller) get(path string) string {
	c.t.Helper()
	return c.expect(http.StatusOK, http.MethodGet, path, "")
}

func parse[T any](text string) (value T) {
	check(json.Unmarshal([]byte(text), &value))
	return value
}

// serverOf waits until the metrics of exactly one of the nodes show the virtual host.
func serverOf(t *testing.T, nodes []*hubtest.Node, vhost string) *hubtest.Node {
	t.Helper()
	var serving []*hubtest.Node
	hubtest.Eventually(t, "one node to serve "+vhost, func() bool {
		serving = slices.DeleteFunc(slices.Clone(nodes), func(n *hubtest.Node) bool {
			return !strings.Contains(caller{t, n, ""}.get("/metrics"), fmt.Sprintf("sluice_vhost_serving{vhost=%q} 1", vhost))
		})
		return len(serving) == 1
	})
	return serving[0]
}
