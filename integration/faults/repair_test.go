package faults

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/integration/hubtest"
)

// files gives the hash of each file that matters in a data folder.
func files(t *testing.T, dir string) map[string][sha256.Size]byte {
	t.Helper()
	all := map[string][sha256.Size]byte{}
	hubtest.Must(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || path == "sluice.lock" {
			return err
		}
		content, err := os.ReadFile(filepath.Join(dir, path))
		all[path] = sha256.Sum256(content)
		return err
	}))
	return all
}

// spoil flips a bit wherever the journal's files of that pattern first have text.
func spoil(t *testing.T, hub *hubtest.Hub, pattern, text string) {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(hub.DataDir(), "journals/*", pattern))
	hubtest.Must(t, err)
	for _, path := range paths {
		content, err := os.ReadFile(path)
		hubtest.Must(t, err)
		if at := bytes.Index(content, []byte(text)); at >= 0 {
			content[at] ^= 1
			hubtest.Must(t, os.WriteFile(path, content, 0o600))
			return
		}
	}
	t.Fatalf("no %s has %q", pattern, text)
}

func offline(t *testing.T, hub *hubtest.Hub, command string, code int) string {
	t.Helper()
	result := hubtest.Run(t, hub.Command(command, "--data", hub.DataDir()))
	if result.Code != code {
		t.Fatalf("%s exited %d, want %d\n%s%s", command, result.Code, code, result.Stdout, result.Stderr)
	}
	return result.Stdout + result.Stderr
}

func TestRepairLosesOnlyTheDamagedRecords(t *testing.T) {
	t.Parallel()
	const size, count, large = 64 << 10, 150, 3 << 20
	hub := hubtest.Start(t, "")
	sender := login(t, hub)
	for n := range count {
		sender.send("/queue/a", numbered(n, size))
		switch n {
		case 20:
			sender.send("/queue/a", "doomed and old")
			sender.send("/queue/a", "doomed and large"+numbered(0, large))
			sender.send("/queue/large", numbered(0, large))
		case count - 2:
			sender.send("/queue/a", "doomed and new")
		}
	}
	hubtest.Contains(t, offline(t, hub, "repair", 1), "in use")
	hub.Kill()
	hubtest.Contains(t, offline(t, hub, "verify", 0), `virtual host "/"`)
	hubtest.Contains(t, offline(t, hub, "repair", 0), "nothing to repair")

	for _, text := range []string{"doomed and old", "doomed and large", "doomed and new"} {
		spoil(t, hub, "*.log", text)
	}
	spoil(t, hub, "vhost", "/")
	before := files(t, hub.DataDir())
	hubtest.Contains(t, offline(t, hub, "verify", 1), "is damaged or missing", "names the virtual host", "sluice repair")
	if !maps.Equal(before, files(t, hub.DataDir())) {
		t.Fatal("verify changed the folder")
	}
	report := offline(t, hub, "repair", 0)
	hubtest.Contains(t, report, fmt.Sprint(count+1, " messages are queued"))
	if !maps.Equal(before, files(t, regexp.MustCompile(`old files are in (.*)`).FindStringSubmatch(report)[1])) {
		t.Error("the original was not kept as it was")
	}
	offline(t, hub, "verify", 0)
	hub.Start()
	drain(t, hub, "/queue/a", count, size)
	drain(t, hub, "/queue/large", 1, large)
}

func TestRepairAfterARefusedStartFindsAHomeForOrphans(t *testing.T) {
	t.Parallel()
	hub := hubtest.Start(t, "")
	conn, err := amqp.Dial(hub.AMQPURL())
	hubtest.Must(t, err)
	channel, err := conn.Channel()
	hubtest.Must(t, err)
	_, err = channel.QueueDeclare("orphaned", true, false, false, false, nil)
	hubtest.Must(t, err)
	sender := login(t, hub)
	sender.send("/queue/orphaned", numbered(0, 16))
	hubtest.Must(t, channel.QueueBind("orphaned", "key", "amq.direct", false, nil))
	sender.send("/queue/orphaned", numbered(1, 16))
	hubtest.Must(t, conn.Close())
	hub.Stop()
	spoil(t, hub, "*.log", "orphaned")
	spoil(t, hub, "*.log", "id-limit")
	hub.Launch()
	if hub.Wait() == 0 {
		t.Fatal("the hub took a damaged journal")
	}
	hubtest.Contains(t, hub.Log(), "sluice repair")

	report := offline(t, hub, "repair", 0)
	hubtest.Contains(t, report, "its 2 messages are now in", `binding from exchange "amq.direct"`)
	found := regexp.MustCompile(`/queue/lost-and-found\.\d+`).FindString(report)
	hub.Start()
	// New messages must not take the ids of the old.
	for n := 2; n < 6; n++ {
		login(t, hub).send(found, numbered(n, 16))
	}
	hub.Restart()
	drain(t, hub, found, 6, 16)
}

func TestVerifyKnowsAPurgeFromALoss(t *testing.T) {
	t.Parallel()
	const size = 64 << 10
	hub := hubtest.Start(t, "limits: {disk: 12MiB}")
	confirmed, _ := login(t, hub).sendUntilRefused("/queue/a", 0, size)
	drain(t, hub, "/queue/a", confirmed, size)
	awaitSend(t, hub, "/queue/b", numbered(0, size))
	login(t, hub).send("/queue/c", "doomed")
	hub.Stop()
	offline(t, hub, "verify", 0)
	spoil(t, hub, "*.log", "doomed")
	offline(t, hub, "repair", 0)
	hub.Start()
	drain(t, hub, "/queue/b", 1, size)
}

// tear ends the journal with the start of a record, as a power cut leaves one that was being written.
func tear(t *testing.T, hub *hubtest.Hub) {
	paths, err := filepath.Glob(filepath.Join(hub.DataDir(), "journals/*/*.log"))
	hubtest.Must(t, err)
	newest := paths[len(paths)-1]
	content, err := os.ReadFile(newest)
	hubtest.Must(t, err)
	hubtest.Must(t, os.WriteFile(newest, append(content, content[:min(len(content), 40)]...), 0o600))
}

func TestATornTailIsDroppedAtTheNextStart(t *testing.T) {
	t.Parallel()
	const size, count = 1 << 10, 10
	hub := hubtest.Start(t, "")
	sender := login(t, hub)
	for n := range count {
		sender.send("/queue/a", numbered(n, size))
	}
	hub.Kill()
	tear(t, hub)
	hub.Start()
	login(t, hub).send("/queue/a", numbered(count, size))
	hub.Restart()
	drain(t, hub, "/queue/a", count+1, size)
}
