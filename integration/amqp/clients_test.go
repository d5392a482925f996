//go:build interop

package amqp

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/integration/hubtest"
)

// script prepares a program from testdata, which finds the hub in AMQP_URL.
func script(url, name string, args ...string) *exec.Cmd {
	args = append([]string{filepath.Join("testdata", name)}, args...)
	cmd := exec.Command("/usr/bin/python3", args...) // Debian's, which has the clients
	if strings.HasSuffix(name, ".php") {
		cmd = exec.Command("php", args...)
	}
	cmd.Env = append(os.Environ(), "AMQP_URL="+url, "PYTHONDONTWRITEBYTECODE=1")
	return cmd
}

// pass runs a script that checks for itself, and prints "ok" when it has got to its end.
func pass(t *testing.T, cmd *exec.Cmd) {
	t.Helper()
	if out := hubtest.Output(t, cmd); out != "ok\n" {
		t.Errorf("the script printed:\n%s", out)
	}
}

func TestStockClients(t *testing.T) {
	hub := hubtest.Start(t, "")
	for _, name := range []string{"with_pika.py", "with_aio_pika.py", "extension.php", "amqplib.php", "laravel.php"} {
		t.Run(name, func(t *testing.T) { pass(t, script(hub.AMQPURL(), name)) })
	}
}

func TestCelery(t *testing.T) {
	hub := hubtest.Start(t, "")
	example := hub.Example("celery/tasks.py")
	t.Setenv("PYTHONPATH", filepath.Dir(example))
	worker := hubtest.Spawn(t, script(hub.AMQPURL(), "with_celery.py", "worker"))
	worker.AwaitLog(" ready.")
	if out := hubtest.Output(t, exec.Command("/usr/bin/python3", example)); out != "5\n" {
		t.Errorf("the example printed %q", out)
	}
	pass(t, script(hub.AMQPURL(), "with_celery.py", "client"))
	if code := worker.Wait(); code != 0 {
		t.Errorf("the worker, told to shut down, exited %d", code)
	}
	if log := worker.Log(); strings.Contains(log, "Traceback") {
		t.Errorf("the worker met an error:\n%s", log)
	}
}

func TestSymfonyMessenger(t *testing.T) {
	hub := hubtest.Start(t, `
users:
  shop:
    password: secret
    read: ["/queue/messages", "/queue/delay_*", "/exchange/messages", "/exchange/delays"]
    write: ["/queue/messages", "/queue/delay_*", "/exchange/messages", "/exchange/delays"]
    create: ["/queue/messages", "/queue/delay_*", "/exchange/messages", "/exchange/delays"]
queues:
  "*": {max_deliveries: 5, max_messages: 1000, dead_letter: /queue/dead}
`)
	pass(t, script("amqp://shop:secret@"+hub.Addr("amqp")+"/%2f/messages", "symfony.php"))
}
