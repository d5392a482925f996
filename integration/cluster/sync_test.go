//go:build interop

package cluster

import (
	"fmt"
	"os/exec"
	"testing"
	"time"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/integration/hubtest"
)

// With the syncs of two nodes held back, no majority can have synced any sooner.
// A busy machine only makes a confirm later, so it cannot fail this test.
func TestAConfirmWaitsForAMajorityToSync(t *testing.T) {
	t.Parallel()
	const delay = 300 * time.Millisecond
	c := newCluster(t, 3, "")
	c.Start()
	ctx, conn := dial(t, c)
	hubtest.Must(t, conn.Send(ctx, "/queue/orders", client.Text("first")))
	for _, quick := range c.Nodes { // one of which is the leader
		var straces []*hubtest.Process
		for _, slow := range c.Others(quick) {
			strace := hubtest.Spawn(t, exec.Command("strace", "-f", "-p", fmt.Sprint(slow.Pid()), "-e", "trace=fsync,fdatasync",
				"-e", fmt.Sprintf("inject=fsync,fdatasync:delay_enter=%d", delay.Microseconds())))
			strace.AwaitLog("attached")
			straces = append(straces, strace)
		}
		for range 2 {
			start := time.Now()
			hubtest.Must(t, conn.Send(ctx, "/queue/orders", client.Text("next")))
			if took := time.Since(start); took < delay {
				t.Errorf("confirmed after %v, when only node %s can have synced", took, quick.Name)
			}
		}
		for _, strace := range straces {
			strace.Terminate()
		}
	}
}
