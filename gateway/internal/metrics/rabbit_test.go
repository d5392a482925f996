package metrics_test

import (
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/declare"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/gateway/internal/manage/managetest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func requestFor(target string) *http.Request {
	r := httptest.NewRequest(http.MethodGet, "http://localhost"+target, nil)
	r.RemoteAddr = "127.0.0.1:1"
	r.SetBasicAuth("guest", "guest")
	return r
}

// seriesAt returns a page's values, by their names and labels as written.
func seriesAt(t *testing.T, node *managetest.Node, target string) map[string]float64 {
	t.Helper()
	page := httptest.NewRecorder()
	handlerOf(node).ServeHTTP(page, requestFor(target))
	parser := expfmt.NewTextParser(model.LegacyValidation)
	if _, err := parser.TextToMetricFamilies(strings.NewReader(page.Body.String())); err != nil || page.Code != http.StatusOK {
		t.Fatalf("%s answered %d: %v", target, page.Code, err)
	}
	series := map[string]float64{}
	for line := range strings.Lines(page.Body.String()) {
		if at := strings.LastIndex(line, " "); line[0] != '#' {
			series[line[:at]], _ = strconv.ParseFloat(strings.TrimSpace(line[at:]), 64)
		}
	}
	return series
}

func expectSeries(t *testing.T, series, want map[string]float64) {
	t.Helper()
	for name, value := range want {
		if got, found := series[name]; !found || got != value {
			t.Errorf("%s is %v (on the page: %v), want %v", name, got, found, value)
		}
	}
}

func TestRabbitMQsCountersOutliveQueuesConnectionsAndVirtualHosts(t *testing.T) {
	node := managetest.New(t, policy.Config{Hosts: map[string]policy.HostConfig{"/": {}, "shop": {}}})
	node.Defined.Hosts = []string{"/", "shop"}
	expectSeries(t, seriesAt(t, node, "/metrics/rabbitmq"), map[string]float64{`rabbitmq_global_messages_received_total{protocol="amqp091"}`: 0})

	conn, err := node.Broker.Connect(broker.ConnOptions{Host: "shop", User: access.System("test"), Protocol: "amqp", Declares: true})
	must(t, err)
	s := conn.Session(1)
	_, err = s.DeclareQueue(declare.QueueSpec{Name: "orders", Exclusive: true})
	must(t, err)
	for _, size := range []int{100, 101, 2000} {
		_, err = s.SendWith(&message.Message{Destination: message.Queue("orders"), Body: make([]byte, size)}, broker.SendOptions{Confirms: true})
		must(t, err)
	}
	_, err = s.Send(&message.Message{Destination: message.Queue("nowhere")})
	must(t, err)
	_, err = s.Begin().SendReturnable(&message.Message{Destination: message.Queue("nowhere")})
	must(t, err)
	_, err = s.Get(message.Queue("orders"), nil, false)
	must(t, err)

	before := seriesAt(t, node, "/metrics/rabbitmq")
	expectSeries(t, before, map[string]float64{
		`rabbitmq_global_messages_received_total{protocol="amqp091"}`: 5, `rabbitmq_global_messages_confirmed_total{protocol="amqp091"}`: 3,
		`rabbitmq_global_messages_routed_total{protocol="amqp091"}`: 3, `rabbitmq_global_publishers{protocol="amqp091"}`: 1,
		`rabbitmq_message_size_bytes_bucket{protocol="amqp091",le="100"}`: 3, `rabbitmq_message_size_bytes_bucket{protocol="amqp091",le="1000"}`: 4,
		`rabbitmq_message_size_bytes_bucket{protocol="amqp091",le="50000000"}`: 5, `rabbitmq_message_size_bytes_sum{protocol="amqp091"}`: 2201,
		"rabbitmq_channel_messages_unroutable_dropped_total": 1, "rabbitmq_channel_messages_unroutable_returned_total": 1,
		"rabbitmq_queue_get_ack_total": 1, "rabbitmq_queue_messages_ready": 2, "rabbitmq_queue_messages_unacked": 1,
		"rabbitmq_queues": 1, "rabbitmq_queues_declared_total": 1, "rabbitmq_connections": 1, "rabbitmq_channels": 1,
	})
	expectSeries(t, seriesAt(t, node, "/metrics/per-object"), map[string]float64{
		`rabbitmq_queue_messages{queue="orders",vhost="shop"}`: 3, `rabbitmq_queue_get_ack_total{queue="orders",vhost="shop"}`: 1,
		`rabbitmq_queue_info{membership="leader",queue="orders",queue_type="rabbit_classic_queue",vhost="shop"}`: 1,
	})

	conn.Close()
	must(t, node.Broker.Configure(policy.Config{}))
	if node.Broker.HasHost("shop") {
		t.Fatal("the virtual host is still there")
	}
	after := seriesAt(t, node, "/metrics/rabbitmq")
	expectSeries(t, after, map[string]float64{
		"rabbitmq_queues": 0, "rabbitmq_queues_deleted_total": 1, "rabbitmq_connections": 0, "rabbitmq_connections_closed_total": 1, "rabbitmq_channels_closed_total": 1,
	})
	for name, value := range before {
		if counter := strings.Contains(name, "_total") || strings.Contains(name, "message_size"); counter && after[name] < value {
			t.Errorf("%s fell from %v to %v", name, value, after[name])
		}
	}
}

