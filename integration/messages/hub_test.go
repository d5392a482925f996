package messages

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/integration/hubtest"
	"github.com/sluicemq/sluice/internal/api"
)

// A user makes requests to a hub's API.
type user struct {
	t     *testing.T
	hub   *hubtest.Hub
	login string
}

func guestOf(t *testing.T, config string) user {
	return user{t, hubtest.Start(t, config), "guest:guest"}
}

// request takes a line such as "GET /messages", and headers as names and values.
func (u user) request(line, body string, headers ...string) (*http.Response, error) {
	method, path, _ := strings.Cut(line, " ")
	request, err := http.NewRequestWithContext(u.t.Context(), method, "http://"+u.login+"@"+u.hub.Addr("http")+api.Prefix+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Close = true
	return (&http.Client{Timeout: hubtest.Patience}).Do(request)
}

func (u user) do(status int, line, body string, headers ...string) string {
	u.t.Helper()
	response, err := u.request(line, body, headers...)
	if err != nil {
		u.t.Fatal(err)
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != status {
		u.t.Fatalf("%s: got %s (%v), want %d:\n%s", line, response.Status, err, status, answer)
	}
	return string(answer)
}

func parse[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in %s", err, text)
	}
	return value
}

// fill adds messages whose body, and property n, count from 0. Property k repeats.
func (u user) fill(queue string, count int) {
	var file strings.Builder
	for n := range count {
		fmt.Fprintf(&file, `{"body": "%d", "properties": {"n": %[1]d, "k": %d}}`+"\n", n, n*7%5)
	}
	u.do(200, "POST /messages/import?destination="+queue, file.String())
}

func (u user) held(queue string) int {
	for _, d := range parse[api.Status](u.t, u.do(200, "GET /status", "")).Destinations {
		if d.Name == "/queue/"+queue {
			return d.Ready + d.Pending
		}
	}
	return 0
}

func (u user) page(query string) api.MessagePage {
	u.t.Helper()
	return parse[api.MessagePage](u.t, u.do(200, "GET /messages?"+query, ""))
}

func (u user) receiver(query string) string {
	u.t.Helper()
	return "POST /receivers/" + parse[api.Receiver](u.t, u.do(201, "POST /receivers?"+query, "")).ID
}
