//go:build interop

package rabbitapi

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/integration/hubtest"
)

// rabbitmqadmin returns a function that runs the script which comes with RabbitMQ's management plug-in.
func rabbitmqadmin(t *testing.T, hub *hubtest.Hub) func(args ...string) string {
	prefix := cmp.Or(os.Getenv("RABBITMQ_PREFIX"), filepath.Join(value(os.UserHomeDir()), ".cache/peers/rabbitmq"))
	scripts := value(filepath.Glob(filepath.Join(prefix, "lib/rabbitmq/plugins/rabbitmq_management-*/priv/www/cli/rabbitmqadmin")))
	if len(scripts) == 0 {
		t.Fatal("rabbitmqadmin is missing; run integration/install")
	}
	host, port, _ := strings.Cut(hub.Addr("http"), ":")
	return func(args ...string) string {
		t.Helper()
		cmd := exec.Command("/usr/bin/python3", append([]string{scripts[0], "--host", host, "--port", port, "--format", "tsv"}, args...)...)
		cmd.Env = append(os.Environ(), "HOME="+hub.Dir) // so that it reads no configuration of the user's
		return hubtest.Output(t, cmd)
	}
}

func TestRabbitmqadminManagesAHub(t *testing.T) {
	hub := hubtest.Start(t, "")
	admin := rabbitmqadmin(t, hub)
	admin("declare", "vhost", "name=shop")
	admin("-V", "shop", "declare", "exchange", "name=events", "type=topic")
	admin("-V", "shop", "declare", "queue", "name=orders", "queue_type=quorum", `arguments={"x-max-length":10}`)
	admin("-V", "shop", "declare", "binding", "source=events", "destination=orders", "routing_key=order.#")
	hubtest.Contains(t, admin("-V", "shop", "publish", "exchange=events", "routing_key=order.new", "payload=one"), "Message published\n")
	hubtest.Contains(t, admin("-V", "shop", "publish", "exchange=events", "routing_key=other", "payload=lost"), "NOT routed")
	admin("-V", "shop", "publish", "routing_key=orders", "payload=two", `properties={"headers":{"a":1}}`)
	hubtest.Contains(t, admin("list", "queues", "vhost", "name", "type", "messages"), "shop\torders\tquorum\t2")
	hubtest.Contains(t, admin("list", "bindings"), "events\torders\torder.#")
	hubtest.Contains(t, admin("list", "exchanges"), "events\ttopic")
	hubtest.Contains(t, admin("list", "nodes"), "sluice\tdisc")
	hubtest.Contains(t, admin("show", "overview"), "\tsluice\t2\t1")
	hubtest.Contains(t, admin("-V", "shop", "get", "queue=orders", "ackmode=ack_requeue_false"), "order.new\tevents\t1\tone\t3")

	exported := filepath.Join(t.TempDir(), "definitions.json")
	admin("export", exported)
	admin("-V", "shop", "purge", "queue", "name=orders")
	hubtest.Contains(t, admin("-V", "shop", "get", "queue=orders"), "No items")
	admin("-V", "shop", "delete", "binding", "source=events", "destination_type=queue", "destination=orders", "properties_key=order.%23")
	admin("-V", "shop", "delete", "queue", "name=orders")
	admin("-V", "shop", "delete", "exchange", "name=events")
	hubtest.Contains(t, admin("list", "bindings"), "No items")
	admin("import", exported)
	hubtest.Contains(t, admin("list", "bindings"), "events\torders\torder.#")

	admin("-V", "/", "declare", "queue", "name=work")
	admin("-V", "/", "declare", "queue", "name=mine")
	client := connectBusyClient(t, hub)
	hubtest.Contains(t, admin("list", "connections"), client.name+"\tguest\t2")
	hubtest.Contains(t, admin("list", "channels"), client.name+" (2)\tguest")
	hubtest.Contains(t, admin("list", "consumers", "consumer_tag", "queue.name"), "alone\tmine")
	admin("close", "connection", "name="+client.name)
	if reason := <-client.closed; reason == nil {
		t.Error("the client was closed with no reason")
	}
}

func TestRascalAssertsItsVirtualHost(t *testing.T) {
	hub := hubtest.Start(t, "")
	hubtest.Contains(t, hubtest.Output(t, exec.Command("node", "testdata/with_rascal.js", hub.Addr("amqp"), hub.Addr("http"))), "received order 1\nnuked\n")
	if got := ask(t, hub, call{method: "GET", path: "vhosts/shop"}); got.status != 404 {
		t.Errorf("the virtual host is left: %s", got)
	}
}

func TestTheManualsRequestsWork(t *testing.T) {
	hub := hubtest.Start(t, "")
	script := hub.Aim(hubtest.Blocks(t, "rabbitmq-api.md", "sh")[0])
	hubtest.Contains(t, hubtest.Output(t, exec.Command("bash", "-ec", script)), `{"routed":true}`, `[{"name":"orders","messages":1}]`)
}
