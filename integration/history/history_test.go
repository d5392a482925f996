package history

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/integration/hubtest"
	"github.com/sluicemq/sluice/internal/api"
)

func lines[T any](t *testing.T, text string) (all []T) {
	t.Helper()
	for line := range strings.Lines(text) {
		var value T
		hubtest.Must(t, json.Unmarshal([]byte(line), &value))
		all = append(all, value)
	}
	return all
}

func wantBodies(t *testing.T, text string, want ...string) {
	t.Helper()
	var got []string
	for _, m := range lines[api.KeptMessage](t, text) {
		got = append(got, string(m.Bytes()))
	}
	if !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
}

// as runs a command for a user whose password is its name, and returns all that it prints.
func as(t *testing.T, hub *hubtest.Hub, user string, args ...string) string {
	t.Helper()
	output, _ := hub.Command(append(args, "--server", "http://"+user+":"+user+"@"+hub.Addr("http"))...).CombinedOutput()
	return string(output)
}

func TestAnOwnerAuditsAQueueThroughAKill(t *testing.T) {
	t.Parallel()
	hub := hubtest.Start(t, `
users:
  clerk: {password: clerk, write: [claims]}
  shop: {password: shop, read: ["*"], write: ["*"], create: ["*"]}
queues:
  claims: {owner: clerk}
  ledger: {owner: clerk, audit: {max_bytes: 1MiB}}`)
	hubtest.Contains(t, as(t, hub, "shop", "audit", "start", "claims", "--for", "1d"), "neither an administrator nor the owner")
	hubtest.Contains(t, as(t, hub, "clerk", "audit", "start", "claims"), "give for, max_bytes or both")
	hubtest.Contains(t, as(t, hub, "clerk", "audit", "end", "ledger"), "is set in its definition")
	hubtest.Contains(t, as(t, hub, "clerk", "audit", "start", "claims", "--for", "30d", "--max-bytes", "1GiB"), "running", "30d", "1.0 GiB")
	const big, small = "<claim><total>2000</total></claim>", "<claim><total>5</total></claim>"
	as(t, hub, "shop", "send", "claims", big, "--content-type", "text/xml")
	as(t, hub, "clerk", "send", "claims", small, "--content-type", "application/xml", "--property", "region=eu")
	as(t, hub, "clerk", "audit", "suspend", "claims")
	as(t, hub, "shop", "send", "claims", "unseen")
	as(t, hub, "shop", "purge", "claims")
	hub.Kill()
	hub.Start()

	hubtest.Contains(t, as(t, hub, "clerk", "audit", "list"), "/queue/claims", "suspended", "/queue/ledger")
	hubtest.Contains(t, as(t, hub, "shop", "audit", "search", "claims"), "neither an administrator nor the owner")
	search := func(args ...string) string {
		return as(t, hub, "clerk", append([]string{"audit", "search", "claims", "--json"}, args...)...)
	}
	wantBodies(t, search("--since", "1h", "--content-type", "*/xml"), big, small)
	wantBodies(t, search("--until", "2001-01-01"))
	wantBodies(t, search("--sender", "shop"), big)
	wantBodies(t, search("--xpath", "/claim[total > 1000 or total = '7']"), big)
	wantBodies(t, search("--xpath", "/claim", "--selector", "region = 'eu'", "--text", ">5<"), small)
	wantBodies(t, search("--newest-first", "--limit", "1"), small)
}

func TestAReaderCatchesUpAndGoesLiveThroughAKill(t *testing.T) {
	t.Parallel()
	const total = 3000
	hub := hubtest.Start(t, "topics: {prices: {retain: {for: 1h}}}")
	ctx, cancel := context.WithTimeout(t.Context(), 2*hubtest.Patience)
	defer cancel()
	c, err := client.Dial(ctx, "sluice://guest:guest@"+hub.Addr("native"), &client.Options{Timeout: hubtest.Patience})
	hubtest.Must(t, err)
	defer c.Close()
	var all []string
	publish := func(count int) {
		tx, err := c.Begin(ctx)
		hubtest.Must(t, err)
		for range count {
			all = append(all, fmt.Sprint(len(all)))
			hubtest.Must(t, tx.Send(ctx, "/topic/prices", client.Text(all[len(all)-1])))
		}
		hubtest.Must(t, tx.Commit(ctx))
	}
	publish(total / 3)
	reader, err := c.Subscribe(ctx, "/topic/prices", &client.SubscribeOptions{Offset: "first", AutoAck: true, Prefetch: 50})
	hubtest.Must(t, err)
	for n, position := 0, uint64(0); n < total; n++ {
		switch n {
		case 100, total / 2:
			publish(total / 3)
		case 500:
			hub.Kill()
			hub.Start()
		}
		d, err := reader.Next(ctx)
		hubtest.Must(t, err)
		if string(d.Body) != all[n] || d.Position <= position {
			t.Fatalf("message %d is %q, at position %d after %d", n, d.Body, d.Position, position)
		}
		position = d.Position
	}
	wantBodies(t, hub.CLI("retain", "read", "/topic/prices", "--json"), all...)

	follower := hubtest.Spawn(t, hub.Command("retain", "read", "/topic/prices", "--from", "last", "--follow", "--limit", "3", "--json"))
	follower.AwaitLog(all[total-1])
	publish(2)
	follower.Wait()
	wantBodies(t, follower.Log(), all[total-1:]...)
}

