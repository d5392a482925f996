//go:build interop

package deploy

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/integration/hubtest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// playTraffic does a different number of each thing that has a counter, and leaves its clients connected.
func playTraffic(t *testing.T, address string) {
	must(0, must(amqp.Dial(address)).Close())
	conn := must(amqp.Dial(address))
	t.Cleanup(func() { conn.Close() })
	must(0, must(conn.Channel()).Close())
	ch := must(conn.Channel())
	must(0, ch.Confirm(false))
	send := func(count int, exchange, key string, mandatory bool, size int) {
		for range count {
			must(ch.PublishWithDeferredConfirm(exchange, key, mandatory, false, amqp.Publishing{Body: make([]byte, size)})).Wait()
		}
	}
	for _, name := range []string{"polled", "polled", "worked", "auto", "empty", "gone"} {
		must(ch.QueueDeclare(name, true, false, false, false, nil))
	}
	must(ch.QueueDeclare("short", true, false, false, false, amqp.Table{"x-max-length": 1}))
	must(ch.QueueDeclare("log", true, false, false, false, amqp.Table{"x-queue-type": "stream"}))
	for _, name := range []string{"polled", "worked", "gone"} {
		must(0, ch.QueueBind(name, "", "amq.fanout", false, nil))
	}
	send(20, "amq.fanout", "", false, 100)
	send(7, "", "auto", false, 5000)
	send(5, "", "short", false, 101)
	send(3, "", "log", false, 1)
	send(2, "", "nowhere", false, 0)
	send(3, "", "nowhere", true, 0)

	get := func(queue string, autoAck bool) amqp.Delivery {
		d, _, err := ch.Get(queue, autoAck)
		hubtest.Must(t, err)
		return d
	}
	must(0, get("polled", false).Reject(true))
	must(0, get("polled", false).Reject(false))
	must(0, get("gone", false).Ack(false))
	for range 4 {
		get("polled", true)
	}
	for range 6 {
		get("empty", true)
	}
	must(ch.QueueDelete("gone", false, false, false))

	consume := func(queue string, prefetch, take, ack int, args amqp.Table) {
		own := must(conn.Channel())
		must(0, own.Qos(prefetch, 0, false))
		deliveries := must(own.Consume(queue, "", prefetch == 0, false, false, false, args))
		for i := range take {
			if d := <-deliveries; i < ack {
				must(0, d.Ack(false))
			}
		}
	}
	consume("worked", 5, 13, 8, nil)
	consume("auto", 0, 7, 0, nil)
	consume("log", 10, 3, 3, amqp.Table{"x-stream-offset": "first"})
}

// A prometheus is the address of one.
type prometheus string

// ask returns the answer to a query, with the labels that tell one target from another left out.
func (p prometheus) ask(query string) string {
	response, err := http.PostForm("http://"+string(p)+"/api/v1/query", url.Values{"query": {query}})
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	var answer struct {
		Data struct {
			Result []struct {
				Metric map[string]string
				Value  [2]json.Number
			}
		}
	}
	if json.NewDecoder(response.Body).Decode(&answer) != nil {
		return ""
	}
	var values []string
	for _, each := range answer.Data.Result {
		values = append(values, each.Metric["queue"]+each.Metric["le"]+"="+each.Value[1].String())
	}
	slices.Sort(values)
	return strings.Join(values, " ")
}

// joined is how the dashboard picks one cluster's part of a series.
func joined(series, job, endpoint string) string {
	return fmt.Sprintf(`(%s * on(instance, job) group_left(rabbitmq_cluster, rabbitmq_node) rabbitmq_identity_info{rabbitmq_cluster=~".+", namespace="", rabbitmq_endpoint=%q, job=%q})`, series, endpoint, job)
}

