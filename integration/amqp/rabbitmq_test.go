//go:build interop

package amqp

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/integration/hubtest"
)

func TestBesideRabbitMQ(t *testing.T) {
	// Some of the module's tests do nothing unless the broker gives this name.
	hub, rabbit := hubtest.Start(t, "amqp: {product: RabbitMQ}"), hubtest.RabbitMQ(t)
	// RabbitMQ looks for overdue acknowledgements once a minute.
	rabbit.Tool("rabbitmqctl", "eval", "application:set_env(rabbit, channel_tick_interval, 100).")
	rabbit.Tool("rabbitmq-plugins", "enable", "rabbitmq_consistent_hash_exchange", "rabbitmq_sharding")
	t.Run("corners", func(t *testing.T) { compareCorners(t, hub, rabbit) })
	t.Run("a stream with pika and stomp.py", func(t *testing.T) {
		for _, each := range []broker{hub, rabbit} {
			pass(t, script(each.AMQPURL(), "with_streams.py", each.Addr("stomp")))
		}
	})
	t.Run("random operations", func(t *testing.T) { compareRandomOperations(t, hub.AMQPURL(), rabbit.AMQPURL()) })
	t.Run("the tests of amqp091-go", func(t *testing.T) { compareModuleTests(t, hub.AMQPURL(), rabbit.AMQPURL()) })
}

var (
	testName = regexp.MustCompile(`(?m)^func (Test\w+)\(t \*testing\.T\)`)
	verdict  = regexp.MustCompile(`(?m)^--- (PASS|FAIL|SKIP): (\w+) `)
)

// compareModuleTests runs the client's own integration tests from the module
// cache. Those in recovery_test.go are left out: they cut connections through
// RabbitMQ's management plug-in on a fixed port, which neither broker has here.
func compareModuleTests(t *testing.T, hub, rabbit string) {
	const module = "github.com/rabbitmq/amqp091-go"
	dir := strings.TrimSpace(hubtest.Output(t, exec.Command("go", "list", "-m", "-f", "{{.Dir}}", module)))
	binary := filepath.Join(t.TempDir(), "amqp091.test")
	hubtest.Output(t, exec.Command("go", "test", "-c", "-vet=off", "-tags=integration", "-o", binary, module))
	var names []string
	for _, file := range []string{"integration_test.go", "connection_test.go"} {
		source, err := os.ReadFile(filepath.Join(dir, file))
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range testName.FindAllStringSubmatch(string(source), -1) {
			names = append(names, match[1])
		}
	}
	// Many of the tests allow the broker 200 ms, which a busy machine can miss, so a failure is tried again.
	passes := func(url, name string) (passed bool, output string) {
		for range 3 {
			cmd := exec.Command(binary, "-test.v", "-test.timeout=1m", "-test.run=^"+name+"$")
			cmd.Dir, cmd.Env = dir, []string{"AMQP_URL=" + url}
			result := hubtest.Run(t, cmd)
			output = result.Stdout + result.Stderr
			if match := verdict.FindStringSubmatch(output); result.Code == 0 && match != nil {
				return match[1] == "PASS", output
			}
		}
		return false, output
	}
	passed := 0
	for _, name := range names {
		if ok, output := passes(hub, name); ok {
			passed++
		} else if ok, _ := passes(rabbit, name); ok {
			t.Errorf("%s passes only against RabbitMQ:\n%s", name, output)
		} else {
			t.Logf("%s passes against neither", name)
		}
	}
	t.Logf("%d of %d pass", passed, len(names))
	if passed < len(names)/2 || passed == 0 {
		t.Error("too few pass for the comparison to mean anything")
	}
}
