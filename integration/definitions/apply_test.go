package definitions

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/integration/hubtest"
)

func apply(t *testing.T, hub *hubtest.Hub, batch string, flags ...string) hubtest.Result {
	cmd := hub.Command(append([]string{"apply", "-"}, flags...)...)
	cmd.Stdin = strings.NewReader(batch)
	return hubtest.Run(t, cmd)
}

func TestABatchTakesEffectWholeOrNotAtAllAndOutlastsACrash(t *testing.T) {
	hub := hubtest.Start(t, users)
	const batch = `
- {kind: exchanges, vhost: lab, name: work, settings: {type: fanout, bindings: [{to: /queue/2027}]}}
- {kind: queues, vhost: lab, name: 2027, settings: {max_messages: 1, owner: cy}}
- {kind: users, name: cy, settings: {password: secret, monitor: true}}
- {kind: vhosts, name: lab}
`
	before := hub.CLI("definitions")
	hubtest.Contains(t, apply(t, hub, batch+"- {kind: topics, name: t, settings: {ttl: soon}}").Stderr, "topics.t.ttl")
	if after := hub.CLI("definitions"); after != before {
		t.Errorf("a refused batch has left:\n%s", after)
	}
	hubtest.Contains(t, apply(t, hub, batch).Stdout, "created 4, replaced 0 and removed 0")
	hubtest.Contains(t, hub.CLI("changes"), "4 created")
	hub.CLI("send", "--vhost", "lab", "/exchange/work", "one")
	hub.Kill()
	hub.Start()
	hubtest.Contains(t, hubtest.Run(t, hub.Command("send", "--vhost", "lab", "2027", "two")).Stderr, "full")

	hubtest.Contains(t, apply(t, hub, "- {kind: queues, name: 2027, remove: true}", "--vhost", "lab").Stdout, "removed 1")
	hub.CLI("send", "--vhost", "lab", "2027", "two")
	hubtest.Contains(t, hub.CLI("browse", "--vhost", "lab", "2027"), "one", "two")
}

func TestAFaultyBatchIsRefusedWithItsCause(t *testing.T) {
	hub := hubtest.Start(t, users)
	const item = `{"kind": "queues", "name": "q"}`
	for _, test := range []struct {
		user, body string
		status     int
		want       string
	}{
		{"ann", "[" + item + "]", 403, "not an administrator"},
		{"guest", item, 422, "JSON array"},
		{"guest", "[" + item + "] []", 422, "JSON array"},
		{"guest", "[" + item + `, {"kind": "queue", "name": "q"}]`, 422, "item 2: kind"},
		{"guest", `[{"kind": "queues", "name": "q", "setting": {}}]`, 422, "unknown field"},
		{"guest", `[{"kind": "groups", "name": ""}]`, 422, "1 to 255 bytes"},
		{"guest", `[{"kind": "groups", "name": "a\nb"}]`, 422, "control characters"},
		{"guest", `[{"kind": "users", "vhost": "/", "name": "u"}]`, 422, "whole hub"},
		{"guest", `[{"kind": "queues", "vhost": "lab", "name": "q"}]`, 404, "no virtual host"},
		{"guest", `[{"kind": "queues", "name": "half"}]`, 409, "file owns"},
		{"guest", `[{"kind": "queues", "name": "q", "settings": {"owner": "` + strings.Repeat("x", 256<<10) + `"}}]`, 413, "256 KiB"},
		{"guest", "[" + strings.Repeat(item+",", 20_000) + item + "]", 413, "20000 definitions"},
		{"guest", strings.Repeat(" ", 16<<20+1), 413, "16 MiB"},
	} {
		answer, err := http.Post(fmt.Sprintf("http://%s:guest@%s/api/v1/definitions", test.user, hub.Addr("http")), "application/json", strings.NewReader(test.body))
		hubtest.Must(t, err)
		text, err := io.ReadAll(answer.Body)
		hubtest.Must(t, errors.Join(err, answer.Body.Close()))
		if answer.StatusCode != test.status || !strings.Contains(string(text), test.want) {
			t.Errorf("%.80s gives %s; want %d and %q", test.body, text, test.status, test.want)
		}
	}
}
