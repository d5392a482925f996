//go:build interop

package rabbitapi

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/integration/hubtest"
)

// A server is a hub or a RabbitMQ.
type server interface{ Addr(listener string) string }

// A call is one request, and says how its answers are compared.
type call struct {
	// login is USER:PASSWORD, by default guest's.
	login string
	// path follows /api/, and is escaped already.
	method, path, body string
	// ignored names the fields, at any depth, that may differ or be missing.
	ignored []string
	// unordered lets the elements of the outermost array come in any order.
	unordered bool
}

func (c call) String() string {
	return strings.TrimSpace(fmt.Sprintf("%s %s /api/%s %s", c.login, c.method, c.path, c.body))
}

// pathOf escapes each name, and joins them.
func pathOf(names ...string) string {
	escaped := make([]string, len(names))
	for i, name := range names {
		escaped[i] = url.PathEscape(name)
	}
	return strings.Join(escaped, "/")
}

// object is a JSON object of a request or an answer.
type object = map[string]any

func toJSON(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(text)
}

type answer struct {
	status         int
	location, body string
}

func (a answer) String() string { return fmt.Sprintf("%d %s %.2000s", a.status, a.location, a.body) }

func ask(t *testing.T, s server, c call) answer {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), c.method, "http://"+s.Addr("http")+"/api/"+c.path, strings.NewReader(c.body))
	hubtest.Must(t, err)
	user, password, _ := strings.Cut(cmp.Or(c.login, "guest:guest"), ":")
	request.SetBasicAuth(user, password)
	request.Header.Set("Content-Type", "application/json")
	response, err := (&http.Client{Timeout: hubtest.Patience}).Do(request)
	hubtest.Must(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	hubtest.Must(t, err)
	return answer{response.StatusCode, response.Header.Get("Location"), string(body)}
}

// must is ask for a call that has to succeed. It returns the body.
func must(t *testing.T, s server, c call) string {
	t.Helper()
	got := ask(t, s, c)
	if got.status >= http.StatusMultipleChoices {
		t.Fatalf("%s: %s", c, got)
	}
	return got.body
}
