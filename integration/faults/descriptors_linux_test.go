package faults

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sluicemq/sluice/integration/hubtest"
)

// Clients alone cannot take the last descriptor, so the running hub's limit is lowered.
func TestTheJournalSurvivesWithNoDescriptorLeft(t *testing.T) {
	t.Parallel()
	const size, earlier = 64 << 10, 100
	hub := hubtest.Start(t, "limits: {memory: 1MiB}")
	sender := login(t, hub)
	for n := range earlier {
		sender.send("/queue/kept", numbered(n, size))
	}
	var usual unix.Rlimit
	hubtest.Must(t, unix.Prlimit(hub.Pid(), unix.RLIMIT_NOFILE, nil, &usual))
	hubtest.Must(t, unix.Prlimit(hub.Pid(), unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 3, Max: usual.Max}, nil))
	confirmed, answer := sender.sendUntilRefused("/queue/kept", earlier, size)
	hubtest.Contains(t, answer, "ERROR")
	hub.AwaitLog("too many open files")

	hubtest.Must(t, unix.Prlimit(hub.Pid(), unix.RLIMIT_NOFILE, &usual, nil))
	awaitSend(t, hub, "/queue/after", numbered(0, size))
	hub.Kill()
	hub.Start()
	drain(t, hub, "/queue/kept", confirmed, size)
	drain(t, hub, "/queue/after", 1, size)
}
