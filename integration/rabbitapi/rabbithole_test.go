//go:build interop

package rabbitapi

import (
	"errors"
	"net/http"
	"net/url"
	"slices"
	"testing"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"

	"github.com/sluicemq/sluice/integration/hubtest"
)

// value ends the test, with the stack, if a call has failed.
func value[T any](result T, err error) T {
	if err != nil {
		panic(err)
	}
	return result
}

func closeAnswer(response *http.Response, err error) { value(response, err).Body.Close() }

func TestRabbitHoleManagesAHub(t *testing.T) {
	hub := hubtest.Start(t, "")
	c := value(rabbithole.NewClient(hub.URL(""), "guest", "guest"))
	expect := func(what string, holds bool, got any) {
		t.Helper()
		if !holds {
			t.Fatalf("%s: %+v", what, got)
		}
	}

	closeAnswer(c.PutVhost("a/b", rabbithole.VhostSettings{}))
	closeAnswer(c.PutUser("app", rabbithole.UserSettings{Password: "secret", Tags: rabbithole.UserTags{"management"}}))
	closeAnswer(c.UpdatePermissionsIn("a/b", "app", rabbithole.Permissions{Configure: ".*", Write: ".*", Read: ".*"}))
	closeAnswer(c.PutPolicy("a/b", "short", rabbithole.Policy{Pattern: "^orders", ApplyTo: "all", Definition: rabbithole.PolicyDefinition{"max-length": 10}}))
	app := value(rabbithole.NewClient(hub.URL(""), "app", "secret"))
	closeAnswer(app.DeclareExchange("a/b", "events", rabbithole.ExchangeSettings{Type: "topic", Durable: true}))
	closeAnswer(app.DeclareQueue("a/b", "orders/eu", rabbithole.QueueSettings{Type: "quorum", Durable: true}))
	closeAnswer(app.DeclareBinding("a/b", rabbithole.BindingInfo{
		Source: "events", Destination: "orders/eu", DestinationType: "queue", RoutingKey: "order.#", Arguments: object{"note": 1},
	}))
	sent := value(app.PublishToExchange("a/b", "events", rabbithole.PublishOptions{
		RoutingKey: "order.new", Payload: "x", PayloadEncoding: "string", Properties: object{"delivery_mode": 2},
	}))
	expect("publish", sent.Routed, sent)

	q := value(app.GetQueueWithParameters("a/b", "orders/eu", url.Values{"lengths_age": {"60"}, "lengths_incr": {"5"}}))
	expect("queue", q.Type == "quorum" && q.Policy == "short" && q.Messages == 1 && q.MessagesDetails.Samples[0].Sample == 1, q)
	page := value(app.PagedListQueuesWithParameters(url.Values{"page": {"1"}}))
	expect("page", page.TotalCount == 1 && page.Items[0].Vhost == "a/b", page)
	x := value(app.GetExchange("a/b", "events"))
	expect("exchange", x.Type == "topic" && x.Durable, x)
	expect("exchanges", len(value(app.ListExchanges())) == 7, nil)
	bindings := value(app.ListQueueBindingsBetween("a/b", "events", "orders/eu"))
	expect("bindings", len(bindings) == 1 && bindings[0].Arguments["note"] == 1.0, bindings)
	closeAnswer(app.DeleteBinding("a/b", bindings[0]))
	bindings = value(app.ListBindings())
	expect("bindings after a delete", len(bindings) == 1 && bindings[0].Source == "", bindings)
	closeAnswer(app.PurgeQueue("a/b", "orders/eu"))
	closeAnswer(app.DeleteQueue("a/b", "orders/eu", rabbithole.QueueDeleteOptions{IfEmpty: true}))
	closeAnswer(app.DeleteExchange("a/b", "events"))
	_, err := app.GetQueue("a/b", "orders/eu")
	expect("a deleted queue", errors.Is(err, rabbithole.ErrorResponse{StatusCode: 404, Message: "Object Not Found", Reason: "Not Found"}), err)

	closeAnswer(c.DeclareQueue("/", "work", rabbithole.QueueSettings{Durable: true}))
	closeAnswer(c.DeclareQueue("/", "mine", rabbithole.QueueSettings{Durable: true}))
	client := connectBusyClient(t, hub)
	conn := value(c.GetConnection(client.name))
	expect("connection", conn.Channels == 2 && conn.ClientProperties["product"] == "shop" && len(value(c.ListConnections())) == 1, conn)
	channel := value(c.GetChannel(value(c.ListChannels())[0].Name))
	expect("channel", channel.PrefetchCount == 1 && channel.ConsumerCount == 2, channel)
	consumers := value(c.ListConsumersIn("/"))
	expect("consumers", len(consumers) == 3 && consumers[0].ChannelDetails.ConnectionName == client.name, consumers)
	overview := value(c.Overview())
	hasAMQP := slices.ContainsFunc(overview.Listeners, func(l rabbithole.Listener) bool { return l.Protocol == "amqp" && l.Port == conn.Port })
	expect("overview", hasAMQP && overview.ObjectTotals.Consumers == 3 && overview.RabbitMQVersion[:2] == "4.", overview)
	closeAnswer(c.CloseAllConnectionsOfUser("guest"))
	if reason := <-client.closed; reason == nil {
		t.Error("the client was closed with no reason")
	}

	node := value(c.GetNode(value(c.ListNodes())[0].Name))
	expect("node", node.IsRunning && node.Name == overview.Node && node.FdUsed > 0 && node.MemUsed > 0 && node.DiskFree > 0, node)
	alarms, port := value(c.HealthCheckAlarms()), value(c.HealthCheckPortListener(1))
	expect("health", alarms.Ok() && !port.Ok() && port.Missing == 1, port)
	closeAnswer(c.SetClusterName(rabbithole.ClusterName{Name: "shop"}))
	expect("cluster name", value(c.GetClusterName()).Name == "shop", nil)
}
