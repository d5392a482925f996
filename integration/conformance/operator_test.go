package conformance

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"slices"
	"testing"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/integration/hubtest"
	"github.com/sluicemq/sluice/internal/api"
	"github.com/sluicemq/sluice/internal/archive"
)

// An operator fills queues and looks into them as an administrator, over HTTP.
type operator struct {
	t   *testing.T
	hub *hubtest.Hub
}

// callAPI returns the body of the answer, or its status and text as an error.
func callAPI(t *testing.T, hub *hubtest.Hub, user, method, path string, body []byte) (io.ReadCloser, error) {
	t.Helper()
	request, err := http.NewRequest(method, hub.URL(api.Prefix+path), bytes.NewReader(body))
	hubtest.Must(t, err)
	request.SetBasicAuth(user, password)
	request.Header.Set("Content-Type", "application/json")
	request.Close = true
	response, err := (&http.Client{Timeout: hubtest.Patience}).Do(request)
	hubtest.Must(t, err)
	t.Cleanup(func() { _ = response.Body.Close() })
	if response.StatusCode < http.StatusBadRequest {
		return response.Body, nil
	}
	problem, err := io.ReadAll(response.Body)
	hubtest.Must(t, err)
	return nil, fmt.Errorf("%s: %s", response.Status, problem)
}

func (o operator) call(method, path string, body []byte) io.Reader {
	o.t.Helper()
	answer, err := callAPI(o.t, o.hub, "ops", method, path, body)
	hubtest.Must(o.t, err)
	return answer
}

func (o operator) fill(queue string, bodies ...string) {
	o.t.Helper()
	for _, body := range bodies {
		o.call(http.MethodPost, "/messages?destination="+queue, []byte(body))
	}
}

// stored returns a queue's messages, those that consumers hold included.
func (o operator) stored(queue string) (all []*message.Message) {
	o.t.Helper()
	for entry, err := range archive.Read(o.call(http.MethodGet, "/messages/export?destination="+queue, nil), 1<<20) {
		hubtest.Must(o.t, err)
		all = append(all, entry.Message.Clone())
	}
	return all
}

func (o operator) bodies(queue string) (bodies []string) {
	o.t.Helper()
	for _, m := range o.stored(queue) {
		bodies = append(bodies, string(m.Body))
	}
	return bodies
}

func (o operator) holds(queue string, want ...string) {
	o.t.Helper()
	if got := o.bodies(queue); !slices.Equal(got, want) {
		o.t.Fatalf("%s holds %q, want %q", queue, got, want)
	}
}

// comesToHold is holds for what follows an action that has no answer.
func (o operator) comesToHold(queue string, want ...string) {
	o.t.Helper()
	o.hub.Await(fmt.Sprintf("%s to hold %q", queue, want), func() bool { return slices.Equal(o.bodies(queue), want) })
}
