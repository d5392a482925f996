package gateway_test

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/distribution"
	"github.com/sluicemq/sluice/endpoint"
	"github.com/sluicemq/sluice/gateway"
)

func TestAConnectorDeclaresThatItIsLocalAndWhatInItsURLIsSecret(t *testing.T) {
	settings := func() distribution.Config { return new(boardSettings) }
	options := gateway.Options{Data: t.TempDir(), Sinks: []distribution.Scheme{
		{Names: []string{"plain"}, New: settings},
		{Names: []string{"spool"}, New: settings, Local: true},
		{Names: []string{"hook"}, New: settings, Secret: endpoint.SecretParts{Path: true}},
		{Names: []string{"bus"}, New: settings, Secret: endpoint.SecretParts{User: true}},
	}}
	const file = `
listen: {http: "127.0.0.1:0", amqp: off, stomp: off, native: off}
flows:
  plain: {from: /queue/a, to: "plain://shown-user@a.example/shown-path"}
  hook: {from: /queue/b, to: "hook://a.example/S3cr3t"}
  bus: {from: /queue/c, to: "bus://S3cr3t@a.example"}
  spool: {from: /queue/d, to: "spool:out"}
`
	const cluster = `cluster: {node: a, listen: "127.0.0.1:6221", peers: ["127.0.0.1:6221", "127.0.0.1:6222", "127.0.0.1:6223"], secret: sixteen-bytes-ok}`
	if _, err := gateway.Parse("sluice.yaml", []byte(file+cluster), options); strings.Count(fmt.Sprint(err), "whichever node serves") != 1 {
		t.Errorf("in a cluster the error is %v", err)
	}

	config, err := gateway.Parse("sluice.yaml", []byte(file), options)
	if err != nil {
		t.Fatal(err)
	}
	hub, err := gateway.Start(t.Context(), config, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	defer hub.Close()
	call := func(method, path, body string) string {
		t.Helper()
		request, err := http.NewRequestWithContext(t.Context(), method, fmt.Sprintf("http://guest:guest@%s/api/v1%s", hub.Addrs("http")[0], path), strings.NewReader(body))
		if err != nil {
			t.Fatal(err)
		}
		request.Header.Set("Content-Type", "application/json")
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		answer, err := io.ReadAll(response.Body)
		if err != nil {
			t.Fatal(err)
		}
		return string(answer)
	}

	for _, path := range []string{"/status", "/definitions"} {
		if answer := call(http.MethodGet, path, ""); strings.Contains(answer, "S3cr3t") || !strings.Contains(answer, "shown-user@a.example/shown-path") {
			t.Errorf("%s answers %s", path, answer)
		}
	}
	if answer := call(http.MethodPut, "/flows/new", `{"from": "/queue/e", "to": "spool:elsewhere"}`); !strings.Contains(answer, "only the configuration file may name a local path") {
		t.Errorf("defining a local flow answers %s", answer)
	}
}
