//go:build interop

package faults

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/integration/hubtest"
)

// Random kills seldom meet the worst moments. Here strace delivers the kill with a chosen system call.

// killAt makes arguments for strace, which then kills its program at the first of the calls.
func killAt(calls string) []string {
	return []string{"-f", "-e", "trace=" + calls, "-e", "inject=" + calls + ":signal=KILL"}
}

func attach(t *testing.T, hub *hubtest.Hub, args ...string) *hubtest.Process {
	strace := hubtest.Spawn(t, exec.Command("strace", append(args, "-p", fmt.Sprint(hub.Pid()))...))
	strace.AwaitLog("attached")
	return strace
}

// killInThirdBlock has the hub killed when over 4 MiB of what follows has been synced, and more is to come.
func killInThirdBlock(t *testing.T, hub *hubtest.Hub, sender *client, frames string) {
	first, err := filepath.Glob(filepath.Join(hub.DataDir(), "jetstream/*/streams/*/msgs/1.blk"))
	if err != nil || len(first) != 1 {
		t.Fatalf("the first blocks are %v: %v", first, err)
	}
	blocks := filepath.Dir(first[0])
	strace := attach(t, hub, append(killAt("pwrite64"), "-P", filepath.Join(blocks, "3.blk"))...)
	hubtest.Contains(t, sender.ask(frames), "no frame")
	hub.Wait()
	strace.Wait()
	hubtest.Contains(t, strace.Log(), "killed by SIGKILL")
	if second, err := os.Stat(filepath.Join(blocks, "2.blk")); err != nil || second.Size() < 1<<20 {
		t.Fatalf("the kill came too early: %v", err)
	}
}

// onlyTheConfirmed restarts a hub that had confirmed one message, and finds nothing between that and the next.
func onlyTheConfirmed(t *testing.T, hub *hubtest.Hub) {
	hub.Start()
	login(t, hub).send("/queue/kept", numbered(1, 16))
	hub.Kill()
	hub.Start()
	drain(t, hub, "/queue/kept", 2, 16)
}

func TestAKillDuringALargeMessageLeavesNoneOfIt(t *testing.T) {
	t.Parallel()
	hub := hubtest.Start(t, "")
	sender := login(t, hub)
	sender.send("/queue/kept", numbered(0, 16))
	killInThirdBlock(t, hub, sender, sendFrame("/queue/kept", numbered(7, 16<<20)))
	onlyTheConfirmed(t, hub)
}

func TestAKillDuringACommitLeavesNoneOfTheTransaction(t *testing.T) {
	t.Parallel()
	hub := hubtest.Start(t, "")
	sender := login(t, hub)
	sender.send("/queue/kept", numbered(0, 16))
	sender.subscribe("/queue/kept", "")
	ack := "ACK\ntransaction:t\nid:" + ackHeader.FindStringSubmatch(sender.next())[1] + "\n\n\x00"
	send := "SEND\ndestination:/queue/kept\ntransaction:t\n\n" + numbered(7, 128<<10) + "\x00"
	killInThirdBlock(t, hub, sender, "BEGIN\ntransaction:t\n\n\x00"+ack+strings.Repeat(send, 128)+"COMMIT\ntransaction:t\nreceipt:r\n\n\x00")
	onlyTheConfirmed(t, hub)
}

func TestKillsDuringStartUpLoseNothing(t *testing.T) {
	t.Parallel()
	const size, count = 256 << 10, 40
	hub := hubtest.Start(t, "")
	sender := login(t, hub)
	for n := range count {
		sender.send("/queue/kept", numbered(n, size))
	}
	hub.Kill()
	// The first sync and rename are in recovery, and the first pwrite follows it.
	for _, calls := range []string{"fsync", "?rename,?renameat,renameat2", "pwrite64"} {
		serve := hub.Command("serve", "--config", hub.ConfigFile(), "--data", hub.DataDir())
		traced := exec.Command("strace", slices.Concat(killAt(calls), serve.Args)...)
		traced.Dir, traced.Env = serve.Dir, serve.Env
		strace := hubtest.Spawn(t, traced)
		strace.Wait()
		if hubtest.Contains(t, strace.Log(), "killed by SIGKILL"); strings.Contains(strace.Log(), "msg=ready") {
			t.Fatalf("the hub was ready before it called %s", calls)
		}
	}
	hub.Start()
	drain(t, hub, "/queue/kept", count, size)
}

// The kill comes with the call that would delete the first old block, when the messages in it exist twice.
func TestAKillDuringCompactionLosesAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	const size, pinned = 256 << 10, 50
	hub := hubtest.Start(t, "")
	sender := login(t, hub)
	for n := range pinned {
		sender.send("/queue/pinned", numbered(n, 1<<10))
	}
	strace := attach(t, hub, killAt("?unlink,unlinkat")...)

	worker := listen(t, hub, "/queue/churn")
	for n := 0; strings.HasPrefix(sender.ask(sendFrame("/queue/churn", numbered(n, size))), "RECEIPT"); n++ {
		if n*size > 512<<20 {
			t.Fatal("512 MiB went through, and no block was deleted")
		}
		if ack := ackHeader.FindStringSubmatch(worker.next()); ack != nil {
			worker.ask("ACK\nreceipt:r\nid:" + ack[1] + "\n\n\x00")
		}
	}
	hub.Wait()
	strace.Wait()
	hubtest.Contains(t, strace.Log(), ".blk", "killed by SIGKILL")

	hub.Start()
	login(t, hub).send("/queue/pinned", numbered(pinned, 1<<10))
	drain(t, hub, "/queue/pinned", pinned+1, 1<<10)
}