func TestTraceContextCrossesEveryHopAndTheJourneyShowsThem(t *testing.T) {
	t.Parallel()
	const trace = "4bf92f3577b34da6a3ce929d0e0e4736"
	const parent, state = "00-" + trace + "-00f067aa0ba902b7-01", "a=1,b=2"
	seen := make(chan string, 16)
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if r.Method == http.MethodGet {
			fmt.Fprint(w, `[{"id": 7}]`)
		}
		seen <- fmt.Sprint(r.Method, " ", r.Header.Get("Traceparent"), " ", r.Header.Get("Tracestate"), " ", string(body))
	}))
	defer web.Close()
	hub, far := hubtest.New(t, ""), hubtest.Start(t, "queues: {a: {}, b: {}, c: {}, d: {}}")
	hub.Configure(fmt.Sprintf(`
defaults: {track: {for: 1h}}
queues:
  fetched:
    steps:
      - split: json
      - validate: {json_schema_inline: '{"required": ["id"]}'}
      - transform: {jq: "{n: .id}"}
      - transform: {template: "order {{json.n}}"}
      - properties: {set: {seen: "yes"}}
      - filter: "seen = 'yes'"
      - route: {rules: [{where: "seen = 'yes'", to: /queue/1}]}
flows:
  fetch: {from: "%[1]s/orders", trigger: /queue/ask, to: /queue/fetched}
  amqp-out: {from: /queue/1, to: {url: "amqp://guest:guest@%[2]s/", queue: a}}
  stomp-in: {from: {url: "stomp://guest:guest@%[3]s", destination: /queue/a}, to: /queue/2}
  stomp-out: {from: /queue/2, to: {url: "stomp://guest:guest@%[3]s", destination: /queue/b}}
  native-in: {from: {url: "sluice://guest:guest@%[4]s", destination: /queue/b}, to: /queue/3}
  native-out: {from: /queue/3, to: {url: "sluice://guest:guest@%[4]s", destination: /queue/c}}
  rest-in: {from: {url: "rest+http://guest:guest@%[5]s", destination: /queue/c}, to: /queue/4}
  rest-out: {from: /queue/4, to: {url: "rest+http://guest:guest@%[5]s", destination: /queue/d}}
  amqp-in: {from: {url: "amqp://guest:guest@%[2]s/", queue: d}, to: /queue/5}
  hook: {from: /queue/5, to: "%[1]s/secret-path"}`, web.URL, far.Addr("amqp"), far.Addr("stomp"), far.Addr("native"), far.Addr("http")))
	hub.Start()

	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, hub.URL("/api/v1/messages?destination=ask"), nil)
	hubtest.Must(t, err)
	request.SetBasicAuth("guest", "guest")
	request.Header = http.Header{"Authorization": request.Header["Authorization"], "Traceparent": {parent}, "Tracestate": strings.Split(state, ",")}
	response, err := http.DefaultClient.Do(request)
	hubtest.Must(t, err)
	defer response.Body.Close()
	var sent api.Sent
	hubtest.Must(t, json.NewDecoder(response.Body).Decode(&sent))
	hub.Await("the webhook", func() bool { return len(seen) == 2 })
	hubtest.Contains(t, <-seen, "GET "+parent+" "+state)
	hubtest.Contains(t, <-seen, "POST "+parent+" "+state+" order 7")

	hubtest.Contains(t, hub.CLI("track", "show", sent.ID), "accepted", "/queue/ask", parent)
	var shown string
	hub.Await("every hop on record", func() bool {
		shown = strings.Join(strings.Fields(hub.CLI("track", "show", trace)), " ")
		return strings.Contains(shown, "sent_on /queue/5") && strings.Count(shown, "sent_on") >= 5
	})
	hubtest.Contains(t, shown, "acquired /queue/fetched - flow:fetch "+web.URL, "step /queue/fetched - 1-split", "sent it to /queue/1", "flow:hook "+web.URL+" -")
	if strings.Contains(shown, "sent_on /queue/ask") {
		t.Errorf("serving a trigger sends nothing on: %s", shown)
	}
	if strings.Contains(shown, "secret-path") || strings.Contains(shown, "guest:guest") {
		t.Errorf("the journey shows a secret: %s", shown)
	}
}
