//go:build interop

package faults

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/integration/hubtest"
)

// Random kills seldom meet a compaction. Here the kill comes with the call that would
// delete the first old block, when the messages in it exist twice.
func TestAKillDuringCompactionLosesAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	const size, pinned = 256 << 10, 50
	hub := hubtest.Start(t, "")
	sender := login(t, hub)
	for n := range pinned {
		sender.send("/queue/pinned", numbered(n, 1<<10))
	}
	const deletions = "?unlink,unlinkat"
	strace := hubtest.Spawn(t, exec.Command("strace", "-f", "-p", fmt.Sprint(hub.Pid()), "-e", "trace="+deletions, "-e", "inject="+deletions+":signal=KILL"))
	strace.AwaitLog("attached")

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
	contains(t, strace.Log(), ".blk", "killed by SIGKILL")

	hub.Start()
	login(t, hub).send("/queue/pinned", numbered(pinned, 1<<10))
	drain(t, hub, "/queue/pinned", pinned+1, 1<<10)
}
