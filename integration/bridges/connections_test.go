package bridges_test

import (
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/bridges/bridgetest"
	"github.com/sluicemq/sluice/distribution/sinktest"
	"github.com/sluicemq/sluice/integration/hubtest"
)

func TestFlowsShareANamedConnectionThatFailsOver(t *testing.T) {
	t.Parallel()
	farHub, far := startHub(t, "")
	var sockets atomic.Int32
	counting := bridgetest.Serve(t, func(conn net.Conn) {
		sockets.Add(1)
		server := must(net.Dial("tcp", farHub.Addr("amqp")))
		defer server.Close()
		go func() { _, _ = io.Copy(conn, server) }()
		_, _ = io.Copy(server, conn)
	})
	first := sinktest.NewProxy(t, farHub.Addr("amqp"))
	_, near := startHub(t, `
connections:
  far: {urls: ["amqp://%s", "amqp://%s"], user: guest, password: guest}
flows:
  in-a: {from: {connection: far, queue: a}, to: /queue/back.a}
  in-b: {from: {connection: far, queue: b}, to: /queue/back.b}
  out-a: {from: /queue/a, to: {connection: far, queue: a}}
  out-b: {from: /queue/b, to: {connection: far, queue: b}}`, first.Addr, counting)

	thereAndBack := func(body string) {
		for _, queue := range []string{"a", "b"} {
			near.send(queue, body)
			for string(near.receive("back."+queue).Body) != body { // the cut may repeat one
			}
		}
	}
	thereAndBack("by the first")
	first.SetDown(true)
	thereAndBack("by the second")
	if n := sockets.Load(); n != 2 || far.declare("a").Consumers != 1 {
		t.Errorf("four flows made %d sockets; want one for publishers and one for consumers", n)
	}
}

func TestAPropertyChoosesTheConnectionAndAnOutageHoldsBackNoOther(t *testing.T) {
	t.Parallel()
	parisHub, paris := startHub(t, "")
	romeHub, rome := startHub(t, "")
	toRome := sinktest.NewProxy(t, romeHub.Addr("stomp"))
	for _, from := range []string{"/queue/sales", "/topic/sales"} {
		toRome.SetDown(true)
		hub, near := startHub(t, `
connections: {paris: "stomp://%s", "rome's": "stomp://%s"}
flows:
  sales:
    from: %s
    selector: draft IS NULL
    retry: 50ms
    to: {connection: [paris, "rome's"], choose_by: x-site, destination: /queue/sales}`, parisHub.Addr("stomp"), toRome.Addr, from)
		for _, m := range []struct {
			body    string
			headers amqp.Table
		}{
			{"r1", amqp.Table{"x-site": "rome's"}}, {"draft", amqp.Table{"x-site": "paris", "draft": true}},
			{"unknown", amqp.Table{"x-site": "oslo"}}, {"number", amqp.Table{"x-site": 7}}, {"none", nil},
			{"r2", amqp.Table{"x-site": "rome's"}}, {"p1", amqp.Table{"x-site": "paris"}},
		} {
			if from == "/queue/sales" {
				near.declare("sales")
			}
			near.publish(map[string]string{"/topic/sales": "amq.topic"}[from], "sales", amqp.Publishing{Body: []byte(m.body), Headers: m.headers})
		}
		paris.expect("sales", "p1")
		near.expect("dead", "unknown", "number", "none")
		hubtest.Eventually(t, "the outage to show", func() bool { return strings.Contains(hub.CLI("status", "--json"), toRome.Addr+":") })
		toRome.SetDown(false)
		rome.expect("sales", "r1", "r2")
		hubtest.Eventually(t, "the outage to be over", func() bool { return !strings.Contains(hub.CLI("status"), "the messages for") })
	}
}

func TestTheSecureSchemesCheckTheCertificate(t *testing.T) {
	t.Parallel()
	ca := hubtest.NewCA(t)
	cert := ca.Server()
	farHub := hubtest.Start(t, strings.NewReplacer("CERT", cert.CertFile, "KEY", cert.KeyFile).Replace(`
listen:
  amqp: {address: "${ADDR_AMQP}", tls: {cert_file: CERT, key_file: KEY}}
  stomp: {address: "${ADDR_STOMP}", tls: {cert_file: CERT, key_file: KEY}}`))
	hub, near := startHub(t, `
flows:
  out: {from: /queue/out, to: {url: "amqps://%s", ca_file: %[3]s, queue: far}}
  in: {from: {url: "stomps://%[2]s", ca_file: %[3]s, destination: /queue/far}, to: /queue/in}
  untrusting: {from: {url: "amqps://%[1]s", queue: far}, to: /queue/never}`, farHub.Addr("amqp"), farHub.Addr("stomp"), ca.CertFile)
	near.send("out", "secret")
	near.expect("in", "secret")
	hub.AwaitLog("unknown authority")
}
