//go:build interop

package cluster

import (
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/integration/hubtest"
)

// tearLog leaves the start of an entry at the end of a stopped node's Raft log.
func tearLog(t *testing.T, n *hubtest.Node) {
	t.Helper()
	path := fileOf(t, n, groupFolders+"msgs/*.blk")
	content, err := os.ReadFile(path)
	hubtest.Must(t, err)
	hubtest.WriteFile(t, path, string(content)+"\x80\x00\x00\x00half")
}

// emptyRecords leaves a stopped node's streams with blocks that hold nothing.
func emptyRecords(t *testing.T, n *hubtest.Node) {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(n.DataDir(), streamFolders, "msgs", "*"))
	hubtest.Must(t, err)
	for _, path := range paths {
		hubtest.Must(t, os.Truncate(path, 0))
	}
}

// undoCopy leaves a stopped node as if it had been about to copy its records from a leader.
func undoCopy(t *testing.T, n *hubtest.Node) {
	t.Helper()
	emptyRecords(t, n)
	path := fileOf(t, n, "cluster/marks")
	content, err := os.ReadFile(path)
	hubtest.Must(t, err)
	text, _, _ := strings.Cut(string(content), "\n")
	text = regexp.MustCompile(`"last":\d+`).ReplaceAllString(text, `"last":0`)
	hubtest.WriteFile(t, path, fmt.Sprintf("%s\ncheck %08x\n", text, crc32.ChecksumIEEE([]byte(text))))
}

// One node's log is half written, a second is behind, and the third is ahead of that.
func TestANodeWithAHalfWrittenLogVotesOnceThatIsSafeOrNeeded(t *testing.T) {
	t.Parallel()
	const order = "held-by-two"
	for name, aheadIsCopying := range map[string]bool{"the third can be elected": false, "the third is copying": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := withOrders(t, "")
			ahead := leaderOf(t, c, "/")
			behind, torn := c.Others(ahead)[0], c.Others(ahead)[1]
			behind.Stop()
			insist(t, ahead, "send", "orders", order)
			holder(t, torn, streamFolders, order)
			torn.Stop()
			ahead.Stop()
			tearLog(t, torn)
			if aheadIsCopying {
				undoCopy(t, ahead)
			}
			// The others come first, or a busy machine could make them seem to be down.
			for _, n := range []*hubtest.Node{ahead, behind} {
				n.Launch()
			}
			ahead.AwaitLog("a node is up")
			torn.Launch()
			torn.AwaitLog("this node votes again")
			log := torn.Log()
			if needed := strings.Contains(log, "cannot elect a leader without it"); needed != aheadIsCopying {
				t.Errorf("its vote was needed: %v", needed)
			}
			servesOrders(t, behind, order)
		})
	}
}

// Records are synced only with a snapshot of Raft's log, and a purge may have deleted all of those.
func TestAPowerCutThatLeavesNoNodeARecordCostsNothing(t *testing.T) {
	t.Parallel()
	const ballast, order = 28, "after-the-purge"
	c := withOrders(t, "")
	leader := leaderOf(t, c, "/")
	ctx, conn := dial(t, c)
	for range ballast { // enough for one snapshot, and not for two
		hubtest.Must(t, conn.Send(ctx, "/queue/ballast", client.Text(noise(500<<10))))
	}
	insist(t, leader, "receive", "ballast", "--count", fmt.Sprint(ballast), "--wait", "30s")
	for _, n := range c.Nodes {
		n.Await("the purge", func() bool {
			old, _ := filepath.Glob(filepath.Join(n.DataDir(), streamFolders, "msgs", "[123].blk"))
			return len(old) == 0
		})
	}
	insist(t, leader, "send", "orders", order)
	for _, n := range c.Nodes {
		n.Kill()
	}
	for _, n := range c.Nodes {
		emptyRecords(t, n)
	}
	c.Start()
	servesOrders(t, leader, order)
	for _, n := range c.Nodes {
		if strings.Contains(n.Log(), "is damaged") {
			t.Errorf("node %s takes the power cut for damage", n.Name)
		}
	}
}
