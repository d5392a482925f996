package steps

import (
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/integration/hubtest"
)

// A user is a connection to a hub.
type user struct {
	t *testing.T
	*client.Client
}

// login connects as name, whose password is the same.
func login(t *testing.T, hub *hubtest.Hub, name string) user {
	t.Helper()
	c, err := client.Dial(t.Context(), "sluice://"+hub.Addr("native"), &client.Options{User: name, Password: name, Timeout: hubtest.Patience})
	hubtest.Must(t, err)
	t.Cleanup(func() { c.Close() })
	return user{t, c}
}

func (u user) send(to, body string) {
	u.t.Helper()
	hubtest.Must(u.t, u.Send(u.t.Context(), to, client.Text(body)))
}

func (u user) refused(to, body, reason string) {
	u.t.Helper()
	if err := u.Send(u.t.Context(), to, client.Text(body)); err == nil || !strings.Contains(err.Error(), reason) {
		u.t.Errorf("sending %.80q to %s gave %v, want %q", body, to, err, reason)
	}
}

// drain takes all that a queue has.
func (u user) drain(queue string) (messages []*client.Delivery) {
	u.t.Helper()
	for {
		d, err := u.Get(u.t.Context(), queue, "")
		hubtest.Must(u.t, err)
		if d == nil {
			return messages
		}
		hubtest.Must(u.t, d.AckWait(u.t.Context()))
		messages = append(messages, d)
	}
}

func (u user) finds(queue string, bodies ...string) {
	u.t.Helper()
	var got []string
	for _, d := range u.drain(queue) {
		got = append(got, string(d.Body))
	}
	if !slices.Equal(got, bodies) {
		u.t.Errorf("%s had %q, want %q", queue, got, bodies)
	}
}

// deadLetters returns the properties and bodies of those that there are.
func (u user) deadLetters() (text string) {
	for m, err := range u.Browse(u.t.Context(), "dead", "") {
		if err == nil {
			properties, err := json.Marshal(m.Properties)
			hubtest.Must(u.t, err)
			text += string(properties) + string(m.Body)
		}
	}
	return text
}

