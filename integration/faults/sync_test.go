//go:build interop

package faults

import (
	"testing"

	"github.com/sluicemq/sluice/integration/hubtest"
)

// The writes succeed, so a hub that confirmed before its sync, or without one, would fail here.
func TestAFailedSyncConfirmsNothing(t *testing.T) {
	t.Parallel()
	const size, earlier = 1 << 10, 20
	hub := hubtest.Start(t, "")
	sender := login(t, hub)
	for n := range earlier {
		sender.send("/queue/kept", numbered(n, size))
	}
	strace := attach(t, hub, "-f", "-e", "trace=fsync,fdatasync", "-e", "inject=fsync,fdatasync:error=EIO")
	hubtest.Contains(t, sender.ask(sendFrame("/queue/unknown", numbered(0, size))), "ERROR")
	hub.AwaitLog("input/output error")

	strace.Terminate()
	awaitSend(t, hub, "/queue/after", numbered(0, size))
	hub.Kill()
	hub.Start()
	drain(t, hub, "/queue/kept", earlier, size)
	drain(t, hub, "/queue/after", 1, size)
}
