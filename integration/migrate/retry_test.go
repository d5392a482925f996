//go:build interop

package migrate

import (
	"os/exec"
	"path/filepath"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/integration/hubtest"
)

func TestARetryLoopGoesRoundWithNoClientsDeclare(t *testing.T) {
	for _, sample := range []string{"rabbitmq-retry-loop", "rabbitmq-empty-dead-letter-key"} {
		file := filepath.Join(hubtest.Root(t), "gateway/migrate/testdata", sample, "definitions.json")
		hub := hubtest.Start(t, hubtest.Output(t, exec.Command(hubtest.Binary(t), "migrate", "rabbitmq", file)))
		conn := must(amqp.Dial(hub.AMQPURL()))
		defer conn.Close()
		channel := must(conn.Channel())
		hubtest.Must(t, publish(channel, "", "work", amqp.Publishing{}))
		hubtest.Must(t, await(t, channel, "work").Reject(false))
		if deaths, _ := await(t, channel, "work").Headers["x-death"].([]any); len(deaths) != 2 {
			t.Errorf("%s: the message came back with the deaths %v", sample, deaths)
		}
	}
}
