//go:build interop

package rabbitapi

import (
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/integration/hubtest"
)

// Addresses and times differ between the two, and docs/rabbitmq-api.md lists the rest as left out.
var unlikeInClients = strings.Fields(`name connection_name peer_port port node connected_at id user_who_performed_action
	garbage_collection reductions reductions_details recv_cnt recv_oct recv_oct_details send_cnt send_oct send_oct_details send_pend
	message_stats idle_since confirm acks_uncommitted messages_uncommitted messages_unconfirmed cached_segments pending_raft_commands
	deliveries publishes arguments consumer_timeout exchanges messages_details messages_ready_details messages_unacknowledged_details`)

// A busyClient has two channels, three consumers and an unacknowledged message.
type busyClient struct {
	name   string
	closed chan *amqp.Error
}

func connectBusyClient(t *testing.T, s server) busyClient {
	conn, err := amqp.DialConfig("amqp://guest:guest@"+s.Addr("amqp"), amqp.Config{
		Heartbeat: 30 * time.Second, Properties: amqp.Table{"connection_name": "till", "product": "shop"},
	})
	hubtest.Must(t, err)
	t.Cleanup(func() { conn.Close() })
	first, err := conn.Channel()
	hubtest.Must(t, err)
	second, err := conn.Channel()
	hubtest.Must(t, err)
	hubtest.Must(t, first.Qos(1, 0, false))
	hubtest.Must(t, second.Tx())
	_, err = first.Consume("work", "active", false, false, false, false, nil)
	hubtest.Must(t, err)
	_, err = first.Consume("work", "waiting", false, false, false, false, nil)
	hubtest.Must(t, err)
	_, err = second.Consume("mine", "alone", true, true, false, false, nil)
	hubtest.Must(t, err)
	return busyClient{conn.LocalAddr().String() + " -> " + conn.RemoteAddr().String(), conn.NotifyClose(make(chan *amqp.Error, 1))}
}

func TestClientsAndHealthAreShownAsOnRabbitMQ(t *testing.T) {
	p := startPair(t)
	p.same(t, call{method: "PUT", path: "users/clerk", body: `{"password":"secret","tags":"management"}`})
	p.same(t, call{method: "PUT", path: "queues/%2F/work", body: `{"durable":true,"arguments":{"x-single-active-consumer":true}}`})
	p.same(t, call{method: "PUT", path: "queues/%2F/mine", body: `{"durable":true}`})
	for range 3 {
		p.same(t, call{method: "POST", path: "exchanges/%2F//publish", body: `{"routing_key":"work","properties":{},"payload":"x","payload_encoding":"string"}`})
	}
	clients := map[server]busyClient{p.hub: connectBusyClient(t, p.hub), p.rabbit: connectBusyClient(t, p.rabbit)}
	for _, path := range []string{
		"connections", "vhosts/%2F/connections", "channels", "vhosts/%2F/channels", "consumers", "consumers/%2F", "consumers/nowhere",
		"connections/username/guest?columns=user,vhost", "connections/username/clerk",
		"overview?columns=queue_totals,object_totals",
	} {
		p.same(t, call{method: "GET", path: path, ignored: unlikeInClients, unordered: true})
		// RabbitMQ leaves out a total that it has nothing for, and lists no consumers where the hub refuses.
		if !strings.HasPrefix(path, "overview") && path != "consumers/%2F" {
			p.same(t, call{method: "GET", path: path, ignored: unlikeInClients, login: "clerk:secret"})
		}
	}
	p.same(t, call{method: "GET", path: "connections/nobody"})
	p.same(t, call{method: "GET", path: "channels/nobody"})
	p.same(t, call{method: "GET", path: "queues/%2F/mine?columns=consumers,consumer_details", ignored: unlikeInClients})
	p.same(t, call{method: "DELETE", path: "queues/%2F/mine?if-unused=true"})
	for s, client := range clients {
		hubtest.Contains(t, must(t, s, call{method: "GET", path: pathOf("connections", client.name, "channels")}), ` (1)"`, ` (2)"`)
		hubtest.Contains(t, must(t, s, call{method: "GET", path: pathOf("channels", client.name+" (2)")}), `"consumer_tag":"alone"`)
		must(t, s, call{method: "DELETE", path: pathOf("connections", client.name)})
		if reason := <-client.closed; reason.Code != amqp.ConnectionForced || !strings.HasSuffix(reason.Reason, "Closed via management plugin") {
			t.Errorf("%T closes the connection with %v", s, reason)
		}
	}

	for check := range strings.FieldsSeq(`alarms local-alarms certificate-expiration/1/days certificate-expiration/1/ages port-listener/1 port-listener/x
		protocol-listener/amqp091,stomp protocol-listener/mqtt virtual-hosts node-is-quorum-critical is-in-service below-node-connection-limit
		ready-to-serve-clients metadata-store/initialized metadata-store/initialized/with-data quorum-queues-without-elected-leaders/all-vhosts`) {
		p.same(t, call{method: "GET", path: "health/checks/" + check, login: "clerk:secret", ignored: []string{"reason", "ports", "protocols"}})
	}
	for _, path := range []string{"aliveness-test/%2F", "aliveness-test/nowhere", "nodes/nowhere", "nodes?columns=running,type,partitions,mem_alarm,disk_free_alarm"} {
		p.same(t, call{method: "GET", path: path})
		p.same(t, call{method: "GET", path: path, login: "clerk:secret"})
	}
	p.same(t, call{method: "PUT", path: "cluster-name", body: `{"name":"shop"}`, login: "clerk:secret"})
	p.same(t, call{method: "PUT", path: "cluster-name", body: `{}`})
	p.same(t, call{method: "PUT", path: "cluster-name", body: `{"name":"shop"}`})
	p.same(t, call{method: "GET", path: "cluster-name"})
	p.same(t, call{method: "GET", path: "overview?columns=cluster_name"})
}