func replay(t *testing.T, hub *hubtest.Hub) {
	request, err := http.NewRequest(http.MethodPost, hub.URL("/api/v1/messages/replay"), strings.NewReader(`{"destination": "/queue/dead"}`))
	hubtest.Must(t, err)
	request.SetBasicAuth("guest", "guest")
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	hubtest.Must(t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	hubtest.Must(t, err)
	hubtest.Contains(t, string(answer), `"messages":1`)
}

func TestAQueueValidatesAndTransforms(t *testing.T) {
	t.Parallel()
	const config = `
queues:
  orders:
    steps:
      - validate: {json_schema: order.schema.json}
      - transform: {jq: "{id, total}"}
  lenient:
    steps: [{validate: {json_schema: order.schema.json}, name: schema, on_reject: dead-letter}]
`
	hub := hubtest.New(t, config)
	schema := filepath.Join(hub.Dir, "order.schema.json")
	hubtest.WriteFile(t, schema, `{"required": ["id", "total"]}`)
	hub.Start()
	guest := login(t, hub, "guest")
	guest.send("orders", `{"id": 12345678901234567890, "total": 19.90, "note": "x"}`)
	guest.refused("orders", `{"id": 2}`, "step 1-validate rejected the message: missing property 'total'")
	guest.send("lenient", `{"id": 3}`)
	hubtest.Contains(t, guest.deadLetters(), `"dead_step":"schema"`, `"dead_reason":"rejected"`, "missing property 'total'")

	hubtest.WriteFile(t, schema, `{"required": ["id"]}`)
	hub.Reload(config)
	replay(t, hub)
	hub.Restart()
	guest = login(t, hub, "guest")
	guest.finds("orders", `{"id":12345678901234567890,"total":19.90}`)
	guest.finds("lenient", `{"id": 3}`)

	hubtest.WriteFile(t, schema, `{"required": "id"}`)
	result := hubtest.Run(t, hub.Command("check", hub.ConfigFile()))
	hubtest.Contains(t, result.Stdout+result.Stderr, "sluice.yaml:5: queues.orders.steps.validate.json_schema: not a valid schema")
}

func TestTopicsAreLinkedSplitJoinedFilteredAndRouted(t *testing.T) {
	t.Parallel()
	hub := hubtest.Start(t, `
topics:
  north: {steps: [link: /topic/all]}
  south: {steps: [link: {to: [/topic/all, /queue/copies], keep: true}]}
  all:
    steps:
      - filter: {jq: ". > 0"}
      - route: {rules: [{jq: ". > 9", to: large}], otherwise: small}
  ping: {steps: [link: [/queue/copies, /topic/pong]]}
  pong: {steps: [link: /topic/ping]}
`)
	guest := login(t, hub, "guest")
	south, err := guest.Subscribe(t.Context(), "/topic/south", nil)
	hubtest.Must(t, err)
	guest.send("/topic/north", "1")
	guest.send("/topic/south", "0")
	guest.send("/topic/south", "10")
	guest.send("/topic/north", "2")
	guest.refused("/topic/ping", "3", "loop")
	guest.refused("/topic/south", "four", "not JSON")
	guest.finds("small", "1", "2")
	guest.finds("large", "10")
	guest.finds("copies", "0", "10")
	d, err := south.Next(t.Context())
	hubtest.Must(t, err)
	if string(d.Body) != "0" {
		t.Errorf("the subscriber got %q", d.Body)
	}
}

func TestAUserHasStepsInAndOut(t *testing.T) {
	t.Parallel()
	hub := hubtest.Start(t, `
users:
  shop:
    password: shop
    admin: true
    steps:
      in: [properties: {set: {from: "{{message.sender}}"}}, transform: {jq: ".from = $properties.from"}]
  clerk:
    password: clerk
    admin: true
    steps:
      out: [filter: {jq: ".id != 2"}, transform: {jq: "del(.card)"}]
`)
	shop, clerk := login(t, hub, "shop"), login(t, hub, "clerk")
	shop.send("orders", `{"id": 1, "card": "4111"}`)
	shop.send("orders", `{"id": 2}`)
	clerk.send("orders", `{"id": 3}`)
	clerk.send("orders", `four`)
	clerk.finds("orders", `{"from":"shop","id":1}`, `{"id":3}`)
	shop.finds("orders")
	shop.finds("dead", "four")
}

func TestFlowsHaveStepsInAndOut(t *testing.T) {
	t.Parallel()
	hub := hubtest.New(t, `
flows:
  in:
    from: {url: "file:inbox", every: 100ms, settle: 100ms, after: delete}
    to: /queue/rows
    steps: [split: {format: csv, charset: windows-1252}]
  out:
    from: /queue/rows
    to: {url: "file:outbox", name: "{{.split_index}}.txt"}
    steps: [transform: {template: "{{json.name}} owes {{json.sum}}"}]
`)
	hubtest.WriteFile(t, filepath.Join(hub.Dir, "inbox", "good.csv"), "name;sum\r\nZo\xe9;1,50\r\nBob;2\r\n")
	hubtest.WriteFile(t, filepath.Join(hub.Dir, "inbox", "bad.csv"), "name;sum\r\nAnn;1\r\nEve\r\n")
	hubtest.Must(t, os.Mkdir(filepath.Join(hub.Dir, "outbox"), 0o755))
	hub.Start()
	for name, want := range map[string]string{"1.txt": "Zoé owes 1,50", "2.txt": "Bob owes 2"} {
		hub.Await(name, func() bool {
			got, _ := os.ReadFile(filepath.Join(hub.Dir, "outbox", name))
			return string(got) == want
		})
	}
	guest := login(t, hub, "guest")
	hub.Await("the dead letter", func() bool { return guest.deadLetters() != "" })
	hubtest.Contains(t, guest.deadLetters(), "Ann;1\r\nEve", "line 3: the row ends after 1 of the 2 columns")
}