func TestTheDetailedPageHasOnlyWhatIsAskedFor(t *testing.T) {
	node := managetest.New(t, policy.Config{})
	node.Fill(1)
	const length, consumers = `rabbitmq_detailed_queue_messages{queue="q00000",vhost="/"}`, `rabbitmq_detailed_queue_consumers{queue="q00000",vhost="/"}`
	for query, want := range map[string][3]bool{
		"":                                      {},
		"family=queue_coarse_metrics":           {true, false, false},
		"family=queue_coarse_metrics&vhost=%2F": {true, false, false},
		"family=queue_coarse_metrics&vhost=no":  {},
		"family=queue_metrics&family=queue_consumer_count&family=odd%0Aname": {false, true, false},
		"family=connection_churn_metrics&family=connection_churn_metrics":    {false, false, true},
	} {
		series := seriesAt(t, node, "/metrics/detailed?"+query)
		var got [3]bool
		for i, name := range []string{length, consumers, "rabbitmq_detailed_queues_created_total"} {
			_, got[i] = series[name]
		}
		if got != want {
			t.Errorf("for %q the page has %v", query, series)
		}
	}
}

func TestRabbitMQsPagesNeedAMonitor(t *testing.T) {
	node := managetest.New(t, policy.Config{})
	node.SetUsers(map[string]access.Account{"shop": {Password: "secret"}})
	for _, target := range []string{"/metrics/rabbitmq", "/metrics/per-object", "/metrics/detailed"} {
		for password, want := range map[string]int{"secret": http.StatusForbidden, "wrong": http.StatusUnauthorized} {
			page, r := httptest.NewRecorder(), requestFor(target)
			r.SetBasicAuth("shop", password)
			handlerOf(node).ServeHTTP(page, r)
			if page.Code != want {
				t.Errorf("%s with the password %q answered %d", target, password, page.Code)
			}
		}
	}
}

func TestThePerObjectPageIsWrittenAsItGoes(t *testing.T) {
	node := managetest.New(t, policy.Config{})
	node.Fill(1000)
	page := &sink{ResponseWriter: httptest.NewRecorder()}
	handlerOf(node).ServeHTTP(page, requestFor("/metrics/per-object"))
	if page.size < 512<<10 || page.largest > 64<<10 {
		t.Errorf("a page of %d bytes took a write of %d", page.size, page.largest)
	}
}
