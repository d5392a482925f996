package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/integration/hubtest"
)

// importTimeout is how long a broker gets for one import.
const importTimeout = 10 * time.Minute

var importingRabbitMQ = contender{name: classic.name, start: func(t *trial) server { return hubtest.RabbitMQWithManagement(t) }}

// definitionsToImport returns about count definitions: 45% queues, as many bindings, and the rest exchanges, users, permissions and policies.
func definitionsToImport(count int) (text []byte, queues int) {
	queues = max(count*45/100, 1)
	sections := map[string][]json.RawMessage{}
	add := func(section, format string, args ...any) {
		sections[section] = append(sections[section], fmt.Appendf(nil, format, args...))
	}
	exchanges := max(count*5/100, 1)
	for i := range exchanges {
		add("exchanges", `{"vhost":"/","name":"x%d","type":"topic","durable":true,"auto_delete":false,"internal":false,"arguments":{}}`, i)
	}
	for i := range queues {
		add("queues", `{"vhost":"/","name":"q%d","durable":true,"auto_delete":false,"arguments":{"x-queue-type":"classic"}}`, i)
		add("bindings", `{"vhost":"/","source":"x%d","destination":"q%d","destination_type":"queue","routing_key":"k.%[2]d.#","arguments":{}}`, i%exchanges, i)
	}
	hash := access.RabbitHash("secret")[len(access.RabbitSHA256Prefix):]
	for i := range count * 24 / 1000 {
		add("users", `{"name":"u%d","password_hash":%q,"hashing_algorithm":"rabbit_password_hashing_sha256","tags":[]}`, i, hash)
		add("permissions", `{"vhost":"/","user":"u%d","configure":"^q%[1]d$","write":"^x","read":"^q%[1]d$"}`, i)
	}
	for i := range count * 2 / 1000 {
		add("policies", `{"vhost":"/","name":"p%d","pattern":"^q%[1]d","apply-to":"queues","priority":%[1]d,"definition":{"max-length":1000}}`, i)
	}
	text, _ = json.Marshal(sections) // each item is valid
	return text, queues
}

// importDefinitions measures an import into an empty broker, and then the same one again.
func importDefinitions(t *trial, b broker) (figures []figure) {
	text, queues := definitionsToImport(scaled(10_000))
	for _, name := range []string{"import", "the same import again"} {
		start := time.Now()
		askForDefinitions(t, b, http.MethodPost, text)
		figures = append(figures, milliseconds(name, time.Since(start)))
	}
	var exported struct{ Queues, Bindings []struct{} }
	start := time.Now()
	t.check(json.Unmarshal(askForDefinitions(t, b, http.MethodGet, nil), &exported))
	figures = append(figures, milliseconds("export", time.Since(start)))
	if len(exported.Queues) != queues || len(exported.Bindings) != queues {
		t.Fatalf("of %d queues and as many bindings, the export has %d and %d", queues, len(exported.Queues), len(exported.Bindings))
	}
	return figures
}

func askForDefinitions(t *trial, b broker, method string, body []byte) []byte {
	ctx, cancel := context.WithTimeout(context.Background(), importTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, "http://guest:guest@"+b.Addr("http")+"/api/definitions", bytes.NewReader(body))
	t.check(err)
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	t.check(err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	t.check(err)
	if response.StatusCode >= http.StatusMultipleChoices {
		t.Fatalf("%s /api/definitions: %s %.300s", method, response.Status, answer)
	}
	return answer
}
