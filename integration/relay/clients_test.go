//go:build interop

package relay

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/integration/hubtest"
	"github.com/sluicemq/sluice/internal/api"
)

const guest = "guest:guest"

func TestStockClientsThroughAnotherNode(t *testing.T) {
	t.Parallel()
	c := hubtest.StartCluster(t, 3, "")
	server := serverOf(t, c.Nodes, "/")
	entry := c.Others(server)[0]

	// These are the programs that test a single node.
	host, port, _ := net.SplitHostPort(entry.Addr("stomp"))
	for name, command := range map[string][]string{
		"pika":      {"/usr/bin/python3", "../amqp/testdata/with_pika.py"},
		"PHP AMQP":  {"php", "../amqp/testdata/extension.php"},
		"stomp.py":  {"/usr/bin/python3", "../stomp/clients/stomp_py.py", host, port},
		"PHP STOMP": {"php", "../stomp/clients/pecl.php", host, port},
		"stompjs":   {"node", "../stomp/clients/stompjs.mjs", "ws://" + entry.Addr("http") + "/ws"},
	} {
		t.Run(name, func(t *testing.T) {
			cmd := exec.Command(command[0], command[1:]...)
			cmd.Env = append(os.Environ(), "AMQP_URL="+entry.AMQPURL(), "PYTHONDONTWRITEBYTECODE=1")
			hubtest.Output(t, cmd)
		})
	}

	for _, fault := range []struct {
		name       string
		cause, end func(*hubtest.Node)
	}{
		{"the serving node freezes", func(n *hubtest.Node) { n.Freeze() }, func(n *hubtest.Node) { n.Thaw() }},
		{"the serving node dies", func(n *hubtest.Node) { n.Kill() }, func(*hubtest.Node) {}},
	} {
		c.AwaitReady()
		server = serverOf(t, c.Nodes, "/")
		entry = c.Others(server)[0]
		t.Run(fault.name, func(t *testing.T) {
			web := caller{t, entry, guest}
			token := parse[api.Token](caller{t, server, guest}.expect(http.StatusCreated, http.MethodPost, "tokens", "")).Token
			entry.Await("the token to be known, if this node has just been away", func() bool {
				status, _ := caller{t, entry, token}.try(http.MethodGet, "whoami", "")
				return status == http.StatusOK
			})
			clients := hubtest.Spawn(t, exec.Command("/usr/bin/python3", "testdata/goodbye.py", entry.Addr("amqp"), entry.Addr("stomp")))
			clients.AwaitLog("connected")
			stream := web.open(http.MethodGet, "events?destination=streamed", nil)
			defer stream.Body.Close()
			events := bufio.NewReader(stream.Body)
			hubtest.Contains(t, must(events.ReadString('\n')), "event: receiver")

			fault.cause(server)
			defer fault.end(server)
			// A send that the lost node never saw waits for the next one, and is not left in doubt.
			// Its token outlasts the node that issued it.
			web.login = token
			entry.Await("the next node to serve", func() bool {
				status, answer := web.try(http.MethodPost, "messages?destination=after", "x")
				if status != http.StatusOK && !strings.Contains(answer, "is not available") && !strings.Contains(answer, "is moving") {
					t.Fatalf("a send during the election gave %d: %s", status, answer)
				}
				return status == http.StatusOK
			})
			clients.Wait()
			hubtest.Contains(t, clients.Log(), "pika: 320", "stomp.py: lost contact with node")
			hubtest.Contains(t, string(must(io.ReadAll(events))), "\n\nevent: end\n", `"status":503`)
		})
	}
}
