package stomp_test

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/integration/hubtest"
)

const aliases = `
queues: {orders: {aliases: [jms/Orders]}}
topics: {news: {aliases: [jms/News, news]}}
`

func TestAnAliasNamesTheSameQueueOnEveryProtocol(t *testing.T) {
	t.Parallel()
	hub := hubtest.Start(t, aliases+`flows: {in: {from: "file:in", to: jms/Orders}}`)
	ch := channel(t, hub)
	hubtest.Must(t, ch.Confirm(false))
	q, err := ch.QueueDeclare("jms/Orders", true, false, false, false, nil)
	hubtest.Must(t, err)
	hubtest.Contains(t, q.Name, "jms/Orders")
	hubtest.Must(t, ch.QueueBind(q.Name, "k", "amq.direct", false, nil))
	publish := func(exchange, key, body string) {
		hubtest.Must(t, ch.Publish(exchange, key, false, false, amqp.Publishing{Body: []byte(body)}))
	}
	c := subscriber(t, hub, "/queue/jms/Orders")
	for body, send := range map[string]func(string){
		"AMQP":   func(body string) { publish("", "jms/Orders", body) },
		"bound":  func(body string) { publish("amq.direct", "k", body) },
		"STOMP":  func(body string) { send(t, hub, "jms/Orders", body, "x-max-length:9") },
		"native": func(body string) { hub.CLI("send", "jms/Orders", body) },
		"flow":   func(body string) { hubtest.WriteFile(t, filepath.Join(hub.Dir, "in", "a.txt"), body) },
		"REST": func(body string) {
			request, err := http.NewRequest(http.MethodPost, hub.URL("/api/v1/messages?destination=jms/Orders"), strings.NewReader(body))
			hubtest.Must(t, err)
			request.SetBasicAuth("guest", "guest")
			response, err := http.DefaultClient.Do(request)
			hubtest.Must(t, err)
			_ = response.Body.Close()
			if response.StatusCode >= 300 {
				t.Fatal(response.Status)
			}
		},
	} {
		send(body)
		c.message(body)
	}
	c.do("DISCONNECT", "")
	send(t, hub, "orders", "to AMQP")
	hubtest.Contains(t, string(consume(t, ch, "jms/Orders")().Body), "to AMQP")
	if list := hub.CLI("queue", "list"); strings.Contains(list, "/queue/jms") {
		t.Errorf("the alias has become a queue:\n%s", list)
	}
}

func TestATopicsAliasIsKeptDurablyBySubscribersAndFlows(t *testing.T) {
	t.Parallel()
	hub := hubtest.Start(t, aliases+`flows: {out: {from: jms/News, to: {url: "file:out", name: news.txt}}}`)
	hubtest.Eventually(t, "the flow's subscription", func() bool { return waiting(t, hub, "sluice.subscription.flow.out") == 0 })
	subscriber(t, hub, "jms/News", "durable:true", "auto-delete:false").do("DISCONNECT", "")
	send(t, hub, "/queue/news", "for the topic's namesake")
	send(t, hub, "/topic/jms/News", "headline")
	subscriber(t, hub, "jms/News", "durable:true", "auto-delete:false").message("headline", "destination:/topic/news")
	hubtest.Eventually(t, "the flow's file", func() bool {
		text, _ := os.ReadFile(filepath.Join(hub.Dir, "out", "news.txt"))
		return string(text) == "headline"
	})
}

func TestAnOperatorMovesTheBacklogOfAQueueWithAnAliassName(t *testing.T) {
	t.Parallel()
	hub := hubtest.Start(t, "")
	send(t, hub, "jms/Orders", "stray")
	hub.Configure(aliases)
	hub.Restart()
	hubtest.Contains(t, hub.Log(), "has the name of an alias", "queue=jms/Orders", "messages=1")
	send(t, hub, "jms/Orders", "new")
	hub.CLI("move", "/queue/jms/Orders", "orders", "--yes")
	hub.CLI("queue", "delete", "jms/Orders", "--yes")
	c := subscriber(t, hub, "jms/Orders")
	c.message("new")
	c.message("stray")
	if list := hub.CLI("queue", "list"); strings.Contains(list, "/queue/jms") {
		t.Errorf("the stray is still there:\n%s", list)
	}
}
