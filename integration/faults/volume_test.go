//go:build interop

package faults

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/sluicemq/sluice/integration/hubtest"
)

// onSmallVolume starts a hub on a tmpfs that only its own mount namespace has.
// It returns the path by which the test reaches that volume.
func onSmallVolume(t *testing.T) (hub *hubtest.Hub, volume string) {
	t.Helper()
	hub, volume = hubtest.New(t, "limits: {memory: 1MiB}"), t.TempDir()
	serve := hub.Command("serve", "--config", hub.ConfigFile(), "--data", volume+"/data")
	cmd := exec.Command("unshare", append([]string{
		"--user", "--map-root-user", "--mount", "sh", "-c", `mount -t tmpfs -o size=48m tmpfs "$0" && exec "$@"`, volume,
	}, serve.Args...)...)
	cmd.Dir, cmd.Env = serve.Dir, serve.Env
	hub.Process = hubtest.Spawn(t, cmd)
	hub.AwaitLog("msg=ready")
	return hub, fmt.Sprintf("/proc/%d/root%s", hub.Pid(), volume)
}

func TestSendersFillTheVolumeAndConsumersFreeIt(t *testing.T) {
	t.Parallel()
	const size = 64 << 10
	hub, _ := onSmallVolume(t)
	for round := range 3 {
		queue := fmt.Sprint("/queue/round", round)
		awaitSend(t, hub, queue, numbered(0, size))
		confirmed, answer := login(t, hub).sendUntilRefused(queue, 1, size)
		hubtest.Contains(t, answer, "ERROR", "nearly full")
		drain(t, hub, queue, confirmed, size)
	}
	awaitSend(t, hub, "/queue/after", numbered(0, size))
	drain(t, hub, "/queue/after", 1, size)
}

func TestAnotherProgramTakesTheVolumesLastByte(t *testing.T) {
	t.Parallel()
	const size, earlier = 64 << 10, 200
	hub, volume := onSmallVolume(t)
	sender := login(t, hub)
	for n := range earlier {
		sender.send("/queue/kept", numbered(n, size))
	}
	if err := os.WriteFile(volume+"/filler", make([]byte, 48<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("filling the volume gave %v", err)
	}
	confirmed, answer := sender.sendUntilRefused("/queue/kept", earlier, size)
	hubtest.Contains(t, answer, "ERROR")

	hubtest.Must(t, os.Remove(volume+"/filler"))
	awaitSend(t, hub, "/queue/after", numbered(0, size))
	drain(t, hub, "/queue/kept", confirmed, size)
	drain(t, hub, "/queue/after", 1, size)
}
