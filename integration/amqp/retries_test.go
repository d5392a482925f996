//go:build interop

package amqp

import (
	"cmp"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/integration/hubtest"
)

// celery55 prepares a command of the Celery that integration/install takes from conda-forge. On quorum
// queues it delays a task by sending it, with the headers that it came with, down a chain of queues with times to live.
func celery55(t *testing.T, hub *hubtest.Hub, args ...string) *exec.Cmd {
	home, err := os.UserHomeDir()
	hubtest.Must(t, err)
	prefix := cmp.Or(os.Getenv("CELERY_PREFIX"), filepath.Join(home, ".cache", "peers", "celery"))
	cmd := exec.Command(filepath.Join(prefix, "bin", "celery"), append([]string{"--app=celery_retry"}, args...)...)
	cmd.Dir = "testdata"
	cmd.Env = append(os.Environ(), "AMQP_URL="+hub.AMQPURL(), "PYTHONDONTWRITEBYTECODE=1")
	return cmd
}

var attempt = regexp.MustCompile(`attempt \d`)

func retryWithCelery(t *testing.T, meanwhile func(*hubtest.Hub, *hubtest.Process)) {
	hub := hubtest.Start(t, "")
	worker := hubtest.Spawn(t, celery55(t, hub, "worker", "--concurrency=1", "--loglevel=INFO", "--without-mingle"))
	worker.AwaitLog(" ready.")
	hubtest.Output(t, celery55(t, hub, "call", "bill"))
	meanwhile(hub, worker)
	worker.AwaitLog(" succeeded in ")
	if got, want := attempt.FindAllString(worker.Log(), -1), []string{"attempt 1", "attempt 2", "attempt 3", "attempt 4"}; !slices.Equal(got, want) {
		t.Errorf("the worker made %q", got)
	}
	hub.AwaitEmpty("/queue/invoices")
}

func TestCeleryRetriesOnQuorumQueues(t *testing.T) {
	retryWithCelery(t, func(*hubtest.Hub, *hubtest.Process) {})
}

func TestCeleryRetriesAcrossARestart(t *testing.T) {
	retryWithCelery(t, func(hub *hubtest.Hub, worker *hubtest.Process) {
		worker.Await("the second retry to be sent", func() bool { return strings.Count(worker.Log(), "retry: Retry in") == 2 })
		hub.Restart()
	})
}

func TestSymfonysRetryKeepsItsPlace(t *testing.T) {
	hub := hubtest.Start(t, "")
	_, port, err := net.SplitHostPort(hub.Addr("amqp"))
	hubtest.Must(t, err)
	if got := hubtest.Output(t, script(hub.AMQPURL(), "symfony_retry.php", port, "jobs")); got != `["retry","new1","new2","new3","new4","new5"]` {
		t.Errorf("the order is %s", got)
	}
}
