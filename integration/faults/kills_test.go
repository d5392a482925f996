//go:build interop

package faults

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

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

// killInThirdFile has the hub killed when over 4 MiB of what follows has been synced, and more is to come.
// Three files hold up to 39 MiB, so the frames must have more.
func killInThirdFile(t *testing.T, hub *hubtest.Hub, sender *client, frames string) {
	journals, err := filepath.Glob(filepath.Join(hub.DataDir(), "journals/*"))
	if err != nil || len(journals) != 1 {
		t.Fatalf("the journals are %v: %v", journals, err)
	}
	// Each new file's name is synced, and strace counts calls by thread. So each is held, and the test kills.
	strace := attach(t, hub, "-f", "-P", journals[0], "-e", "trace=fsync", "-e", "inject=fsync:delay_enter=300ms")
	killed := make(chan struct{})
	go func() {
		defer close(killed)
		for files := []string(nil); len(files) < 3 && t.Context().Err() == nil; time.Sleep(time.Millisecond) {
			files, _ = filepath.Glob(filepath.Join(journals[0], "*.log"))
		}
		hub.Signal(syscall.SIGKILL)
	}()
	hubtest.Contains(t, sender.ask(frames), "no frame")
	<-killed
	hub.Wait()
	strace.Wait()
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
	killInThirdFile(t, hub, sender, sendFrame("/queue/kept", numbered(7, 40<<20)))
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
	killInThirdFile(t, hub, sender, "BEGIN\ntransaction:t\n\n\x00"+ack+strings.Repeat(send, 320)+"COMMIT\ntransaction:t\nreceipt:r\n\n\x00")
	onlyTheConfirmed(t, hub)
}

func TestKillsDuringStartUpLoseNothing(t *testing.T) {
	t.Parallel()
	const size, count = 256 << 10, 42
	hub := hubtest.Start(t, "")
	sender := login(t, hub)
	for n := range count {
		sender.send("/queue/kept", numbered(n, size))
	}
	hub.Kill()
	// All but the last are in recovery, which a torn record calls for.
	for _, calls := range []string{"ftruncate", "pwrite64", "fsync", "fdatasync"} {
		tear(t, hub)
		serve := hub.Command("serve", "--config", hub.ConfigFile(), "--data", hub.DataDir())
		traced := exec.Command("strace", slices.Concat(killAt(calls), serve.Args)...)
		traced.Dir, traced.Env = serve.Dir, serve.Env
		strace := hubtest.Spawn(t, traced)
		strace.Wait()
		hubtest.Contains(t, strace.Log(), "killed by SIGKILL")
		if strings.Contains(strace.Log(), "msg=ready") {
			t.Fatalf("the hub was ready before it called %s", calls)
		}
	}
	hub.Start()
	drain(t, hub, "/queue/kept", count, size)
}

// The kill comes with the call that would delete or reuse the first old file, when the messages in it exist twice.
func TestAKillDuringCompactionLosesAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	const size, pinned = 256 << 10, 50
	hub := hubtest.Start(t, "")
	sender := login(t, hub)
	for n := range pinned {
		sender.send("/queue/pinned", numbered(n, 1<<10))
	}
	strace := attach(t, hub, killAt("?unlink,unlinkat,?rename,?renameat,renameat2")...)

	worker := listen(t, hub, "/queue/churn")
	for n := 0; strings.HasPrefix(sender.ask(sendFrame("/queue/churn", numbered(n, size))), "RECEIPT"); n++ {
		if n*size > 512<<20 {
			t.Fatal("512 MiB went through, and no file was given up")
		}
		if ack := ackHeader.FindStringSubmatch(worker.next()); ack != nil {
			worker.ask("ACK\nreceipt:r\nid:" + ack[1] + "\n\n\x00")
		}
	}
	hub.Wait()
	strace.Wait()
	hubtest.Contains(t, strace.Log(), ".log", "killed by SIGKILL")

	hub.Start()
	login(t, hub).send("/queue/pinned", numbered(pinned, 1<<10))
	drain(t, hub, "/queue/pinned", pinned+1, 1<<10)
}