func TestPrometheusGetsTheSameAnswersFromAHubAsFromRabbitMQ(t *testing.T) {
	port := hubtest.FreePort(t)
	hub, rabbit := hubtest.Start(t, ""), hubtest.RabbitMQWithManagement(t, "collect_statistics_interval = 500")
	rabbit.Tool("rabbitmqctl", "eval", fmt.Sprintf(`application:set_env(rabbitmq_prometheus, tcp_config, [{ip, "127.0.0.1"}, {port, %d}], [{persistent, true}]).`, port))
	rabbit.Tool("rabbitmq-plugins", "enable", "rabbitmq_prometheus")

	dir := t.TempDir()
	config := strings.Replace(hubtest.Blocks(t, "rabbitmq-metrics.md", "yml")[0], "hub.example.org:8989", hub.Addr("http"), 1)
	hubtest.WriteFile(t, filepath.Join(dir, "sluice.password"), "a loopback listener needs none")
	job := func(name, address, path string) {
		config += fmt.Sprintf("  - {job_name: %s, metrics_path: %s, params: {family: [queue_coarse_metrics, queue_consumer_count]}, static_configs: [{targets: [%q]}]}\n", name, path, address)
	}
	theirs := fmt.Sprint("127.0.0.1:", port)
	job("real", theirs, "/metrics")
	for _, page := range []string{"per-object", "detailed"} {
		job("rabbitmq-"+page, hub.Addr("http"), "/metrics/"+page)
		job("real-"+page, theirs, "/metrics/"+page)
	}
	hubtest.WriteFile(t, filepath.Join(dir, "prometheus.yml"), config+"global: {scrape_interval: 1s}\n")
	server := prometheus(hubtest.FreeAddr(t))
	hubtest.Spawn(t, exec.Command("prometheus", "--config.file", filepath.Join(dir, "prometheus.yml"), "--storage.tsdb.path", filepath.Join(dir, "data"), "--web.listen-address", string(server))).
		Await("all six targets", func() bool { return server.ask("sum(up)") == "=6" })

	playTraffic(t, hub.AMQPURL())
	playTraffic(t, rabbit.AMQPURL())

	// RabbitMQ's figures lag, so each comparison waits for them.
	compare := func(form, series, endpoint string) {
		suffix := strings.TrimSuffix("-"+endpoint, "-aggregated")
		var got, want string
		defer func() { t.Logf("%s: the hub has %s, and RabbitMQ %s", series, got, want) }()
		hubtest.Eventually(t, "the same "+series, func() bool {
			got = server.ask(fmt.Sprintf(form, joined(series, "rabbitmq"+suffix, endpoint)))
			want = server.ask(fmt.Sprintf(form, joined(series, "real"+suffix, endpoint)))
			return got == want && got != "" && got != "=0"
		})
	}
	for name := range strings.FieldsSeq(`
		global_messages_delivered_consume_auto_ack_total global_messages_delivered_consume_manual_ack_total global_messages_acknowledged_total
		global_messages_received_total global_messages_received_confirm_total global_messages_confirmed_total global_messages_routed_total
		global_messages_unroutable_dropped_total global_messages_unroutable_returned_total global_messages_delivered_total
		global_messages_delivered_get_auto_ack_total global_messages_delivered_get_manual_ack_total global_messages_get_empty_total
		global_messages_redelivered_total global_messages_dead_lettered_maxlen_total global_messages_dead_lettered_rejected_total
		global_publishers global_consumers message_size_bytes_sum message_size_bytes_count
		queue_messages_ready queue_messages_unacked queue_messages queue_consumers
		queues queues_declared_total queues_created_total queues_deleted_total consumers
		connections connections_opened_total channels channels_opened_total channels_closed_total channel_consumers
		channel_messages_published_total channel_messages_unroutable_dropped_total channel_messages_unroutable_returned_total`) {
		compare("sum%s by (rabbitmq_node)", "rabbitmq_"+name, "aggregated")
	}
	// RabbitMQ counts a closed connection twice, so that series is not compared.
	compare("sum%s by (le)", "rabbitmq_message_size_bytes_bucket", "aggregated")
	for _, name := range []string{"queue_messages_ready", "queue_messages_unacked", "queue_consumers"} {
		compare("sum%s by (vhost, queue)", "rabbitmq_"+name, "per-object")
		compare("sum%s by (vhost, queue)", "rabbitmq_detailed_"+name, "detailed")
	}
	compare("sum%s by (queue)", `rabbitmq_queue_info{queue_type="rabbit_stream_queue"}`, "per-object")

	ours := func(series string) string { return joined(series, "rabbitmq", "aggregated") }
	for _, query := range []string{
		"sum" + ours("rate(rabbitmq_global_messages_received_total[5m])") + " by (rabbitmq_node) > 0",
		"max" + ours("increase(rabbitmq_channel_messages_unroutable_dropped_total[5m])") + " >= 1",
		ours("rabbitmq_erlang_uptime_seconds * on(instance, job) group_left(rabbitmq_version, erlang_version) rabbitmq_build_info") + " > 0",
		ours("rabbitmq_resident_memory_limit_bytes") + " - " + ours("rabbitmq_process_resident_memory_bytes") + " > 0",
		ours("rabbitmq_process_max_fds") + " - " + ours("rabbitmq_process_open_fds") + " > 0",
		ours("rabbitmq_disk_space_available_bytes") + " - " + ours("rabbitmq_disk_space_available_limit_bytes") + " > 0",
		ours("max_over_time(rabbitmq_alarms_free_disk_space_watermark[5m])") + " == 0",
		ours("max_over_time(rabbitmq_alarms_memory_used_watermark[5m])") + " == 0",
	} {
		if answer := server.ask(query); strings.Count(answer, "=") != 1 {
			t.Errorf("%s gives %q", query, answer)
		}
	}
}
